import { CompiledQuery, Kysely, PostgresDialect } from "kysely";
import Database from "libsql";
import { describe, expect, onTestFinished, test } from "vitest";
import { startGuard } from "../library/start.ts";
import { json } from "../support/api.ts";
import { hasPostgres } from "../support/has-postgres.ts";
import {
  AsyncFunction,
  codeWith,
  evaluate,
  fails,
  newDatabase,
  poolAt,
  prove,
  seen,
  startShopAndGateway,
} from "./shop.ts";
import { driver, hasDrivers } from "./tools.ts";

const TEN = { cents: 10 };

function prismaAt(connectionString) {
  const { PrismaClient } = driver("@prisma/client");
  const { PrismaPg } = driver("@prisma/adapter-pg");
  const transactionOptions = { maxWait: 30_000, timeout: 30_000 };
  const prisma = new PrismaClient({ adapter: new PrismaPg({ connectionString }), transactionOptions });
  onTestFinished(() => prisma.$disconnect());
  return prisma;
}

/** Each opens a driver, and returns a function that saves a credit with the manual's line, and calls `beforeCommit`. */
const HANDLERS = {
  "postgres.js"(url) {
    const pool = driver("postgres").default(url);
    onTestFinished(() => pool.end());
    const line = new AsyncFunction("sql", "receipt", "refund", codeWith("await sql`"));
    return (receipt, cents, beforeCommit) =>
      pool.begin(async (sql) => {
        const [refund] = await sql`INSERT INTO credits (cents) VALUES (${cents}) RETURNING id`;
        await line(sql, receipt, refund);
        await beforeCommit();
      });
  },
  Prisma(url) {
    const prisma = prismaAt(url);
    const line = new AsyncFunction("tx", "receipt", "refund", codeWith("tx.$queryRaw`"));
    return (receipt, cents, beforeCommit) =>
      prisma.$transaction(async (tx) => {
        await line(tx, receipt, await tx.credit.create({ data: { cents }, select: { id: true } }));
        await beforeCommit();
      });
  },
};

/** Each opens a driver, and returns the names that the manual's code for it uses. */
const SCOPES = {
  Prisma: (url) => ({ prisma: prismaAt(url) }),
  Drizzle(url) {
    const { integer, pgTable } = driver("drizzle-orm/pg-core");
    const db = driver("drizzle-orm/node-postgres").drizzle(url);
    db.$client.on("error", () => undefined);
    onTestFinished(() => db.$client.end());
    const credits = pgTable("credits", { id: integer().generatedAlwaysAsIdentity(), cents: integer() });
    return { db, credits, sql: driver("drizzle-orm").sql };
  },
  Kysely: (url) => ({
    db: new Kysely({ dialect: new PostgresDialect({ pool: poolAt(url) }) }),
    CompiledQuery,
  }),
  Knex(connection) {
    const knex = driver("knex")({ client: "pg", connection });
    onTestFinished(() => knex.destroy());
    return { knex };
  },
};

describe.runIf(hasPostgres && hasDrivers)("the manual's code", () => {
  test.each(Object.keys(HANDLERS))(
    "for a receipt runs under %s, with and without the gateway",
    async (name) => {
      const { api, gate, as, send, cents } = await startShopAndGateway();
      const save = HANDLERS[name](as("api"));
      await save(undefined, 0, () => undefined);
      await prove(gate);
      for (const beforeCommit of [fails, () => undefined])
        api.next(async ({ request, response }) => {
          await save(request.headers["write-receipt"], 10, beforeCommit).catch(() => undefined);
          json(response, 500, {});
        });
      const [voided, found] = [await send(), await send()];
      expect([seen(voided), seen(found), found.text, await cents()]).toEqual([
        [500, "not-applied"],
        [201, "applied"],
        '{"id":4}',
        [0, 1, 10],
      ]);
    },
  );

  describe.each(Object.keys(SCOPES))("for transaction under %s", (name) => {
    /** `around` stands between the manual's code and `guard.once`. */
    async function start(around = (once, options, work) => once(options, work)) {
      const { as, cents } = await newDatabase();
      const { once } = await startGuard();
      const guard = { once: (options, work) => around(once, options, work) };
      return { cents, credit: await evaluate(`creditWith${name}`, { guard, ...SCOPES[name](as("worker")) }) };
    }

    test("makes one row of equal calls in several transactions", async () => {
      const { credit, cents } = await start();
      const values = await Promise.all([credit(TEN, "K1"), credit(TEN, "K1"), credit(TEN, "K1")]);
      expect([values, await cents()]).toEqual([Array(3).fill({ id: 1 }), [10]]);
    });

    test("makes one row of equal calls in one transaction, and rolls a failed neighbour back", async () => {
      const { credit, cents } = await start(async (once, options, work) => {
        const call = (more, run) =>
          once({ ...options, transaction: { ...options.transaction }, ...more }, run);
        const failing = () => call({ requestId: "K2" }, () => work().then(fails)).catch(() => undefined);
        return (await Promise.all([call({}, work), failing(), call({}, work), call({}, work)]))[3];
      });
      expect([await credit(TEN, "K1"), await cents()]).toEqual([{ id: 1 }, [10]]);
    });
  });
});

describe.runIf(hasDrivers)("a transaction of another database is a TypeError that says so", () => {
  const sqlite = new Database(":memory:");
  test.each([
    ["MySQL, with callbacks", () => driver("mysql2").createPool({ host: "127.0.0.1" })],
    ["MySQL, with promises", () => driver("mysql2/promise").createPool({ host: "127.0.0.1" })],
    ["SQLite", () => ({ query: async (text, values) => ({ rows: sqlite.prepare(text).all(values) }) })],
  ])("%s", async (_name, open) => {
    const guard = await startGuard();
    const error = await guard
      .once({ operation: "credit", transaction: open() }, fails)
      .catch((thrown) => thrown);
    expect([error.name, error.message]).toEqual([
      "TypeError",
      expect.stringContaining("a connection to Postgres"),
    ]);
  });
});
