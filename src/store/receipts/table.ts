import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import type { ReceiptsAddress } from "../../config/receipts.ts";
import type { Ms } from "../../engine/policy.ts";
import type { Mistake, Receipt, ReceiptTable, TableRow } from "../../engine/receipts/table.ts";
import { receiptPrefix } from "../../engine/receipts/table.ts";
import { StoreError } from "../../engine/store-error.ts";
import { within } from "../batcher.ts";
import { Connections, LOCK_NOT_AVAILABLE } from "../postgres/connections.ts";
import { describe } from "../postgres/errors.ts";
import { encryptionsFor } from "../postgres/tls.ts";
import { keepSweeping } from "../sweep.ts";
import { SYNCHRONOUS_COMMIT } from "../synchronous-commit.ts";
import { expirySql, SWEPT_AT_ONCE, sweepOf, writeKeySql } from "./schema.ts";

/**
 * How long the insert of a void waits for a lock. It is short, so that the API's long transactions cannot tie up all of
 * the gateway's connections.
 */
const LOCK_TIMEOUT: Ms = 10;
const VOID_PAUSES: readonly Ms[] = [0, 50, 150, 300, 500, 1000];
const QUERY_TIMEOUT: Ms = 4000;
const MAX_ANSWER_BYTES = 4 * 2 ** 20;
const MAX_HEADER_BYTES = 64 * 2 ** 10;

/**
 * The SQLSTATE of a serialization failure. At isolation levels above read committed, an insert fails with it if the
 * conflicting row that it waited for is committed.
 */
const COMMITTED_MEANWHILE = "40001";
const RUN_THE_SQL = 'writegate receipts | psql "$DATABASE_URL"';
const ADVICE: Record<string, string> = {
  "42P01": `Make the table with: ${RUN_THE_SQL}`,
  "42501": "Give the gateway's role its rights: GRANT SELECT, INSERT, DELETE ON writegate_receipts TO ROLE",
  "25006": "Name the primary server, not a read replica",
};

interface ReceiptRow extends Omit<Receipt, "status"> {
  /** The receipt's HTTP status, or null if the row is a void. */
  readonly status: number | null;
  readonly alone: boolean | null;
}

/** The gateway's view of the receipts in an API's database. */
export class PostgresReceipts implements ReceiptTable {
  private readonly connections: Connections;
  private readonly shown: string;
  private readonly table: string;
  private isUpgraded = false;
  private stopSweeping: (() => void) | undefined;

  static open(address: ReceiptsAddress, warn: (message: string) => void): PostgresReceipts {
    const receipts = new PostgresReceipts(address);
    receipts.stopSweeping = keepSweeping(() => receipts.sweep());
    receipts
      .tryOut()
      .catch((error: Error) => error.message)
      .then((warning) => warning && warn(warning));
    return receipts;
  }

  constructor(address: ReceiptsAddress) {
    const { schema } = address;
    this.connections = new Connections(address, encryptionsFor(address, {}));
    this.shown = address.shown;
    this.table = `${schema === undefined ? "" : `${pg.escapeIdentifier(schema)}.`}writegate_receipts`;
  }

  async void(id: string): Promise<TableRow> {
    // A void gets the same expiry time as the attempt's receipt would have.
    const voiding = `INSERT INTO ${this.table} (id, expires_at)
      SELECT $1, ${expirySql("$1::text")} FROM ${SYNCHRONOUS_COMMIT} AS durable, set_config('lock_timeout', '${LOCK_TIMEOUT}', true) AS brief
      ON CONFLICT DO NOTHING`;
    // The insert times out if the API has inserted this attempt's receipt in a transaction that is still open. It is
    // then tried again after a pause.
    for (const pause of VOID_PAUSES) {
      await sleep(pause);
      if (await this.query(voiding, [id], [LOCK_NOT_AVAILABLE, COMMITTED_MEANWHILE])) return this.find(id);
    }
    return "held";
  }

