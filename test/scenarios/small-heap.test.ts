import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { Readable } from "node:stream";
import { Agent, request } from "undici";
import { expect, onTestFinished, test } from "vitest";
import { newStore } from "../support/gateway.ts";
import { CLI, serve } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";

const LONG = 240_000;

/** A gateway with default settings and a 256 MB heap, before an API that keeps only each body's hash. */
async function withSmallHeap(answer) {
  const hashes = [];
  const api = createServer(async (incoming, response) => {
    const hash = createHash("sha256");
    for await (const chunk of incoming) hash.update(chunk);
    answer(response, hashes.push(hash.digest("hex")));
  });
  // This process is so busy that it would close an idle connection with a request already on it.
  api.keepAliveTimeout = LONG;
  await once(api.listen(0, "127.0.0.1"), "listening");
  const dispatcher = new Agent();
  onTestFinished(async () => {
    await dispatcher.destroy();
    api.close().closeAllConnections();
  });
  const settings = { upstream: `http://127.0.0.1:${api.address().port}`, ...newStore() };
  const command = [process.execPath, "--max-old-space-size=256", CLI];
  const gate = await serve(["--config", scratch("settings.json", JSON.stringify(settings))], { command });
  const post = (id, body, headers) =>
    request(`${gate.url}/a`, {
      method: "POST",
      dispatcher,
      body,
      headers: { authorization: "Bearer ann", "idempotency-key": id, ...headers },
    });
  return { gate, hashes, post };
}

test(
  "4,000 small writes with 1 MB answers, 400 at a time, are each answered or refused unsent",
  async () => {
    const rows = Buffer.from(
      JSON.stringify(
        Array.from({ length: 4500 }, (_, n) => ({ n, name: "a row of the report ".repeat(10).padEnd(206) })),
      ),
    );
    const { gate, hashes, post } = await withSmallHeap((response, id) => {
      const parts = [`{"id":${id},"rows":`, rows, "}"];
      response.statusCode = 201;
      response.setHeader("content-type", "application/json");
      if (id % 2 === 0)
        response.setHeader(
          "content-length",
          parts.reduce((sum, part) => sum + part.length, 0),
        );
      for (const part of parts) response.write(part);
      response.end();
    });
    const counts = {};
    let next = 0;
    const work = async () => {
      for (let n = next++; n < 4000; n = next++) {
        const { statusCode, body } = await post(`K${n}`, `{"n":${n}}`, {
          "content-type": "application/json",
        });
        const bytes = Buffer.from(await body.arrayBuffer());
        const end = statusCode === 201 && bytes.length > rows.length ? "answered" : JSON.parse(bytes).reason;
        counts[end] = (counts[end] ?? 0) + 1;
      }
    };
    await Promise.all(Array.from({ length: 400 }, work));
    // On a busy disk the store can really miss its deadline, for the few claims of that moment.
    const { answered, overloaded = 0, store_unavailable: stalled = 0, ...others } = counts;
    expect(others).toEqual({});
    expect([rows.length > 1e6, answered + overloaded + stalled, hashes.length]).toEqual([
      true,
      4000,
      answered,
    ]);
    expect(stalled).toBeLessThanOrEqual(400);
    expect(answered).toBeGreaterThan(2000);
    expect(gate.child.exitCode).toBeNull();
  },
  LONG,
);

test(
  "ten uploads of 200 MB at once all arrive whole",
  async () => {
    const { gate, hashes, post } = await withSmallHeap((response) => response.writeHead(201).end());
    const megabyte = (n) => Buffer.alloc(1e6, n);
    const upload = async (n) => {
      const length = n % 2 === 0 ? { "content-length": "200000000" } : {};
      const { statusCode, body } = await post(`K${n}`, Readable.from(Array(200).fill(megabyte(n))), length);
      return `${statusCode}${await body.text()}`;
    };
    const all = Array.from({ length: 10 }, (_, n) => n);
    expect(await Promise.all(all.map(upload))).toEqual(Array(10).fill("201"));
    const hashOf = (n) =>
      Array(200)
        .fill(megabyte(n))
        .reduce((hash, part) => hash.update(part), createHash("sha256"));
    expect(hashes.toSorted()).toEqual(all.map((n) => hashOf(n).digest("hex")).toSorted());
    expect(gate.child.exitCode).toBeNull();
  },
  LONG,
);
