import { randomUUID } from "node:crypto";
import pg from "pg";
import type { ReceiptsAddress } from "../../config/receipts.ts";
import type { Ms } from "../../engine/policy.ts";
import type { Receipt } from "../../engine/receipts.ts";
import { newReceipt, type ReceiptTable } from "../../engine/receipts.ts";
import { StoreError } from "../../engine/store-error.ts";
import { within } from "../batcher.ts";
import { Connections } from "../postgres/connections.ts";
import { SYNCHRONOUS_COMMIT } from "../postgres/durability.ts";
import { describe } from "../postgres/errors.ts";
import { encryptionsFor } from "../postgres/tls.ts";
import { keepSweeping } from "../sweep.ts";
import { expirySql, SWEPT_AT_ONCE, sweepOf } from "./schema.ts";

/** How long a void waits for a transaction that holds its receipt. A later one waits again. */
const LOCK_TIMEOUT: Ms = 2000;
const QUERY_TIMEOUT: Ms = 4000;
const MAX_ANSWER_BYTES = 4 * 2 ** 20;

const STILL_HELD = "55P03";
/** Above read committed, an insert fails like this if the row that it waited for is committed. */
const COMMITTED_MEANWHILE = "40001";
const ADVICE: Record<string, string> = {
  "42P01": 'Make the table with: writegate receipts | psql "$DATABASE_URL"',
  "42501": "Give the gateway's role its rights: GRANT SELECT, INSERT, DELETE ON writegate_receipts TO ROLE",
  "25006": "Name the primary server, not a read replica",
};

/** The gateway's view of the receipts in an API's database. */
export class PostgresReceipts implements ReceiptTable {
  private readonly connections: Connections;
  private readonly shown: string;
  private readonly table: string;
  private stopSweeping: (() => void) | undefined;

  static open(address: ReceiptsAddress, warn: (message: string) => void): PostgresReceipts {
    const receipts = new PostgresReceipts(address);
    receipts.stopSweeping = keepSweeping(() => receipts.sweep());
    receipts.tryOut().catch((error: Error) => warn(error.message));
    return receipts;
  }

  constructor(address: ReceiptsAddress) {
    const { schema } = address;
    this.connections = new Connections(address, encryptionsFor(address, {}));
    this.shown = address.shown;
    this.table = `${schema === undefined ? "" : `${pg.escapeIdentifier(schema)}.`}writegate_receipts`;
  }

  async void(id: string): Promise<Receipt | "voided" | undefined> {
    const voiding = `INSERT INTO ${this.table} (id, expires_at)
      SELECT $1, ${expirySql("$1::text")} FROM ${SYNCHRONOUS_COMMIT} AS durable, set_config('lock_timeout', '${LOCK_TIMEOUT}', true) AS brief
      ON CONFLICT DO NOTHING`;
    await this.query(voiding, [id], [STILL_HELD, COMMITTED_MEANWHILE]);
    return this.read(id);
  }

  async find(id: string): Promise<Receipt | undefined> {
    const found = await this.read(id);
    return found === "voided" ? undefined : found;
  }

  async missingOf(ids: readonly string[]): Promise<string[]> {
    const text = `SELECT id FROM unnest($1::text[]) AS wanted (id)
      WHERE (SELECT status FROM ${this.table} AS kept WHERE kept.id = wanted.id) IS NULL`;
    return (await this.query<{ id: string }>(text, [ids])).map(({ id }) => id);
  }

  /** Deletes some expired rows, and says whether there may be more. */
  async sweep(): Promise<boolean> {
    return (await this.query(sweepOf(this.table), [], [COMMITTED_MEANWHILE])).length === SWEPT_AT_ONCE;
  }

  /** Throws unless all that the gateway does here works. */
  async tryOut(): Promise<void> {
    const id = newReceipt(Date.now(), randomUUID());
    if ((await this.void(id)) !== "voided") throw new StoreError(`${this.shown} did not keep a test row`);
    await this.query(`DELETE FROM ${this.table} WHERE id = $1`, [id]);
  }

  close(): Promise<void> {
    this.stopSweeping?.();
    return this.connections.close();
  }

  /** Only a row is proof. The void of an expired receipt is none, because the receipt itself may have been deleted. */
  private async read(id: string): Promise<Receipt | "voided" | undefined> {
    const text = `SELECT status, coalesce(is_cut, false) AS "isCut", CASE WHEN NOT is_cut THEN answer::text END AS answer
      FROM ${this.table}, LATERAL (SELECT octet_length(answer::text) > ${MAX_ANSWER_BYTES} AS is_cut) AS size
      WHERE id = $1 AND (status IS NOT NULL OR expires_at > now())`;
    const [row] = await this.query<Receipt | { status: null }>(text, [id]);
    return row?.status === null ? "voided" : row;
  }

  private async query<Row>(
    text: string,
    values: unknown[],
    harmless: readonly string[] = [],
  ): Promise<Row[]> {
    try {
      return await within(QUERY_TIMEOUT, this.connections.query<Row>(text, values, QUERY_TIMEOUT));
    } catch (error) {
      const { code = "" } = error as NodeJS.ErrnoException;
      if (harmless.includes(code)) return [];
      const message = [describe(error as Error), ADVICE[code] ?? []].flat().join(". ");
      throw new StoreError(`cannot use the receipts in ${this.shown}: ${message}`);
    }
  }
}
