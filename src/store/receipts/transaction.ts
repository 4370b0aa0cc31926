import type { Change, Entry } from "../../engine/entry.ts";
import type { Ms } from "../../engine/policy.ts";
import type { Queryable, Transaction } from "../../engine/transaction.ts";
import { asBuffer } from "../../util/bytes.ts";
import { sweepOf } from "./schema.ts";

const NOT_OPEN = "25P01";
const NO_TRANSACTION = "transaction: give one connection on which BEGIN has been run, and not a pool";
/** The share of calls that also delete expired rows. */
const SWEEP_CHANCE = 0.01;

/** A row that only holds a lock has no record, and has expired. */
const LOCK = `INSERT INTO writegate_receipts AS held (id, expires_at)
  SELECT id, '-infinity' FROM json_array_elements_text($1::text::json) AS id ORDER BY 1
  ON CONFLICT (id) DO UPDATE SET expires_at = held.expires_at`;
/** All values go as text, so that neither the driver nor its type parsers matter. */
const READ = `SELECT id, record, encode(body, 'hex') AS body, (date_part('epoch', expires_at) * 1000)::text AS expiry
  FROM writegate_receipts WHERE id = ANY (ARRAY(SELECT json_array_elements_text($1::text::json))) AND record IS NOT NULL`;
const PUT = `INSERT INTO writegate_receipts (id, expires_at, record, body)
  SELECT id, to_timestamp(expiry / 1000), record, decode(body, 'hex')
  FROM json_to_recordset($1::text::json) AS given (id text, expiry float8, record text, body text)
  ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at, record = excluded.record, body = excluded.body`;
const DOOM =
  "DO $$ BEGIN RAISE 'a function under guard.once failed, so this transaction must be rolled back'; END $$";

interface Row {
  readonly id: string;
  readonly record: string;
  readonly body: string | null;
  readonly expiry: string;
}

/** Keeps the entries of `once` in the table of receipts, through the caller's own connection. */
export class PostgresTransaction implements Transaction {
  readonly now: () => Ms;
  private readonly client: Queryable;

  constructor(client: Queryable, now: () => Ms) {
    this.client = client;
    this.now = now;
  }

  async lock(keys: readonly string[]): Promise<void> {
    const { client } = this;
    try {
      // Any insert takes this lock. Asked for by name, it fails outside a transaction.
      await client.query("LOCK TABLE writegate_receipts IN ROW EXCLUSIVE MODE", []);
    } catch (error) {
      throw (error as { code?: string }).code === NOT_OPEN ? new TypeError(NO_TRANSACTION) : error;
    }
    await client.query(LOCK, [JSON.stringify(keys)]);
    if (Math.random() < SWEEP_CHANCE)
      await client.query(sweepOf("writegate_receipts", "FOR UPDATE SKIP LOCKED"), []);
  }

  async read(keys: readonly string[]): Promise<(Entry | undefined)[]> {
    const rows = (await this.client.query(READ, [JSON.stringify(keys)])).rows as Row[];
    return keys.map((key) => {
      const row = rows.find(({ id, expiry }) => id === key && Number(expiry) > this.now());
      const body = row?.body ? Buffer.from(row.body, "hex") : undefined;
      return row && { revision: "locked", value: row.record, body, expiresAt: Number(row.expiry) };
    });
  }

  async put(changes: readonly Change[]): Promise<void> {
    const rows = changes.map(({ key, next }) => ({
      id: key,
      expiry: next?.expiresAt ?? 0,
      record: next?.value,
      body: next?.body && asBuffer(next.body).toString("hex"),
    }));
    await this.client.query(PUT, [JSON.stringify(rows)]);
  }

  async doom(): Promise<void> {
    // The error is the purpose. On a connection that is broken, the transaction is gone too.
    await Promise.resolve(this.client.query(DOOM, [])).catch(() => undefined);
  }
}
