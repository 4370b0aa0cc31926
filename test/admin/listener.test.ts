import Database from "libsql";
import { expect, test } from "vitest";
import { loadSettings } from "../../src/config/load.ts";
import { createGateway } from "../../src/index.ts";
import { ADMIN, ADMIN_VARIABLES, adminOf, TOKEN } from "../support/admin.ts";
import { held, resets, startApi } from "../support/api.ts";
import { clientOf } from "../support/client.ts";
import { guarded, newStore, received } from "../support/gateway.ts";
import { ROOT, run, serveWith } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";

const upstream = "http://127.0.0.1:1";
const HANDLE = `w:${"0".repeat(32)}`;

test("the variables turn it on, but the token alone does not", () => {
  const adminWith = (env, file = undefined) =>
    loadSettings({ upstream }, env, file && scratch("gate.yaml", file)).admin;
  expect(adminWith({ WRITEGATE_ADMIN_TOKEN: TOKEN })).toBeUndefined();
  expect(adminWith(ADMIN_VARIABLES)).toEqual({ listen: { host: "127.0.0.1", port: 0 }, token: TOKEN });
  expect(adminWith({ WRITEGATE_ADMIN_TOKEN: `${TOKEN}\r\n` }, "admin: { listen: 9090 }").token).toBe(TOKEN);
  expect(() => adminWith({ WRITEGATE_ADMIN_LISTEN: "9090" })).toThrow(
    /^admin\.token: .*WRITEGATE_ADMIN_TOKEN/,
  );
  expect(() => adminWith({}, "admin: { listen: 9090, token: two words }")).toThrow(
    /yaml:1: admin\.token: .*without spaces/,
  );
});

test("it never shares the proxy's port, and a port that is taken stops the start", async () => {
  const { port } = await startApi();
  const start = (listen) =>
    createGateway({ upstream, ...newStore(), listen, admin: { listen: port, token: TOKEN } });
  await expect(start(port)).rejects.toThrow("admin.listen: use another port than listen");
  await expect(start(0)).rejects.toThrow(/^admin\.listen: .*address already in use/);

  const { api, gate } = await guarded({}, ADMIN);
  const paths = ["/", "/metrics", "/healthz", "/api/writes"];
  for (const path of paths) await gate.get(path);
  expect(api.reads.map(({ url }) => url)).toEqual(paths);
});