  /** Looks up an attempt's receipt or void. */
  async find(id: string): Promise<TableRow> {
    // An expired void is ignored, because it does not prove that the attempt failed. The attempt may have committed a
    // receipt that expired and was deleted before the void was inserted.
    const text = `SELECT status, alone, coalesce(octet_length(bytes) > ${MAX_ANSWER_BYTES}, false) AS "isTooLarge",
        CASE WHEN octet_length(bytes) <= ${MAX_ANSWER_BYTES} THEN bytes END AS answer,
        CASE WHEN octet_length(headers) <= ${MAX_HEADER_BYTES} THEN headers END AS headers
      FROM ${await this.rows()} AS kept, LATERAL (SELECT coalesce(body, convert_to(answer::text, 'UTF8')) AS bytes) AS whole
      WHERE (id = $1 OR write_key = ${writeKeySql("$1")}) AND (status IS NOT NULL OR expires_at > now())
      ORDER BY write_key NULLS LAST LIMIT 1`;
    const [row] = (await this.query<ReceiptRow>(text, [id])) ?? [];
    if (row === undefined) return "missing";
    if (row.status === null) return "voided";
    return row.alone ? "alone" : { ...row, status: row.status };
  }

  /**
   * Takes the receipt ids of attempts that the API reported as successful. Returns the `Mistake` for each one whose
   * receipt is missing or was committed without its effect.
   */
  async mistakesAmong(ids: readonly string[]): Promise<Map<string, Mistake>> {
    if (ids.length === 0) return new Map();
    const rows = await this.rows();
    // An attempt's receipt counts as missing only if no other attempt of the same write has a receipt either.
    const text = `SELECT id, own.alone FROM unnest($1::text[]) AS wanted (id)
      LEFT JOIN LATERAL (SELECT status, alone FROM ${rows} AS kept WHERE kept.id = wanted.id LIMIT 1) AS own ON true
      WHERE own.alone OR (own.status IS NULL
        AND (SELECT true FROM ${rows} AS kept WHERE write_key = ${writeKeySql("wanted.id")}) IS NULL)`;
    const found = (await this.query<{ id: string; alone: boolean | null }>(text, [ids])) ?? [];
    return new Map(found.map(({ id, alone }) => [id, alone ? "alone" : "missing"]));
  }

  /** Deletes some expired rows, and says whether there may be more. */
  async sweep(): Promise<boolean> {
    return (await this.query(sweepOf(this.table), [], [COMMITTED_MEANWHILE]))?.length === SWEPT_AT_ONCE;
  }

  /** Tests the table with a void, and throws if that fails. Returns a warning if the table needs to be upgraded. */
  async tryOut(): Promise<string | undefined> {
    const id = receiptPrefix(Date.now(), randomUUID());
    if ((await this.void(id)) !== "voided") throw new StoreError(`${this.shown} did not keep a test row`);
    await this.query(`DELETE FROM ${this.table} WHERE id = $1`, [id]);
    if (this.isUpgraded) return undefined;
    return `the table of receipts in ${this.shown} is that of writegate 0.3, which cannot stop a second attempt of a write. Upgrade it with: ${RUN_THE_SQL}`;
  }

  close(): Promise<void> {
    this.stopSweeping?.();
    return this.connections.close();
  }

  /**
   * Returns SQL for the table's rows. A table made by writegate 0.3 lacks some columns, so constants stand in for them.
   * Such a table is checked again at each call, because it may be upgraded at any time.
   */
  private async rows(): Promise<string> {
    const column = "SELECT FROM pg_attribute WHERE attrelid = $1::regclass AND attname = 'write_key'";
    this.isUpgraded ||= (await this.query(column, [this.table]))?.length === 1;
    if (this.isUpgraded) return this.table;
    return `(SELECT id, expires_at, status, answer, body, NULL AS write_key, NULL AS headers, false AS alone FROM ${this.table})`;
  }

  /**
   * Runs a statement. Returns undefined if it fails with one of the `expected` codes, and throws on any other error.
   */
  private async query<Found>(
    text: string,
    values: unknown[],
    expected: readonly string[] = [],
  ): Promise<Found[] | undefined> {
    try {
      return await within(QUERY_TIMEOUT, this.connections.query<Found>(text, values, QUERY_TIMEOUT));
    } catch (error) {
      const { code = "" } = error as NodeJS.ErrnoException;
      if (expected.includes(code)) return undefined;
      const message = [describe(error as Error), ADVICE[code] ?? []].flat().join(". ");
      throw new StoreError(`cannot use the receipts in ${this.shown}: ${message}`);
    }
  }
}
