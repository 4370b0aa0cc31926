import { randomUUID } from "node:crypto";
import pg from "pg";
import { describe, expect, onTestFinished, test } from "vitest";
import { RECEIPTS_SQL } from "../../src/store/receipts/schema.ts";
import { hasPostgres } from "../support/has-postgres.ts";
import { newName } from "../support/postgres.ts";
import { sql } from "../support/postgres-farm.ts";
import { AsyncFunction, codeWith, insertCredit, newDatabase, newFarm, poolAt } from "./shop.ts";

const INSERT = "INSERT INTO credits (cents) VALUES (1)";
const newReceipt = (write = randomUUID()) => `${Date.now()}.${randomUUID()}.${write}`;

async function connect(url) {
  const client = new pg.Client(url).on("error", () => undefined);
  await client.connect();
  onTestFinished(() => client.end());
  return client;
}

async function commit(client, receipt, cents) {
  try {
    await client.query("BEGIN");
    await insertCredit(client, { cents });
    await client.query("SELECT writegate_receipt($1)", [receipt]);
  } finally {
    await client.query("COMMIT");
  }
}

describe.runIf(hasPostgres)("writegate_receipt", () => {
  test("lets one of a write's overlapping attempts commit, with no void at all", async () => {
    const { as, cents } = await newDatabase();
    const pool = poolAt(as("api"));
    const attempt = async (write, n) => {
      const client = await pool.connect();
      return commit(client, newReceipt(write), n)
        .catch(({ code }) => code)
        .finally(() => client.release());
    };
    const writes = Array.from({ length: 50 }, (_, n) => [randomUUID(), n]);
    const codes = await Promise.all(writes.flatMap(([write, n]) => [1, 2, 3].map(() => attempt(write, n))));
    expect((await cents()).sort((a, b) => a - b)).toEqual(writes.map(([, n]) => n));
    expect(codes.filter((code) => code === "23505")).toHaveLength(100);
  });

  test.each([
    ["under autocommit", true, "RECEIPT"],
    ["in a transaction of its own", true, `${INSERT}; COMMIT; BEGIN; RECEIPT`],
    ["after reads alone", true, "SELECT FROM credits; RECEIPT"],
    ["after the effect", false, `${INSERT}; RECEIPT`],
    ["before the effect", false, `RECEIPT; ${INSERT}`],
    ["before an effect that is rolled back", true, `RECEIPT; SAVEPOINT s; ${INSERT}; ROLLBACK TO s`],
    ["after an effect in a savepoint", false, `SAVEPOINT s; ${INSERT}; RELEASE s; RECEIPT`],
  ])("%s, a receipt is alone: %s", async (_name, alone, statements) => {
    const { as, url } = await newDatabase();
    const script = statements.replace("RECEIPT", `SELECT writegate_receipt('${newReceipt()}')`);
    await sql(as("api"), script.includes(";") ? `BEGIN; ${script}; COMMIT` : script);
    expect(await sql(url, 'SELECT alone, write_key IS NULL AS "hasNoKey" FROM writegate_receipts')).toEqual([
      { alone, hasNoKey: alone },
    ]);
  });

  test("the guide's line for a path that writes nothing is not alone", async () => {
    const { as, url } = await newDatabase();
    const line = new AsyncFunction("client", "request", "existingOrder", codeWith("existingOrder"));
    await line(poolAt(as("api")), { get: () => newReceipt() }, { id: 1 });
    expect(await sql(url, "SELECT alone FROM writegate_receipts")).toEqual([{ alone: false }]);
  });

  test("takes an answer and headers of any type, keeps text as it is, and stores no cookie", async () => {
    const { as, url } = await newDatabase();
    const client = await connect(as("api"));
    const types = ["", "::text", "::varchar", "::jsonb"];
    for (const [answer, headers] of types.flatMap((one) => types.map((other) => [one, other])))
      await client.query(`SELECT writegate_receipt($1, $2${answer}, 303, $3${headers})`, [
        newReceipt(),
        '{"id": 1}',
        { Location: "/a", "set-COOKIE": "sid=s3cret" },
      ]);
    const rows = await sql(
      url,
      "SELECT DISTINCT convert_from(body, 'UTF8') AS body, headers::json::jsonb FROM writegate_receipts",
    );
    expect(rows).toEqual([{ body: '{"id": 1}', headers: { Location: "/a" } }]);
  });

  test.each(['{"a":"\\u0000"}', '"\\ud800"', '{"rate":NaN}', ""])(
    "%j fails no transaction, as answer or headers",
    async (text) => {
      const { as } = await newDatabase();
      const call = (receipt) =>
        sql(as("api"), "SELECT writegate_receipt($1, $2, 201, $2) AS written", [receipt, text]);
      expect([await call(newReceipt()), await call(null)]).toEqual([
        [{ written: true }],
        [{ written: false }],
      ]);
    },
  );

  test("refuses the status of a failure", async () => {
    const { as } = await newDatabase();
    await expect(sql(as("api"), "SELECT writegate_receipt($1, NULL, 307)", [newReceipt()])).rejects.toThrow(
      "for a success",
    );
  });

  test("makes its commit outlast a crash under synchronous_commit = off", async () => {
    const server = await newFarm().server(() => ({ synchronous_commit: "off", wal_writer_delay: "10s" }));
    const { as, cents } = await newDatabase(server.url);
    const client = await connect(as("api"));
    for (let n = 0; n < 25; n++) await commit(client, newReceipt(), n);
    await server.kill("SIGQUIT");
    await server.start();
    expect(await cents()).toHaveLength(25);
  });

  test("gives a role with default privileges nothing, and running it again takes no granted right", async () => {
    const { url, as, role } = await newDatabase();
    const schema = newName();
    const run = (text, as = url) => sql(as, `SET search_path = ${schema}; ${text}`);
    await run(`CREATE SCHEMA ${schema}; GRANT USAGE ON SCHEMA ${schema} TO PUBLIC;
      ALTER DEFAULT PRIVILEGES IN SCHEMA ${schema} GRANT ALL ON TABLES TO ${role("worker")}, ${role("api")};
      ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC`);
    await connect(as("worker"));
    await run(`${RECEIPTS_SQL}; GRANT INSERT ON writegate_receipts TO ${role("api")}; ${RECEIPTS_SQL}`);
    const receipt = `SELECT writegate_receipt('${newReceipt()}')`;
    for (const text of ["SELECT FROM writegate_receipts", "DELETE FROM writegate_receipts", receipt])
      await expect(run(text, as("worker"))).rejects.toThrow("permission denied");
    await run(receipt, as("api"));
    await expect(run("SELECT FROM writegate_receipts", as("api"))).rejects.toThrow("permission denied");
  });
});
