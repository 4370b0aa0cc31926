import pg from "pg";
import { describe, expect, onTestFinished, test } from "vitest";
import { RECEIPTS_SQL } from "../../src/store/receipts/schema.ts";
import { startGuard } from "../library/start.ts";
import { fails, handlerOn, poolAt, seen } from "../receipts/shop.ts";
import { ADMIN } from "../support/admin.ts";
import { startApi } from "../support/api.ts";
import { startGateway } from "../support/gateway.ts";
import { hasPostgres } from "../support/has-postgres.ts";
import { newName } from "../support/postgres.ts";
import { sql } from "../support/postgres-farm.ts";
import { writegate } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";
import { FUNCTIONS, RECEIPT_WRITES, receiptSettings, SETTINGS, send } from "./cases.ts";
import { pinned, restoredPostgres } from "./suite.ts";

const UPGRADE_ADVICE = "Upgrade it with: writegate receipts | psql";

/** Receipts last a week, so those of the pinned table are made as young as they were when it was written. */
async function restoredTable() {
  const url = await restoredPostgres("6b7177b/receipts.sql")();
  await sql(url, "UPDATE writegate_receipts SET expires_at = now() + interval '7 days' WHERE id ~ '^[0-9]'");
  return url;
}

describe.runIf(hasPostgres).each([true, false])(
  "the table of receipts of 6b7177b, upgraded: %s,",
  (isUpgraded) => {
    async function start() {
      const url = await restoredTable();
      if (isUpgraded) await sql(url, RECEIPTS_SQL);
      const pool = poolAt(url);
      const api = await startApi({ usually: handlerOn(pool) });
      const store = scratch("writegate.db", pinned("6b7177b/receipts.db"));
      const settings = { ...receiptSettings(url), ...ADMIN, upstream: api.url, store };
      const cents = async () =>
        (await sql(url, "SELECT cents FROM credits ORDER BY id")).map((row) => row.cents);
      return { url, pool, api, settings, cents, gate: await startGateway(settings) };
    }

    test("answers each committed write from its receipt, and lets the voided one be made", async () => {
      const { gate, api, cents } = await start();
      const bodies = [];
      for (const write of Object.values(RECEIPT_WRITES)) bodies.push((await send(gate, write)).body);
      expect(bodies).toEqual([
        { id: 1, replayed: true },
        { id: 2, replayed: true },
        { id: 5 },
        { id: 4, replayed: true },
      ]);
      expect([api.writes.length, await cents()]).toEqual([1, [1, 2, 4, 3]]);
    });

    test("still stops the voided attempt, and takes a call with a jsonb answer", async () => {
      const { url } = await start();
      const [{ id }] = await sql(
        url,
        "SELECT id FROM writegate_receipts WHERE status IS NULL AND id ~ '^[0-9]'",
      );
      const call = (receipt) => sql(url, "SELECT writegate_receipt($1, $2::jsonb, 201)", [receipt, "{}"]);
      await expect(call(id)).rejects.toThrow("duplicate key");
      expect(await call(`${Date.now()}.from-an-old-gateway`)).toHaveLength(1);
    });

    test("replays each call of once", async () => {
      const url = await restoredTable();
      if (isUpgraded) await sql(url, RECEIPTS_SQL);
      const guard = await startGuard({ defaults: SETTINGS.defaults });
      const transaction = await poolAt(url).connect();
      onTestFinished(() => transaction.release(true));
      await transaction.query("BEGIN");
      for (const [options, value] of Object.values(FUNCTIONS).filter(([, each]) => !(each instanceof Error)))
        expect(await guard.once({ ...options, transaction }, fails)).toEqual({ value, replayed: true });
    });

    test("settles new writes, and check and the log say if it needs its upgrade", async () => {
      const { gate, api, pool, settings, cents } = await start();
      const post = (n) => gate.post("/credits", { cents: n }, { id: `K${n}` });
      await post(7);
      api.next(handlerOn(pool, { holding: fails }), handlerOn(pool, { late: fails }));
      expect([seen(await post(8)), seen(await post(8)), await cents()]).toEqual([
        [500, "not-applied"],
        [201, "applied"],
        [1, 2, 4, 7, 8],
      ]);
      const { code, stdout } = await writegate([
        "check",
        "--config",
        scratch("settings.json", JSON.stringify(settings)),
      ]);
      expect([code, stdout.includes(UPGRADE_ADVICE), gate.outputs.log.text.includes(UPGRADE_ADVICE)]).toEqual(
        [0, !isUpgraded, !isUpgraded],
      );
    });
  },
);

describe.runIf(hasPostgres)("the upgrade of that table", () => {
  test("is noticed by a running gateway, and by an API with a prepared statement", async () => {
    const url = await restoredTable();
    const [api, pool] = [await startApi(), poolAt(url, undefined, 1)];
    const gate = await startGateway({
      ...receiptSettings(url),
      upstream: api.url,
      store: scratch("writegate.db"),
    });
    const text = "SELECT 1 FROM pg_current_xact_id(), writegate_receipt($1, $2, 201)";
    const commit = async ({ request, response }) => {
      await pool.query({ name: "receipt", text, values: [request.headers["write-receipt"], '{"id":1}'] });
      response.writeHead(500).end();
    };
    api.next(commit, commit);
    const before = await gate.post("/credits", { cents: 1 }, { id: "K1" });
    await sql(url, RECEIPTS_SQL);
    const after = await gate.post("/credits", { cents: 2 }, { id: "K2" });
    expect([before.body, after.body]).toEqual([{ id: 1 }, { id: 1 }]);
  });

  test("shuts out a role that default privileges let in, and keeps the rights of the API", async () => {
    const url = await restoredTable();
    const [anon, api, gateway] = [newName(), newName(), newName()];
    await sql(
      url,
      `CREATE ROLE ${anon}; CREATE ROLE ${api} LOGIN; CREATE ROLE ${gateway} LOGIN;
      ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON TABLES TO ${anon}, ${api};
      GRANT ALL ON writegate_receipts TO ${anon}, ${api}; GRANT SELECT, INSERT, DELETE ON writegate_receipts TO ${gateway}`,
    );
    const running = new pg.Client(url.replace("//postgres@", `//${api}@`));
    await running.connect();
    onTestFinished(() => running.end());
    await sql(url, RECEIPTS_SQL);
    const mayInsert =
      "SELECT has_table_privilege(name, 'writegate_receipts', 'SELECT, INSERT') AS may FROM unnest($1::text[]) AS name";
    expect((await sql(url, mayInsert, [[anon, api, gateway]])).map(({ may }) => may)).toEqual([
      false,
      true,
      true,
    ]);
  });
});
