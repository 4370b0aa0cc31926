import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { parseSettings } from "../../src/config/parse.ts";
import { QUIET_AFTER_MISS } from "../../src/engine/receipts.ts";
import { startGuard } from "../library/start.ts";
import { ADMIN } from "../support/admin.ts";
import { resets } from "../support/api.ts";
import { newStore, received, startGateway } from "../support/gateway.ts";
import { hasPostgres } from "../support/has-postgres.ts";
import { PostgresFarm, sql } from "../support/postgres-farm.ts";
import { serveWith, writegate } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";
import { fails, newDatabase, prove, seen, startShop } from "./shop.ts";

const TEN = { cents: 10 };

async function start({
  database = undefined,
  level = undefined,
  route = {},
  apiUrl = undefined,
  ...more
} = {}) {
  database ??= await newDatabase();
  const { api, next } = await startShop(database, { level, url: apiUrl });
  const routes = [{ match: "POST /refunds", receipts: database.as("gateway"), ...route }];
  const settings = { upstream: api.url, ...newStore(), routes, ...more };
  const gate = await startGateway(settings);
  return {
    ...database,
    api,
    next,
    gate,
    settings,
    send: (to = gate) => to.post("/refunds", TEN, { id: "K1" }),
  };
}

function newPause() {
  const pause = {};
  pause.promise = new Promise((resolve) => Object.assign(pause, { resolve }));
  return pause;
}

function newFarm() {
  const farm = new PostgresFarm();
  onTestFinished(() => farm.stop());
  return farm;
}

describe.runIf(hasPostgres).each(["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"])("at %s", (level) => {
  async function proven(route = {}) {
    const database = await newDatabase();
    await sql(
      database.url,
      `ALTER DATABASE ${database.url.split("/").pop()} SET default_transaction_isolation = '${level}'`,
    );
    const shop = await start({ database, level, route });
    await prove(shop.gate);
    return shop;
  }

  test.each([
    ["a 500", { late: fails }],
    ["a reset", { late: resets }],
    ["a reset while the receipt is held", { holding: (exchange) => sleep(300, resets(exchange)) }],
  ])("after %s, a write that commits gives its first caller the receipt's answer", async (_name, hooks) => {
    const { next, send, cents } = await proven();
    next(hooks);
    const [first, retry] = [await send(), await send()];
    expect([...seen(first), first.body]).toEqual([201, "applied", { id: 2 }]);
    expect([retry.status, retry.body]).toEqual([201, { id: 2, replayed: true }]);
    expect(await cents()).toEqual([1, 10]);
  });

  test("after a 500 with no commit, the retry is sent", async () => {
    const { next, send, cents } = await proven();
    next({ holding: fails });
    expect([seen(await send()), seen(await send()), await cents()]).toEqual([
      [500, "not-applied"],
      [201, "applied"],
      [1, 10],
    ]);
  });

  test.each([
    ["its connection has died", 502, resets],
    ["its timeout", 504, () => undefined],
  ])("an attempt that goes on after %s can no longer commit", async (_name, status, lose) => {
    const { next, send, cents } = await proven({ timeout: "2s" });
    const goOn = newPause();
    const ended = next({ early: (exchange) => [lose(exchange), goOn.promise][1] });
    const first = await send();
    expect([...seen(first), first.body.retryable]).toEqual([status, "not-applied", true]);
    expect(seen(await send())).toEqual([201, "applied"]);
    goOn.resolve();
    await ended;
    expect(await cents()).toEqual([1, 10]);
  });
});

