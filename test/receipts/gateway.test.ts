import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { parseSettings } from "../../src/config/parse.ts";
import { createGuard } from "../../src/library.ts";
import { startGuard } from "../library/start.ts";
import { ADMIN } from "../support/admin.ts";
import { json, resets, startApi } from "../support/api.ts";
import { collector, newStore, received, startGateway } from "../support/gateway.ts";
import { hasPostgres } from "../support/has-postgres.ts";
import { sql } from "../support/postgres-farm.ts";
import { serve, serveWith, writegate } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";
import {
  fails,
  handlerOn,
  newDatabase,
  newFarm,
  newPause,
  poolAt,
  prove,
  seen,
  startShopAndGateway as start,
  startShop,
} from "./shop.ts";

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
      ...Array(2).fill(expect.stringMatching(/^\d{13}\.[\w-]{36}\.[\w-]{36}$/)),
      undefined,
    ]);
    expect([
      first === second,
      JSON.stringify(api.writes.map((write) => write.headers)).includes("mine"),
    ]).toEqual([false, false]);
  });

  test.each([400, 404, 409, 422, 307])(
    "a handler that commits and then answers %i has made its write",
    async (status) => {
      const { next, send, cents } = await start();
      next({
        late: ({ response }) => json(response, status, { error: "no" }, { Location: "/elsewhere" }),
        answers: false,
      });
      const [first, retry] = [await send(), await send()];
      expect([...seen(first), first.body, first.headers.location]).toEqual([
        201,
        "applied",
        { id: 1 },
        undefined,
      ]);
      expect([retry.body, await cents()]).toEqual([{ id: 1, replayed: true }, [10]]);
    },
  );

  test("a refusal passes as it is, and a copy of its attempt that is still running can no longer commit", async () => {
    const { next, send, cents } = await start();
    const goOn = newPause();
    const ended = next({
      early: ({ response }) => [json(response, 409, { error: "busy" }), goOn.promise][1],
      answers: false,
    });
    const first = await send();
    expect([...seen(first), first.body]).toEqual([409, "not-applied", { error: "busy" }]);
    goOn.resolve();
    await ended;
    expect([await cents(), seen(await send()), await cents()]).toEqual([[], [201, "applied"], [10]]);
  });

  test.each([
    [303, null, { Location: "/orders/41", "Set-Cookie": "sid=s3cret" }, { location: "/orders/41" }, ""],
    [202, null, { Location: "/jobs/41" }, { location: "/jobs/41" }, ""],
    [204, "{}", null, {}, ""],
    [
      200,
      "<p>Danke schön</p>",
      { "Content-Type": "text/html", Link: ["<a>", "<b>"], "Bad Name": "x", Split: "a\r\nb: c" },
      { "content-type": "text/html", link: "<a>, <b>" },
      "<p>Danke schön</p>",
    ],
    [
      201,
      '{"z":NaN, "a":"\\u0000\\ud800"}',
      { "Content-Type": "text/plain" },
      {},
      '{"z":NaN, "a":"\\u0000\\ud800"}',
    ],
  ])("an answer of %i is recovered whole", async (status, answer, headers, expected, text) => {
    const { api, gate, as, send } = await start(ADMIN);
    const pool = poolAt(as("api"));
    api.next(async (exchange) => {
      await pool.query(
        "WITH made AS (INSERT INTO credits (cents) VALUES (1) RETURNING id) SELECT writegate_receipt($1, $2, $3, $4) FROM made",
        [exchange.request.headers["write-receipt"], answer, status, headers],
      );
      resets(exchange);
    });
    for (const got of [await send(), await send()]) {
      expect(got).toMatchObject({ status, headers: expected, text });
      expect([got.headers["set-cookie"], got.headers.split]).toEqual([undefined, undefined]);
    }
    expect((await gate.admin.list())[0].id).toBe(expected.location ? "41" : null);
  });

  test("a guest's retry after a 4xx gets the same effect key, also under transparent", async () => {
    const { api, gate } = await start({ preset: "transparent" });
    api.next(({ response }) => json(response, 400, { error: "after the charge" }));
    for (let tries = 0; tries < 2; tries++) await gate.post("/refunds", { cents: 10 }, { token: null });
    const [first, retry] = api.writes.map(({ headers }) => headers["write-effect-key"]);
    expect([first.length, retry]).toEqual([36, first]);
  });

  test("a voided write is listed with its effect key until its retry succeeds, also after a refused retry", async () => {
    const { api, gate, next, send, settings } = await start(ADMIN);
    await prove(gate);
    next({ holding: fails });
    await send();
    api.next(({ response }) => json(response, 400, { error: "the provider refused the key" }));
    expect(seen(await send())).toEqual([400, "not-applied"]);
    api.next(({ response }) => json(response, 400, { error: "invalid" }));
    await gate.post("/refunds", { cents: -1 }, { id: "K2" });
    const key = api.writes[1].headers["write-effect-key"];
    const { stdout } = await writegate(["writes", "list", "--outcome", "voided", "--store", settings.store]);
    expect(stdout.trim().split("\n").slice(1)).toEqual([
      expect.stringMatching(`voided .*request_id=K1 .*effect_key=${key}`),
    ]);
    await send();
    expect([await gate.admin.list({ outcome: "voided" }), api.writes[4].headers["write-effect-key"]]).toEqual(
      [[], key],
    );
  });

  test("a voided write keeps its request id from other content, and from a caller with other credentials", async () => {
    const { api, gate, next, send } = await start(ADMIN);
    await prove(gate);
    next({ holding: fails });
    await send();
    const reused = await gate.post("/refunds", { cents: 11 }, { id: "K1" });
    const refreshed = await gate.post("/refunds", { cents: 10 }, { id: "K1", token: "alice-refreshed" });
    expect([reused.body.reason, refreshed.body.reason]).toEqual([
      "request_id_reused",
      "third_party_collision",
    ]);
    expect(seen(await gate.post("/refunds", { cents: 10 }, { token: "bob" }))).toEqual([201, "applied"]);
    const [voided] = await gate.admin.list({ outcome: "voided" });
    expect(api.writes[2].headers["write-effect-key"]).not.toBe(voided.effect_key);
    expect((await gate.admin.call("DELETE", `writes/${voided.write}`)).status).toBe(204);
    expect(await gate.admin.list({ outcome: "voided" })).toEqual([]);
  });

  test("forty transactions that hold their receipts do not keep other failed writes from being settled", async () => {
    const { gate, api, next, as } = await start({ route: { breaker: false } });
    await prove(gate);
    const [goOn, pool] = [newPause(), poolAt(as("api"), undefined, 40)];
    for (let n = 0; n < 40; n++)
      api.next(handlerOn(pool, { holding: (exchange) => [resets(exchange), goOn.promise][1] }));
    const long = Array.from({ length: 40 }, (_, n) => gate.post("/refunds", { cents: 100 + n }));
    await received(api, 41);
    for (let n = 0; n < 6; n++) next({ holding: fails });
    const others = await Promise.all(
      Array.from({ length: 6 }, (_, n) => gate.post("/refunds", { cents: 2 + n })),
    );
    expect(others.map(seen)).toEqual(Array(6).fill([500, "not-applied"]));
    expect((await Promise.all(long)).map(({ body }) => [body.reason, body.retryable])).toEqual(
      Array(40).fill(["upstream_lost", true]),
    );
    goOn.resolve();
  });

  test("a reload closes the database that it takes away, once the write in flight is settled", async () => {
    const database = await newDatabase();
    const { api, next } = await startShop(database);
    const settings = { upstream: api.url, ...newStore() };
    const routes = [{ match: "POST /refunds", receipts: database.as("gateway") }];
    const file = scratch("settings.json", JSON.stringify({ ...settings, routes }));
    const gate = await serve(["--config", file]);
    const goOn = newPause();
    next({ late: () => goOn.promise.then(fails) });
    const answer = gate.post("/refunds", { cents: 10 });
    await received(api, 1);
    writeFileSync(file, JSON.stringify(settings));
    gate.child.kill("SIGHUP");
    await expect.poll(() => gate.output.stderr).toContain("reloaded the settings");
    goOn.resolve();
    expect(seen(await answer)).toEqual([201, "applied"]);
    const connections = () =>
      sql(database.url, "SELECT FROM pg_stat_activity WHERE usename = $1", [database.role("gateway")]);
    await expect.poll(connections).toEqual([]);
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
    next({ late: ({ response }) => json(response, 409, {}), answers: false });
    const refused = () => gate.post("/refunds", { cents: 4 }, { id: "K4" });
    expect(seen(await refused())).toEqual([409, "unknown"]);
    await forGateway.start();
    expect((await refused()).body.replayed).toBe(true);
    expect([seen(await send()), await cents()]).toEqual([
      [201, "applied"],
      [1, 2, 3, 4, 10],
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
      await sql(url, "SELECT writegate_receipt($1, $2, 201) FROM pg_current_xact_id()", [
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
  [{ defaults: { receipts: "postgres://a@b/c" } }, /defaults.receipts: .*match: "\* \/\*"/],
  [{ routes: [{ match: "POST /a", reciepts: "postgres://a@b/c" }] }, "Did you mean receipts?"],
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

test("a guard that cannot start leaves nothing open", async () => {
  const taken = await startApi();
  const settings = {
    store: scratch("writes.db"),
    admin: { listen: `127.0.0.1:${taken.port}`, token: "an-operators-token" },
    routes: [{ match: "POST /a", receipts: `postgres://gateway@127.0.0.1:${taken.port}/shop` }],
  };
  await expect(createGuard(settings, { log: collector() })).rejects.toThrow("admin.listen");
  expect(
    [taken.connections, existsSync(`${settings.store}-wal`) && statSync(`${settings.store}-wal`).size].map(
      Boolean,
    ),
  ).toEqual([false, false]);
});
