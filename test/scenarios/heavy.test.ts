import { once } from "node:events";
import { createServer } from "node:net";
import { gzipSync } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { contentKey } from "../../src/key/index.ts";
import { answers, created, hangs, held, startApi } from "../support/api.ts";
import { guarded, newStore, received } from "../support/gateway.ts";
import { CLI, serve } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";

const GZIP = { headers: { "content-encoding": "gzip" } };
const filler = (bytes) => "x".repeat(bytes);
const toolCall = (args) => ({
  jsonrpc: "2.0",
  id: 1,
  method: "tools/call",
  params: { name: "put", arguments: args },
});
const mutation = (variables) => ({ query: "mutation($text: String) { put(text: $text) { id } }", variables });

test("a large body has the key, the request id and the refusals of a small one", async () => {
  const { api, gate } = await guarded({ requestIdFrom: "/job" }, { journal: { arguments: true } });
  const body = { job: "j1", text: filler(200_000), gift: null };
  const first = await gate.post("/a", body);
  expect(first.headers["content-key"]).toBe(
    contentKey({ operation: "POST", resource: "/a", body }, { ignore: ["/job"] }),
  );
  expect((await gate.post("/a", gzipSync(JSON.stringify(body, null, 1)), GZIP)).body).toEqual({
    id: 1,
    replayed: true,
  });
  expect((await gate.post("/a", `{"text":"${filler(200_000)}",}`)).body).toMatchObject({
    reason: "invalid_json",
    offset: 200_011,
  });
  expect(api.writes.map((write) => JSON.parse(write.body))).toEqual([body]);
  expect((await gate.journal(3))[1].arguments).toEqual(body);
});

test("small writes go on while the worst of bodies is read", async () => {
  const { gate } = await guarded();
  const worst = gzipSync(`[${Array(1_500_000).fill('"e\u0301"').join()}]`);
  let read = false;
  const heavy = gate.post("/heavy", worst, GZIP).finally(() => {
    read = true;
  });
  let served = 0;
  while (!read) expect((await gate.post("/light", { n: served++ })).status).toBe(201);
  expect((await heavy).status).toBe(201);
  // On one thread, only those that came before it or after it would be served.
  expect(served).toBeGreaterThan(10);
});

test.each([
  ["mcp", toolCall],
  ["graphql", mutation],
])("bodies that inflate, and wait on a %s route, fit a small heap", async (protocol, wrap) => {
  const api = await startApi({ usually: hangs });
  const settings = {
    upstream: api.url,
    ...newStore(),
    maxBuffered: "32MiB",
    defaults: { protocol, timeout: "2s", wait: "2s" },
  };
  const command = [process.execPath, "--max-old-space-size=128", CLI];
  const gate = await serve(["--config", scratch("settings.json", JSON.stringify(settings))], { command });
  const bomb = gzipSync(JSON.stringify(wrap({ text: filler(10_000_000) })));
  const all = await Promise.all(Array.from({ length: 30 }, () => gate.post("/api", bomb, GZIP)));
  expect(all.filter(({ text }) => text.includes("overloaded")).length).toBeGreaterThan(0);
  expect([api.writes.length, gate.child.exitCode]).toEqual([1, null]);
});

test("a body's memory comes back once it has been sent", async () => {
  const late = held();
  const { api, gate } = await guarded({}, { maxBuffered: "3MiB" }, { usually: late });
  const pending = [];
  for (let n = 1; n <= 6; n++) {
    pending.push(gate.post("/slow", { n, text: filler(1_000_000) }));
    await received(api, n);
  }
  late.release();
  expect((await Promise.all(pending)).map(({ status }) => status)).toEqual(Array(6).fill(201));
});

test("an upload that the API does not read is broken off, and its memory comes back", async () => {
  const sockets = [];
  const deaf = createServer({ pauseOnConnect: true }, (socket) => sockets.push(socket));
  await once(deaf.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void deaf.close() || sockets.forEach((socket) => void socket.destroy()));
  const upstream = `http://127.0.0.1:${deaf.address().port}`;
  const { gate } = await guarded({ timeout: "300ms", maxBody: "40MiB" }, { upstream, maxBuffered: "40MiB" });
  const post = async (fill) =>
    (await gate.post("/a", Buffer.alloc(30e6, fill), { headers: { "content-type": "text/plain" } })).body
      .reason;
  expect(await post("a")).toBe("upstream_timeout");
  await expect.poll(() => post("a")).toBe("outcome_unknown");
});

test("large bodies leave room for small writes", async () => {
  const first = held();
  const { api, gate } = await guarded({}, { maxBuffered: "4MiB" });
  api.next(first);
  const large = { text: filler(300_000) };
  const waiting = [gate.post("/a", large)];
  await received(api, 1);
  waiting.push(...Array.from({ length: 16 }, () => gate.post("/a", large)));
  expect((await Promise.race(waiting)).body.reason).toBe("overloaded");
  expect((await gate.post("/b", { text: filler(200_000) })).status).toBe(201);
  first.release();
  await Promise.all(waiting);
});

test("writes that time out on a hung route leave sockets for the others", async () => {
  const usually = (exchange) => (exchange.request.url === "/hung" ? undefined : answers(200)(exchange));
  const api = await startApi({ usually });
  const settings = {
    upstream: api.url,
    ...newStore(),
    routes: [{ match: "POST /hung", timeout: "100ms", breaker: false }],
  };
  const command = ["bash", "-c", 'ulimit -n 256 && exec "$@"', "bash", process.execPath, CLI];
  const gate = await serve(["--config", scratch("settings.json", JSON.stringify(settings))], { command });
  for (let round = 0; round < 12; round++)
    await Promise.all(Array.from({ length: 25 }, (_, n) => gate.post("/hung", { round, n })));
  api.next(created);
  expect([(await gate.post("/fine", {})).status, (await gate.get("/fine")).status]).toEqual([201, 200]);
  expect((await gate.post("/hung", { round: 0, n: 0 })).body.reason).not.toBe("upstream_timeout");
  expect(gate.output.stderr).toContain("over 64 writes await a late answer");
});