describe.runIf(hasPostgres)("receipts", () => {
  test("each attempt has its own, and a caller's never reaches the API", async () => {
    const { api, gate } = await start();
    const headers = { "write-receipt": "1.mine", write_receipt: "1.mine" };
    for (const [cents, path] of ["/refunds", "/refunds", "/other"].entries())
      await gate.post(path, { cents }, { headers });
    const [first, second, other] = api.writes.map((write) => write.headers["write-receipt"]);
    expect([first, second, other]).toEqual([
      ...Array(2).fill(expect.stringMatching(/^\d{13}\.[\w-]{36}$/)),
      undefined,
    ]);
    expect([
      first === second,
      JSON.stringify(api.writes.map((write) => write.headers)).includes("mine"),
    ]).toEqual([false, false]);
  });

  test("a void settles nothing that was sent before a success with its receipt", async () => {
    const { gate, next, send, cents } = await start();
    next({ skips: true, late: fails });
    expect(seen(await send())).toEqual([500, "unknown"]);
    expect(gate.outputs.log.text).toContain("POST /refunds: a write has no receipt, and stays unknown");
    await prove(gate);
    expect([(await send()).body.reason, await cents()]).toEqual(["outcome_unknown", [10, 1]]);
  });

  test("a route that stops writing them is noticed by all gateways, and is trusted again only after a quiet time", async () => {
    const { now } = Date;
    let skipped = 0;
    const clock = vi.spyOn(Date, "now").mockImplementation(() => now() + skipped);
    onTestFinished(() => clock.mockRestore());
    const { gate, next, send, cents, settings } = await start();
    const other = await startGateway(settings);
    await prove(gate);
    next({ skips: true });
    await gate.post("/refunds", { cents: 2 });
    await expect.poll(() => gate.outputs.log.text).toContain("a success had no receipt");
    await gate.post("/refunds", { cents: 3 });
    await gate.close();
    next({ skips: true, late: fails });
    expect([seen(await send(other)), (await send(other)).body.reason]).toEqual([
      [500, "unknown"],
      "outcome_unknown",
    ]);
    expect(await cents()).toEqual([1, 2, 3, 10]);

    skipped = QUIET_AFTER_MISS + 1000;
    await other.post("/refunds", { cents: 4 });
    await sleep(5);
    next({ holding: fails });
    expect(seen(await other.post("/refunds", { cents: 5 }))).toEqual([500, "not-applied"]);
    expect((await send(other)).body.reason).toBe("outcome_unknown");
  });

  test("the writes of a dead gateway are settled with no retry, and an answer with a secret by its retry", async () => {
    const { api, gate, next, settings, cents } = await start({ lease: "1500ms", ...ADMIN });
    await prove(gate);
    await gate.close();
    const dying = await serveWith({ ...settings, admin: undefined });
    const goOn = newPause();
    const hooks = [
      { late: () => goOn.promise },
      { early: () => goOn.promise },
      { late: () => goOn.promise, more: { api_key: "s3cret" } },
    ];
    const ended = [];
    for (const [n, each] of hooks.entries()) {
      ended.push(next(each));
      dying.post("/refunds", { cents: 10 + n }, { id: `K${n}` }).catch(() => undefined);
      await received(api, n + 2);
    }
    await expect.poll(cents).toHaveLength(3);
    dying.child.kill("SIGKILL");
    const heir = await startGateway(settings);
    const lines = (await heir.journal(2)).map(({ request_id, process, outcome }) => [
      request_id,
      process,
      outcome,
    ]);
    expect(lines.sort()).toEqual([
      ["K0", "receipt", "applied"],
      ["K1", "receipt", "not-applied"],
    ]);
    goOn.resolve();
    await Promise.all(ended);
    const retries = [];
    for (const n of [0, 1, 2]) retries.push(await heir.post("/refunds", { cents: 10 + n }, { id: `K${n}` }));
    expect(retries.map(({ status, body }) => [status, body.replayed, body.api_key])).toEqual([
      [201, true, undefined],
      [201, undefined, undefined],
      [201, true, "s3cret"],
    ]);
    expect([(await cents()).sort(), await heir.admin.list({ outcome: "unknown" })]).toEqual([
      [1, 10, 11, 12],
      [],
    ]);
    expect(
      readFileSync(settings.store, "latin1") + readFileSync(`${settings.store}-wal`, "latin1"),
    ).not.toContain("s3cret");
  });

  test("an answer past maxStoredResponse reaches its first caller, and a retry gets no second write", async () => {
    const { gate, next, send, cents } = await start({ route: { maxStoredResponse: "100B" } });
    await prove(gate);
    next({ late: fails, more: { note: "x".repeat(200) } });
    expect([(await send()).body.note.length, (await send()).body.id, await cents()]).toEqual([
      200,
      2,
      [1, 10],
    ]);
  });

  test("an expired one cannot be committed, and old rows are deleted", async () => {
    const { url } = await start();
    const old = `${Date.now() - 9 * 86_400_000}.x`;
    await expect(sql(url, "SELECT writegate_receipt($1)", [old])).rejects.toThrow("has expired");
    await sql(
      url,
      "INSERT INTO writegate_receipts VALUES ('a', now() - interval '25 hours'), ('b', now() - interval '23 hours')",
    );
    await expect.poll(() => sql(url, "SELECT id FROM writegate_receipts")).toEqual([{ id: "b" }]);
  });

  test("behind PgBouncer they work, and while the database is away a write stays unknown until it is back", async () => {
    const farm = newFarm();
    const server = await farm.server();
    const [database, forApi, forGateway] = await Promise.all([
      newDatabase(server.url),
      farm.pooler(server.port),
      farm.pooler(server.port),
    ]);
    const { gate, next, send, cents } = await start({
      database,
      apiUrl: forApi.url,
      route: { receipts: forGateway.url },
    });
    await prove(gate);
    next({ holding: (exchange) => sleep(300, resets(exchange)) });
    expect(seen(await gate.post("/refunds", { cents: 2 }))).toEqual([201, "applied"]);
    await forGateway.kill();
    next({ holding: fails });
    expect(seen(await send())).toEqual([500, "unknown"]);
    expect((await send()).body).toMatchObject({ reason: "outcome_unknown", retryable: true });
    expect(seen(await gate.post("/refunds", { cents: 3 }))).toEqual([201, "applied"]);
    await forGateway.start();
    expect([seen(await send()), await cents()]).toEqual([
      [201, "applied"],
      [1, 2, 3, 10],
    ]);
    expect(gate.outputs.log.text).not.toContain("bouncer");
  });

  test("no table, a wrong role and a read replica are named by check and the log, and prove nothing", async () => {
    const farm = newFarm();
    const server = await farm.server();
    const database = await newDatabase(server.url);
    const cases = [
      [database.url.replace(/\w+$/, "template1"), /does not exist. Make the table with: writegate receipts/],
      [database.as("api"), /permission denied.*GRANT SELECT, INSERT, DELETE/],
      [(await farm.standby(server)).url, /read-only.*not a read replica/],
    ];
    const check = (settings) =>
      writegate(["check", "--config", scratch("settings.json", JSON.stringify(settings))]);
    for (const [receipts, advice] of cases) {
      const { gate, next, send, settings } = await start({ database, route: { receipts } });
      await prove(gate);
      next({ holding: fails });
      expect(seen(await send())).toEqual([500, "unknown"]);
      expect(gate.outputs.log.text).toMatch(advice);
      expect(await check(settings)).toMatchObject({ code: 1, stdout: expect.stringMatching(advice) });
    }
    expect((await check((await start({ database })).settings)).stdout).toMatch(/ok +receipts/);
  });

  test("guard.handler answers from the receipt of a handler that threw, and drops a caller's own", async () => {
    const { as, url } = await newDatabase();
    const guard = await startGuard({ routes: [{ match: "POST /refunds", receipts: as("gateway") }] });
    const handler = guard.handler(async (request) => {
      const { cents } = await request.json();
      await sql(url, "SELECT writegate_receipt($1, $2, 201)", [
        request.headers.get("write-receipt"),
        { id: cents },
      ]);
      throw new Error("failed");
    });
    const post = (path) =>
      handler(
        new Request(`http://shop${path}`, {
          method: "POST",
          body: '{"cents":7}',
          headers: { "write-receipt": `${Date.now()}.mine` },
        }),
      );
    const answer = await post("/refunds");
    expect([answer.status, (await answer.json()).id]).toEqual([201, 7]);
    await expect(post("/other")).rejects.toThrow("failed");
    expect(await sql(url, "SELECT FROM writegate_receipts WHERE id LIKE '%mine'")).toEqual([]);
  });
});

test.each([
  [{ defaults: { receipts: "postgres://a@b/c" } }, "defaults.receipts"],
  [{ routes: [{ match: "POST /a", receipts: { env: "NOT_SET" } }] }, "set the variable NOT_SET"],
  [
    { routes: [{ match: "POST /a", receipts: "mysql://a:hunter2@b/c" }] },
    /^(?!.*hunter2).*URL of the API's Postgres/,
  ],
  [
    { defaults: { onUnknown: "resend" }, routes: [{ match: "POST /a", receipts: "postgres://a@b/c" }] },
    "onUnknown: hold",
  ],
])("%j is refused", (settings, message) => {
  expect(() => parseSettings({ upstream: "http://a", ...settings })).toThrow(message);
});
