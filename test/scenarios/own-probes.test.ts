import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { ADMIN } from "../support/admin.ts";
import { answers, held, json, startApi } from "../support/api.ts";
import { guarded } from "../support/gateway.ts";

const SECRET = "Bearer the-probes-own-token";
const long = (name) => name.padEnd(24, "-");

/** Each write gets a 502. The API's records are in `found`, by request id. */
async function probing(probe = {}, options = {}, more = {}) {
  vi.stubEnv("PROBE_TOKEN", SECRET);
  onTestFinished(() => void vi.unstubAllEnvs());
  const found = new Map();
  const usually = ({ request, response }) => {
    const id = found.get(request.url.split("/").at(-1));
    if (request.method === "POST") json(response, 502, {});
    else if (id === "no answer") json(response, 503, {});
    else json(response, id ? 200 : 404, { id });
  };
  const headers = { Authorization: { env: "PROBE_TOKEN" }, ...probe.headers };
  const own = { get: "/shops/{params.shop}/{request_id}", absent: 404, after: 0, ...probe, headers };
  const routes = [{ match: "POST /shops/:shop", others: "allow", probe: own, ...options }];
  const rig = await guarded({}, { routes, ...ADMIN, ...more }, { usually });
  const { gate } = rig;
  const post = (id, how = {}, path = "/shops/a") => gate.post(path, { id }, { id, ...how });
  const unknown = async () =>
    (await gate.admin.list({ outcome: "unknown" })).map((write) => write.request_id).sort();
  /** Resolves once a turn that has seen all earlier writes has ended. */
  const aTurn = async () => {
    for (const round of ["one", "two"]) {
      const id = long(`${round}-${found.size}`);
      found.set(id, 99);
      await post(id, { headers: probe.headers });
      await expect.poll(unknown).not.toContain(id);
    }
  };
  return { ...rig, found, post, unknown, aTurn };
}

test("unknown writes are settled and journalled with no retry, and nothing is resent", async () => {
  const { api, gate, settings, found, post, unknown } = await probing({ seesAll: true });
  found.set(long("there"), 7);
  for (const id of [long("there"), "gone"]) await post(id);
  await expect.poll(unknown).toEqual([]);
  const resolved = (await gate.journal(4)).slice(2).sort((a, b) => a.outcome.localeCompare(b.outcome));
  expect(resolved).toMatchObject([
    { verdict: "resolved", process: "probe", request_id: long("there"), outcome: "applied", id: 7 },
    { verdict: "resolved", process: "probe", request_id: "gone", outcome: "not-applied", id: null },
  ]);
  expect(api.reads.map(({ url, headers }) => [url, headers.authorization]).sort()).toEqual([
    ["/shops/a/gone", SECRET],
    [`/shops/a/${long("there")}`, SECRET],
  ]);
  expect([(await post(long("there"))).body, api.writes.length]).toEqual([{ id: 7, replayed: true }, 2]);
  expect([(await post("gone")).status, api.writes.length]).toEqual([502, 3]);

  const folder = dirname(settings.store);
  const files = settings.store.includes("://") ? [] : readdirSync(folder);
  const stored = files.map((name) => readFileSync(join(folder, name), "latin1"));
  expect([gate.outputs.log.text, gate.outputs.journal.text, ...stored].join()).not.toContain(
    "probes-own-token",
  );
});

test("after a probe has freed a write, a ruling that names no attempt does not free its retry", async () => {
  const { api, gate, found, post, unknown } = await probing({ seesAll: true });
  await post("gone");
  await expect.poll(unknown).toEqual([]);
  found.set("gone", "no answer");
  await post("gone");
  const [retry] = await gate.admin.list({ outcome: "unknown" });
  expect((await gate.admin.resolve(retry, { outcome: "not-applied" })).body?.reason).toBe("attempt_changed");
  expect([await unknown(), api.writes.length]).toEqual([["gone"], 2]);
  const named = { outcome: "not-applied", sent_at: retry.sent_at };
  expect((await gate.admin.resolve(retry, named)).status).toBe(204);
});

