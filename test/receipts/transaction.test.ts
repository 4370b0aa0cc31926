import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Queue } from "bullmq";
import { Kysely, PostgresDialect } from "kysely";
import { describe, expect, inject, onTestFinished, test, vi } from "vitest";
import { NotApplied } from "../../src/library.ts";
import { RECEIPTS_SQL, sweepOf } from "../../src/store/receipts/schema.ts";
import { startGuard } from "../library/start.ts";
import { hasPostgres } from "../support/has-postgres.ts";
import { hasRedis } from "../support/has-redis.ts";
import { sql } from "../support/postgres-farm.ts";
import { ROOT } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";
import { codeWith, evaluate, fails, insertCredit, newDatabase, poolAt } from "./shop.ts";

const TEN = { cents: 10 };
const WAITING =
  "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";

async function start({ level = "read committed", ...settings } = {}) {
  const database = await newDatabase();
  const guard = await startGuard(settings);
  const pool = poolAt(database.as("worker"), `-c default_transaction_isolation=${level.replace(" ", "\\ ")}`);
  const begin = async () => {
    const client = await pool.connect();
    onTestFinished(() => client.release(true));
    await client.query("BEGIN");
    const call = (options = {}, work = () => insertCredit(client, options.input ?? TEN)) =>
      guard.once({ operation: "credit", input: TEN, requestId: "K1", transaction: client, ...options }, work);
    return { client, call, end: async (how) => (await client.query(how)).command };
  };
  return { ...database, guard, pool, begin, credit: await evaluate("credit", { guard, pool, insertCredit }) };
}

describe.runIf(hasPostgres).each(["read committed", "repeatable read", "serializable"])("at %s", (level) => {
  test("a call that is rolled back runs again, and one that is committed is replayed", async () => {
    const { begin, credit, cents } = await start({ level });
    const { call, end } = await begin();
    await call();
    await end("ROLLBACK");
    expect([await credit(TEN, "K1"), await credit(TEN, "K1"), await cents()]).toEqual([
      { id: 2 },
      { id: 2 },
      [10],
    ]);
  });

  test.each([["K1"], [undefined]])(
    "equal calls at once, with the request id %s, make one row",
    async (requestId) => {
      const { credit, cents } = await start({ level });
      const retrying = () =>
        credit(TEN, requestId).catch((error) =>
          error.code === "40001" && level !== "read committed" ? retrying() : Promise.reject(error),
        );
      expect([await Promise.all(Array.from({ length: 8 }, retrying)), await cents()]).toEqual([
        Array(8).fill({ id: 1 }),
        [10],
      ]);
    },
  );
});

describe.runIf(hasPostgres).each([
  ["exists", "SELECT", true],
  [
    "was made while new functions are closed to other roles",
    `DROP FUNCTION writegate_put; ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC; ${RECEIPTS_SQL}`,
    true,
  ],
  ["is missing", "DROP FUNCTION writegate_put", false],
])("where the function writegate_put %s", (_, change, isUsed) => {
  test("a transaction's first call and its later ones are recorded", async () => {
    const { url, begin, credit, cents } = await start();
    await sql(url, change);
    const { client, call, end } = await begin();
    const query = vi.spyOn(client, "query");
    await call();
    await call({ requestId: "K2", input: { cents: 20 } });
    await end("COMMIT");
    expect(query.mock.calls.filter(([text]) => text.includes("writegate_put("))).toHaveLength(isUsed ? 2 : 0);
    expect([await credit(TEN, "K1"), await credit({ cents: 20 }, "K2"), await cents()]).toEqual([
      { id: 1 },
      { id: 2 },
      [10, 20],
    ]);
  });

  test("a call whose transaction is rolled back under it is not recorded, so its retry runs", async () => {
    const { url, begin, credit, cents } = await start();
    await sql(url, change);
    const { client, call, end } = await begin();
    await expect(call({}, () => insertCredit(client, TEN).then(() => end("ROLLBACK")))).rejects.toThrow(
      "Await every call",
    );
    await credit(TEN, "K1");
    expect(await cents()).toEqual([10]);
  });
});