test.each([
  [{}, false],
  [ADMIN, true],
])("with %j, prom-client is loaded: %s", async (more, loaded) => {
  const program = `
    import { createRequire } from "node:module";
    import { createGateway } from "writegate";
    const gateway = await createGateway(${JSON.stringify({ upstream, listen: 0, ...newStore(), ...more })});
    await gateway.close();
    const modules = Object.keys(createRequire(import.meta.url).cache);
    console.log(modules.some((path) => path.includes("prom-client")), gateway.adminUrl !== undefined);`;
  const { stdout } = await run(process.execPath, ["--input-type=module", "-e", program], { cwd: ROOT });
  expect(stdout.replace(/\W\[\d+m/g, "")).toBe(`${loaded} ${loaded}\n`);
});

test("all of /api needs the token, and nothing else does", async () => {
  const { gate } = await guarded({}, ADMIN);
  const { send, get } = clientOf(gate.admin.url);
  const calls = [
    ["GET", "/api/writes"],
    ["GET", `/api/writes?token=${TOKEN}`],
    ["GET", `/api/writes/${HANDLE}`],
    ["POST", `/api/writes/${HANDLE}/resolve`],
    ["DELETE", `/api/writes/${HANDLE}`],
    ["GET", "/api/overview"],
    ["POST", "/api/compare"],
    ["GET", "/api/anything"],
  ];
  for (const [method, path] of calls) {
    for (const token of [null, TOKEN.slice(0, -1), `${TOKEN}s`, TOKEN.toUpperCase()]) {
      const { status, headers } = await send(method, path, undefined, { token });
      expect([path, status, headers["www-authenticate"]]).toEqual([path, 401, 'Bearer realm="writegate"']);
    }
  }
  expect((await get("/api/writes", { headers: { authorization: `bearer  ${TOKEN}` } })).status).toBe(200);
  for (const path of ["/", "/healthz", "/readyz", "/metrics"])
    expect((await gate.admin.get(path)).status).toBe(200);
  expect(gate.outputs.log.text).not.toContain(TOKEN);
});

test("a wrong call is refused with its cause, and changes nothing", async () => {
  const { api, gate } = await guarded({}, ADMIN);
  api.next(resets);
  await gate.post("/rows", {});
  const [write] = await gate.admin.list();
  const resolve = `writes/${write.write}/resolve`;
  for (const [method, path, body, status, detail] of [
    ["GET", "writes?outcome=lost", undefined, 400, "outcome: use unknown or in-flight or applied"],
    ["GET", "writes?limit=1001", undefined, 400, "limit: use 1 to 1000"],
    ["GET", "writes?cursor=2", undefined, 400, "cursor: use the next"],
    ["GET", "writes?outcom=unknown", undefined, 400, '"outcom"'],
    ["GET", "writes/K1", undefined, 400, "by its handle"],
    ["GET", `writes/${HANDLE}`, undefined, 404, "no such write"],
    ["POST", resolve, undefined, 400, "not JSON"],
    ["POST", resolve, { outcome: "unknown" }, 400, "outcome: use applied or not-applied"],
    ["POST", resolve, { outcome: "not-applied", id: 1 }, 400, "has no id"],
    ["POST", resolve, { outcome: "applied", id: {} }, 400, "id: use the API's id"],
    ["POST", resolve, { outcome: "applied", ID: 1 }, 400, '"ID"'],
    ["POST", "compare", { a: "x".repeat(2 ** 20), b: "" }, 413, "1 MiB"],
  ]) {
    const headers = { connection: "keep-alive" };
    const answer = await clientOf(gate.admin.url).send(method, `/api/${path}`, body, {
      token: TOKEN,
      headers,
    });
    expect(answer.body).toMatchObject({ status, detail: expect.stringContaining(detail) });
  }
  expect(await gate.admin.list()).toEqual([write]);
});

test.each([1, 2])(
  "with %i workers, counts cover all, and readiness fails until the drain ends",
  async (workers) => {
    const api = await startApi();
    const { store } = newStore();
    const gate = await serveWith({ upstream: api.url, store, ...ADMIN, workers });
    const admin = await adminOf(gate);
    api.next(resets);
    for (let row = 0; row < 10; row++) await gate.post("/rows", { row });
    const pids = new Set((await gate.journal(10)).map(({ gateway }) => Number(gateway.split(":").at(-1))));
    expect(pids.size).toBe(workers);

    const counted = { 'writegate_requests_total{route="(unmatched)",verdict="forwarded"}': 9 };
    await expect.poll(admin.metrics).toMatchObject({ ...counted, writegate_unknown_writes: 1 });
    expect((await admin.call("GET", "overview")).body.routes).toMatchObject([
      { counts: { forwarded: 9, unknown: 1 } },
    ]);
    await admin.resolve((await admin.list({ outcome: "unknown" }))[0], { outcome: "applied" });
    expect((await gate.journal(11))[10].verdict).toBe("resolved");
    if (workers > 1) {
      const locker = new Database(store);
      locker.exec("PRAGMA busy_timeout = 10000; BEGIN IMMEDIATE");
      expect((await gate.post("/rows", {})).status).toBe(503);
      locker.exec("ROLLBACK");
      locker.close();
      await expect.poll(async () => (await admin.metrics()).writegate_store_errors_total).toBeGreaterThan(0);

      process.kill([...pids][0], "SIGKILL");
      await expect.poll(() => gate.output.stderr).toContain("another is being started");
      expect(await admin.metrics()).toMatchObject(counted);
    }

    const answer = held();
    api.next(answer);
    const last = gate.post("/rows", { last: true });
    await received(api, 11);
    expect((await admin.get("/readyz")).status).toBe(200);
    gate.child.kill("SIGTERM");
    await expect.poll(() => admin.get("/readyz")).toMatchObject({ status: 503, text: "draining\n" });
    expect((await admin.get("/healthz")).status).toBe(200);
    answer.release();
    expect([(await last).status, await gate.exited]).toEqual([201, 0]);
  },
);