test.each([
  ["other credentials", {}, {}, "alice", true],
  ["other credentials, where callers are shared", {}, { caller: "shared" }, "alice", true],
  ["a probe sent before `after`", { seesAll: true, after: "1h" }, {}, "alice", true],
  ["the caller's own credentials", {}, {}, "the-probes-own-token", false],
])("after an absence seen by %s", async (_name, probe, options, token, stays) => {
  const { post, unknown, aTurn } = await probing(probe, options);
  await post(long("gone"), { token });
  await aTurn();
  expect(await unknown()).toEqual(stays ? [long("gone")] : []);
});

test("a write of another tenant, or with a masked path, is not probed", async () => {
  const tenant = (name) => ({ headers: { "X-Tenant-Id": name } });
  const { api, gate, post, unknown, aTurn } = await probing({ seesAll: true, ...tenant("acme") });
  await post("ours", tenant("acme"));
  await post("theirs", tenant("other"));
  await post("masked", tenant("acme"), "/shops/a?access_token=abcdef");
  await aTurn();
  expect(await unknown()).toEqual(["masked", "theirs"]);
  expect(api.reads.filter(({ url }) => /masked|theirs/.test(url))).toEqual([]);
  expect(gate.outputs.log.text).toContain("left to a retry or an operator");
});

test("the credentials under defaults are not sent to a route's own upstream", async () => {
  const other = await startApi({ usually: answers(502) });
  const probe = { get: "/{request_id}", after: 0, headers: { Authorization: { env: "PROBE_TOKEN" } } };
  const routes = [{ match: "POST /other", upstream: other.url }];
  const { post, aTurn } = await probing({}, {}, { defaults: { probe }, routes });
  await post(long("elsewhere"), {}, "/other");
  await aTurn();
  expect([other.writes.length, other.reads]).toEqual([1, []]);
});

test("a record that may be another caller's confirms nothing", async () => {
  const { api, found, post, unknown, aTurn } = await probing({ seesAll: true });
  api.next(answers(201, { id: 7 }));
  await post(long("shared"), { token: "bob" });
  found.set(long("shared"), 7).set("short", 8);
  for (const id of [long("shared"), "short"]) await post(id, {}, "/shops/b");
  await aTurn();
  expect(await unknown()).toEqual([long("shared"), "short"]);
});

test("an absence does not free an attempt that was sent while the probe was under way", async () => {
  const { api, gate, post, aTurn } = await probing({ seesAll: true });
  const look = held(answers(404));
  const resend = held(answers(201, { id: 7 }));
  api.next(answers(502), look, answers(404), resend);
  await post("K1");
  await expect.poll(() => api.reads.length).toBe(1);
  const retry = post("K1");
  await expect.poll(() => api.writes.length).toBe(2);
  look.release();
  await aTurn();
  expect(await gate.admin.list({ outcome: "in-flight" })).toMatchObject([{ request_id: "K1" }]);
  resend.release();
  expect((await retry).body).toEqual({ id: 7 });
});

test("gateways take turns of ten probes, and settle each write once", async () => {
  const { api, gate, another, post, unknown } = await probing(
    { seesAll: true, after: "1s" },
    { breaker: false },
  );
  const gates = [gate, await another(), await another()];
  const looks = [];
  let most = 0;
  api.server.on("request", ({ method }) => {
    if (method !== "GET") return;
    const now = performance.now();
    looks.push(now);
    // A slow machine only spreads them out more.
    most = Math.max(most, looks.filter((at) => now - at < 900).length);
  });
  await Promise.all(Array.from({ length: 25 }, (_, n) => post(`K${n}`)));
  await expect.poll(unknown).toEqual([]);
  const resolved = () => gates.flatMap(({ outputs }) => outputs.journal.text.match(/"resolved"/g) ?? []);
  await expect.poll(resolved).toHaveLength(25);
  expect(looks.length).toBe(25);
  expect(most).toBeLessThanOrEqual(10);
});

test.each([
  [{ get: "/orders/{body/ref}" }, "{body/ref} cannot work with headers, because bodies are not stored"],
  [{ get: undefined, tool: "find" }, "no session in which to call a tool"],
  [{ headers: { "X-Key": { env: "NO_SUCH_VARIABLE" } } }, "set the variable NO_SUCH_VARIABLE"],
])("the probe %j is refused at start-up", async (probe, message) => {
  await expect(probing(probe)).rejects.toThrow(message);
});