describe.runIf(hasPostgres)("once in a transaction", () => {
  test("gives the usual verdicts, and a refusal leaves the transaction usable", async () => {
    const { begin, cents } = await start();
    const { call, end } = await begin();
    await call();
    await expect(call({ input: { cents: 11 } })).rejects.toMatchObject({ reason: "request_id_reused" });
    await expect(call({ caller: "bob", requestId: "K2" })).rejects.toMatchObject({
      reason: "third_party_collision",
    });
    await expect(
      call({ requestId: "K3" }, () => call({ requestId: "K3" }).catch(({ reason }) => reason)),
    ).resolves.toMatchObject({ value: "in_progress" });
    expect([(await call({ requestId: "K4" })).replayed, await end("COMMIT"), await cents()]).toEqual([
      false,
      "COMMIT",
      [10, 10],
    ]);
  });

  test("under transparent, an equal call after an answer is a new one", async () => {
    const { credit, cents } = await start({ preset: "transparent" });
    expect([await credit(TEN), await credit(TEN), await cents()]).toEqual([{ id: 1 }, { id: 2 }, [10, 10]]);
  });

  test.each([
    ["throws", () => new Error("failed")],
    ["throws NotApplied", () => new NotApplied("failed")],
    ["runs a statement that fails", (client) => client.query("SELECT failed").catch((error) => error)],
  ])("if a function inserts a row and %s, only that call is rolled back", async (_name, errorOf) => {
    const { begin, credit, cents } = await start();
    const { client, call, end } = await begin();
    const failing = async () => {
      await insertCredit(client, TEN);
      throw await errorOf(client);
    };
    await expect(call({}, failing)).rejects.toThrow("failed");
    await call({ input: { cents: 1 }, requestId: "before" });
    await expect(call({}, failing)).rejects.toThrow("failed");
    await call({ input: { cents: 2 }, requestId: "after" });
    expect([await end("COMMIT"), await cents()]).toEqual(["COMMIT", [1, 2]]);
    await Promise.all([credit(TEN, "K1"), credit({ cents: 1 }, "before")]);
    expect(await cents()).toEqual([1, 2, 10]);
  });

  test.each([
    ["one client", (client) => client],
    ["an adapter each", (client) => ({ query: (text, values) => client.query(text, values) })],
  ])(
    "calls that start together, with %s, run in turn: equal ones once, and a failure alone",
    async (_name, adapt) => {
      const { begin, cents } = await start();
      const { client, call, end } = await begin();
      const together = await Promise.allSettled([
        call({ transaction: adapt(client) }),
        call({ transaction: adapt(client), input: { cents: 5 }, requestId: "K5" }, () =>
          insertCredit(client, { cents: 5 }).then(fails),
        ),
        call({ transaction: adapt(client) }),
        call({ transaction: adapt(client), requestId: undefined }),
        call({ transaction: adapt(client), input: { cents: 6 }, requestId: "K6" }),
      ]);
      expect(together.map(({ value, reason }) => value?.replayed ?? reason.message)).toEqual([
        false,
        "failed",
        true,
        true,
        false,
      ]);
      expect([await end("COMMIT"), await cents()]).toEqual(["COMMIT", [10, 6]]);
    },
  );

  test("when Promise.all rejects and the caller rolls back, no other call goes on outside the transaction", async () => {
    const { begin, credit, cents } = await start();
    const { client, call, end } = await begin();
    const slow = () => sleep(50).then(() => insertCredit(client, TEN));
    const calls = [call({ requestId: "K0", input: { cents: 0 } }, fails), call({}, slow)];
    await Promise.all(calls).catch(() => end("ROLLBACK"));
    await Promise.allSettled(calls);
    expect(await cents()).toEqual([]);
    await credit(TEN, "K1");
    expect(await cents()).toEqual([10]);
  });

  test("calls inside a function run once, and are rolled back with it", async () => {
    const { begin, cents } = await start();
    const { call, end } = await begin();
    const inner = (n) =>
      Promise.all([1, 2].map(() => call({ input: { cents: n }, requestId: `inner ${n}` })));
    await call({ requestId: "kept" }, () => inner(1));
    await expect(call({ requestId: "undone" }, () => inner(2).then(fails))).rejects.toThrow("failed");
    expect((await inner(2)).map(({ replayed }) => replayed)).toEqual([false, true]);
    expect([await end("COMMIT"), await cents()]).toEqual(["COMMIT", [1, 2]]);
  });

  test("a long batch leaves no pile of savepoints, each of which would hold one of the server's locks", async () => {
    const { begin } = await start();
    const { client, call } = await begin();
    for (let n = 0; n < 50; n++) await call({ input: { cents: n }, requestId: n });
    const held = await client.query(
      "SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'transactionid'",
    );
    expect(held.rows).toHaveLength(2);
  });

  test.each([["K1"], [undefined]])(
    "with the request id %s, the effect key outlasts a rollback, and differs for a repeat",
    async (requestId) => {
      const { begin, url } = await start();
      const keyOf = async (ending, options = {}) => {
        const { call, end } = await begin();
        const { value } = await call({ requestId, ...options }, ({ effectKey }) => effectKey);
        await end(ending);
        return value;
      };
      const others = [
        await keyOf("ROLLBACK", { caller: "bob" }),
        await keyOf("ROLLBACK", { operation: "debit" }),
      ];
      const [first, retry] = [await keyOf("ROLLBACK"), await keyOf("COMMIT")];
      await sql(url, "DELETE FROM writegate_receipts WHERE expires_at < now() + interval '60 days'");
      const [repeat, itsRetry] = [await keyOf("ROLLBACK"), await keyOf("COMMIT")];
      expect([retry, itsRetry]).toEqual([first, repeat]);
      expect(new Set([first, repeat, ...others]).size).toBe(4);
    },
  );

  test("a pool, a missing connection and a check are TypeErrors, and nothing runs", async () => {
    const { begin, pool, cents } = await start();
    const { call, end } = await begin();
    for (const options of [{ transaction: pool }, { transaction: undefined }, { check: () => null }])
      await expect(call(options)).rejects.toThrow(TypeError);
    expect([await end("COMMIT"), await cents()]).toEqual(["COMMIT", []]);
  });

  test("an adapter that loses the rows of an insert is named as the cause, and nothing runs", async () => {
    const { begin } = await start();
    const { client, call } = await begin();
    const query = (text, values) =>
      client.query(text, values).then((result) => (result.command === "INSERT" ? result.rowCount : result));
    await expect(call({ transaction: { query } }, fails)).rejects.toThrow("resolves to { rows }");
  });

  test("the function writegate_put gives a role no rights that it lacks on the table", async () => {
    const { as } = await start();
    const forged = JSON.stringify([{ id: "w:1", expiry: 0, record: "{}" }]);
    await expect(
      sql(as("api"), "SELECT writegate_put($1, pg_current_xact_id()::text)", [forged]),
    ).rejects.toThrow("permission denied for table writegate_receipts");
  });

  test("an answer with a secret is sealed there too", async () => {
    const { begin, url } = await start({ storeKey: "k".repeat(32) });
    const { call, end } = await begin();
    const issue = () => call({}, () => ({ token: "s3cret" }));
    expect([(await issue()).replayed, await issue()]).toEqual([
      false,
      { value: { token: "s3cret" }, replayed: true },
    ]);
    await end("COMMIT");
    expect(await sql(url, "SELECT FROM writegate_receipts WHERE position('s3cret' IN body) > 0")).toEqual([]);
  });

  test("a sweep that waits for an expired row does not delete the call that has taken it over", async () => {
    const { begin, credit, url, cents } = await start();
    await credit(TEN, "K1");
    await sql(url, "UPDATE writegate_receipts SET expires_at = now() - interval '2 days'");
    const { call, end } = await begin();
    // The call itself must not be the one in a hundred that sweeps.
    const chance = vi.spyOn(Math, "random").mockReturnValue(0.5);
    await call().finally(() => chance.mockRestore());
    const sweeping = sql(url, sweepOf("writegate_receipts"));
    await expect.poll(() => sql(url, WAITING)).toHaveLength(1);
    await Promise.all([end("COMMIT"), sweeping]);
    expect([await credit(TEN, "K1"), await cents()]).toEqual([{ id: 2 }, [10, 10]]);
  });

  test.each([
    ["a call", ({ call }) => call({ input: { cents: 1 }, requestId: "earlier" })],
    ["a statement", ({ client }) => insertCredit(client, { cents: 1 })],
  ])("a lock timeout leaves %s that came before it to be committed", async (_what, earlier) => {
    const { begin, cents } = await start();
    const [holder, waiter] = [await begin(), await begin()];
    await holder.call();
    await waiter.client.query("SET LOCAL lock_timeout = '20ms'");
    await earlier(waiter);
    await expect(waiter.call()).rejects.toMatchObject({ code: "55P03" });
    expect([await waiter.end("COMMIT"), await holder.end("ROLLBACK"), await cents()]).toEqual([
      "COMMIT",
      "ROLLBACK",
      [1],
    ]);
  });

  test("a serialization failure leaves an earlier call to be committed", async () => {
    const { begin, credit, cents } = await start({ level: "repeatable read" });
    const { call, end } = await begin();
    await call({ input: { cents: 1 }, requestId: "earlier" });
    await credit(TEN, "K1");
    await expect(call()).rejects.toMatchObject({ code: "40001" });
    expect([await end("COMMIT"), await cents()]).toEqual(["COMMIT", [1, 10]]);
  });

  test("when two batches deadlock, one call fails, and each job is still made once", async () => {
    const { begin, cents } = await start();
    const batches = [await begin(), await begin()];
    const job = (n) => ({ input: { cents: n }, requestId: `K${n}` });
    for (const [n, { call }] of batches.entries()) await call(job(n));
    const endings = await Promise.all(
      batches.map(async ({ call, end }, n) => {
        const { replayed, code } = await call(job(1 - n)).catch((error) => error);
        return `${code ?? replayed} ${await end("COMMIT")}`;
      }),
    );
    expect([endings.sort(), await cents()]).toEqual([
      ["40P01 COMMIT", "true COMMIT"],
      [0, 1],
    ]);
  });

  test("a retry does not wait for another transaction that has swept the table", async () => {
    const { begin, credit } = await start();
    await credit(TEN, "K1");
    const { client } = await begin();
    await client.query(sweepOf("writegate_receipts"));
    const retry = await begin();
    await retry.client.query("SET LOCAL lock_timeout = '1s'");
    expect(await retry.call()).toEqual({ value: { id: 1 }, replayed: true });
  });

  test("calls that share only a request id or only their input do not deadlock", async () => {
    const { credit, cents } = await start();
    await credit({ cents: 0 }, "K0");
    const calls = [0, 1, 2].flatMap((n) => [0, 1, 2].map((id) => credit({ cents: n }, `K${id}`)));
    const failures = (await Promise.allSettled(calls)).flatMap(({ reason }) => reason ?? []);
    expect([failures.map(({ reason }) => reason), (await cents()).length]).toEqual([
      Array(6).fill("request_id_reused"),
      3,
    ]);
  });

  test("the worker guide's nesting leaves no replay without its row", async () => {
    const { guard, pool, url, cents } = await start();
    const db = new Kysely({ dialect: new PostgresDialect({ pool }) });
    const credit = await evaluate("creditInside", { guard, db });
    await sql(url, "ALTER TABLE credits ADD UNIQUE (cents) INITIALLY DEFERRED");
    expect([await credit(TEN, "K1"), await credit(TEN, "K1")]).toMatchObject([
      { replayed: false },
      { replayed: true },
    ]);
    await expect(credit(TEN, "K2")).rejects.toThrow("duplicate key");
    await expect(credit(TEN, "K2")).rejects.toMatchObject({ reason: "outcome_unknown" });
    expect(await cents()).toEqual([10]);
  });
});

