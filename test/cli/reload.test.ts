import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { Agent } from "node:http";
import { describe, expect, onTestFinished, test } from "vitest";
import { ADMIN, adminOf } from "../support/admin.ts";
import { held, startApi } from "../support/api.ts";
import { certificate } from "../support/certificate.ts";
import { answerTo, open } from "../support/client.ts";
import { newStore, received, startGateway } from "../support/gateway.ts";
import { serve } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";

const ENDINGS = /reloaded the settings\n.*\n|the reload was refused.*\n/g;

/** Sends SIGHUP, and gives what the log says of it. */
async function hangUp({ child, output }) {
  const endings = () => output.stderr.match(ENDINGS) ?? [];
  const before = endings().length;
  child.kill("SIGHUP");
  await expect.poll(endings).toHaveLength(before + 1);
  return endings().at(-1);
}

const workersOf = ({ output }) => /workers +(.*)\n/.exec(output.stderr)?.[1].split(", ").map(Number) ?? [];

async function started(workers, args, env = {}) {
  const gate = await serve([...args, "--workers", String(workers)], { env });
  await expect.poll(() => workersOf(gate)).toHaveLength(workers > 1 ? workers : 0);
  return gate;
}

async function reloadable(workers, more = {}) {
  const api = await startApi();
  const settings = { upstream: api.url, ...newStore(), ...more };
  const file = scratch("settings.json", JSON.stringify(settings));
  const gate = await started(workers, ["--config", file]);
  const reload = (changes) => {
    writeFileSync(file, typeof changes === "string" ? changes : JSON.stringify({ ...settings, ...changes }));
    return hangUp(gate);
  };
  return { api, gate, reload };
}

describe.each([1, 2])("with %i workers", (workers) => {
  test("routes and upstreams change under load, with no request failed and none sent twice", async () => {
    const { api, gate, reload } = await reloadable(workers, ADMIN);
    const [moved, billing] = await Promise.all([startApi(), startApi()]);
    const agent = new Agent({ keepAlive: true });
    onTestFinished(() => agent.destroy());
    const answers = new Set();
    let [made, stop] = [0, false];
    const call = async () => {
      while (!stop && made < 50_000) {
        // Each write is sent twice at once, and without a request id.
        const body = { n: made++, note: "x" };
        const pair = await Promise.all([1, 2].map(() => gate.post("/orders", body, { agent })));
        answers.add(String(pair.map(({ status }) => status).sort()));
      }
    };
    const load = Promise.all(Array.from({ length: 8 }, call));

    const routes = [
      { match: "POST /orders", ignore: ["/note"] },
      { match: "* /billing/*", upstream: billing.url },
    ];
    for (const changes of [{ routes }, { routes, upstream: moved.url }, { upstream: moved.url }])
      expect(await reload(changes)).toContain("reloaded");
    await expect.poll(() => moved.writes.length).toBeGreaterThan(0);
    stop = true;
    await load;

    expect([...answers]).toEqual(["201,409"]);
    expect(api.writes.length + moved.writes.length).toBe(made);
    expect((await gate.post("/orders", { n: 0, note: "x" })).body.reason).toBe("self_duplicate");
    expect((await (await adminOf(gate)).call("GET", "overview")).body.upstream).toBe(`${moved.url}/`);
    expect(gate.output.stderr).not.toContain("internal error");
  });

  test("a write in flight keeps its settings, and their connections close after it", async () => {
    const { api, gate, reload } = await reloadable(workers, { upstreamKeepAlive: "1h" });
    api.server.keepAliveTimeout = 0;
    const moved = await startApi();
    const slow = held();
    api.next(slow);
    const first = gate.post("/orders", { n: 1 });
    await received(api, 1);
    await reload({ upstream: moved.url, defaults: { annotate: "headers" } });
    expect((await gate.post("/orders", { n: 2 })).body).toEqual({ id: 1 });
    slow.release();
    expect((await first).body).toEqual({ id: 1, request_id: expect.any(String) });
    const connections = () => new Promise((resolve) => api.server.getConnections((_error, n) => resolve(n)));
    await expect.poll(connections).toBe(0);
  });

  test("a write whose body ends after a change of keys meets its retry", async () => {
    const { api, gate, reload } = await reloadable(workers);
    const body = '{"n":1,"note":"x"}';
    const slow = open(gate.url, "POST", "/orders", { headers: { expect: "100-continue" } });
    await once(slow, "continue");
    await reload({ defaults: { ignore: ["/note"] } });
    expect((await gate.post("/orders", body)).status).toBe(201);
    expect([(await answerTo(slow.end(body))).body.reason, api.writes.length]).toEqual(["self_duplicate", 1]);
  });

  test("a refused reload gives its reason, and changes nothing", async () => {
    const { api, gate, reload } = await reloadable(workers);
    const other = await startApi();
    await gate.post("/orders", { n: 1 });
    const upstream = other.url;
    for (const [changes, reason] of [
      ["routes: [", /refused.*settings.json:1/],
      [{ upstream, defaults: { windw: 0 } }, /refused.*Did you mean window/],
      [{ upstream, upstreamCa: "missing.pem" }, /refused.*upstreamCa: cannot read/],
      [{ upstream, maxWaiters: 5 }, /refused.*maxWaiters: a change needs a restart/],
      [{ upstream, api: "other" }, /refused.*api: .* not be recognised/],
      [
        { routes: [{ match: "* /orders", upstream }] },
        /refused.*\* \/orders: upstream: .* not be recognised/,
      ],
    ])
      expect(await reload(changes)).toMatch(reason);
    for (const n of [2, 3]) await gate.post("/orders", { n });
    expect([api.writes.length, other.writes.length]).toEqual([3, 0]);
  });

  test("without a settings file, the certificates are read again", async () => {
    const [old, renewed] = await Promise.all([certificate(), certificate(undefined, "renewed")]);
    const [cert, key] = [scratch("cert.pem", old.cert), scratch("key.pem", old.key)];
    const api = await startApi();
    const gate = await started(workers, ["--upstream", api.url], {
      WRITEGATE_TLS_CERT: cert,
      WRITEGATE_TLS_KEY: key,
    });
    const statuses = ({ cert: ca }) =>
      Promise.all([1, 2].map(async () => (await gate.get("/", { ca })).status));
    writeFileSync(cert, renewed.cert);
    expect(await hangUp(gate)).toMatch(/refused.*Give a certificate and its own key/);
    expect(await statuses(old)).toEqual([201, 201]);
    writeFileSync(key, renewed.key);
    for (const pid of workersOf(gate)) process.kill(pid, "SIGHUP");
    expect(await hangUp(gate)).toContain("reloaded");
    expect(await statuses(renewed)).toEqual([201, 201]);
    expect(gate.output.stderr).not.toContain("ended");
  });
});