describe.runIf(hasPostgres && hasRedis)("a worker on BullMQ", () => {
  const points = ["BEGIN", "SAVEPOINT", "INSERT INTO credits", "SELECT 1 WHERE writegate_put", "COMMIT"];
  test.each(["SIGKILL", "SIGSTOP"].flatMap((signal) => points.map((point) => [signal, point])))(
    "that gets %s after %s makes one row",
    async (signal, point) => {
      const { as, url, cents } = await newDatabase();
      const name = randomUUID();
      const connection = { host: "127.0.0.1", port: Number(new URL(inject("redisUrls").redis).port) };
      const program = `
        import { Worker } from "bullmq";
        import pg from "pg";
        import { createGuard } from "writegate/guard";
        let [point] = process.argv.slice(1);
        const guard = await createGuard({ store: ${JSON.stringify(scratch("writes.db"))} });
        const pool = new pg.Pool({ connectionString: "${as("worker")}" }).on("connect", (client) => {
          const query = client.query.bind(client);
          client.query = async (text, values) => {
            const result = await query(text, values);
            if (point && text.startsWith(point)) [point] = [undefined, console.log("stopping"), process.kill(process.pid, "${signal}")];
            return result;
          };
        });
        const insertCredit = ${insertCredit};
        ${codeWith("const credit =")}
        const options = { connection: ${JSON.stringify(connection)}, lockDuration: 2000, stalledInterval: 500, maxStalledCount: 9 };
        new Worker("${name}", (job) => credit(job.data, job.id).finally(() => console.log("ended")), options).on("error", () => undefined);`;
      const startWorker = (...args) => {
        const child = spawn(process.execPath, ["--input-type=module", "-e", program, ...args], {
          cwd: ROOT,
          stdio: ["ignore", "pipe", "inherit"],
        });
        onTestFinished(() => void child.kill("SIGKILL"));
        return child;
      };
      const queue = new Queue(name, { connection });
      onTestFinished(() => queue.close());
      const { id } = await queue.add("credit", TEN, { attempts: 9 });
      const first = startWorker(point);
      await once(first.stdout, "data");
      const second = startWorker();
      let hasEnded = false;
      const ended = once(second.stdout, "data").then(() => {
        hasEnded = true;
      });
      // The second worker has the job, and has either finished it or waits for the first.
      await expect
        .poll(async () => hasEnded || (await sql(url, WAITING)).length > 0, {
          timeout: 50_000,
          interval: 200,
        })
        .toBe(true);
      if (signal === "SIGSTOP") await Promise.all([once(first.stdout, "data"), first.kill("SIGCONT")]);
      await ended;
      await expect.poll(() => queue.getJobState(id)).toBe("completed");
      expect(await cents()).toEqual([10]);
    },
  );
});