test("a worker that replaces another gets the settings in force, on the default store too", async () => {
  const { api, gate, reload } = await reloadable(2, { store: undefined });
  const [moved, refused] = await Promise.all([startApi(), startApi()]);
  await gate.post("/orders", { n: 1, note: "x" });
  await reload({ upstream: moved.url, defaults: { ignore: ["/note"] } });
  expect(await reload({ upstream: refused.url, lease: "soon" })).toContain("refused");

  const [victim] = workersOf(gate);
  process.kill(victim, "SIGKILL");
  await expect.poll(() => gate.output.stderr).toContain("another is being started");
  const bySuccessor = () =>
    gate.output.stdout
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line))
      .filter(({ gateway }) => !workersOf(gate).includes(Number(gateway.split(":").at(-1))));
  await expect
    .poll(async () => (await gate.post("/orders", { n: 1, note: "x" })) && bySuccessor().length)
    .toBeGreaterThan(0);
  for (const n of [2, 3]) await gate.post("/orders", { n });
  expect([api, moved, refused].map(({ writes }) => writes.length)).toEqual([1, 2, 0]);
});

test("a change of keys is refused where the oldest writes would no longer be looked up", async () => {
  const api = await startApi();
  const store = newStore();
  const ignoring = (n) => ({ upstream: api.url, ...store, defaults: { ignore: [`/note${n}`] } });
  for (let n = 0; n < 8; n++) await (await startGateway(ignoring(n))).close();
  const { reload } = await reloadable(1, ignoring(8));
  expect(await reload(ignoring(9))).toMatch(/refused.*keyed in 8 other ways/);
  expect(await reload(ignoring(0))).toContain("reloaded");
});

test("a reload keeps an open breaker open", async () => {
  const { api, gate, reload } = await reloadable(1, { breaker: { after: 1, pause: "30s" } });
  api.next(({ response }) => response.writeHead(502).end());
  await gate.post("/orders", { n: 1 });
  await reload({ lease: "5s" });
  expect((await gate.post("/orders", { n: 2 })).body.reason).toBe("upstream_unavailable");
});
