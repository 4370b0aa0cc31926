import { setTimeout as sleep } from "node:timers/promises";
import type { Change, Entry } from "../../engine/entry.ts";
import type { Ms } from "../../engine/policy.ts";
import type { CallKeys, Queryable, Transaction } from "../../engine/transaction.ts";
import { asBuffer } from "../../util/bytes.ts";
import { within } from "../batcher.ts";
import { ENDED, isAborted, misuseIn, NOT_POSTGRES } from "./misuse.ts";
import { sweepOf } from "./schema.ts";
import { TransactionTurn } from "./turns.ts";

/** The probability that a call also deletes some expired rows. */
const SWEEP_CHANCE = 0.01;
/**
 * How long to pause before each new try, when Postgres rejects a statement because the transaction is aborted. That
 * happens if a statement of another call in the same transaction has just failed. It lasts only until that call has
 * rolled back to its savepoint.
 */
const ABORTED_PAUSES: readonly Ms[] = [5, 20, 100];
const OTHERS_TIMEOUT: Ms = 30_000;
/**
 * Savepoints cycle through this many names. A call may still be running after its transaction has ended and the
 * connection has begun another. If all savepoints had one name, that late call could roll back a savepoint of the new
 * transaction.
 */
const SAVEPOINT_NAMES = 100;
let savepoints = 0;

// These statements run on the caller's connection, which may be any driver, or the caller's wrapper around an ORM. So:
// - All values are sent and returned as text, so that it does not matter how the driver converts types.
// - Each parameter appears once and in order, so that a wrapper can replace $1, $2 and so on with question marks.
// - The statements cannot be prepared, so Postgres plans them at every call, which takes longer than running them.
//   To keep planning cheap, the statements of a new call select from no table and have no WITH clause.

/**
 * SQL for the id of the open transaction. The caller's client object cannot serve as that id: several objects may wrap
 * one transaction, and one object may be used for several transactions in turn.
 */
const TRANSACTION = "pg_current_xact_id()::text";

const COLUMNS =
  "id, record, encode(body, 'hex') AS body, (date_part('epoch', expires_at) * 1000)::text AS expiry";

/**
 * The start of SQL that locks a call's four keys (see `CallKeys`). A key without a row cannot be locked, so it gets a
 * placeholder, which has no record and counts as absent. A sweep deletes the placeholder after a day. If it did so
 * sooner, the call's retries could have to wait for the sweeping transaction, which may be a long one.
 */
const INSERT_PLACEHOLDERS = `INSERT INTO writegate_receipts AS held (id, expires_at)
  VALUES ($1, now()), ($2, now()), ($3, now()), ($4, now())`;
/** SQL that locks only the keys that have no row yet, and returns one row for each of those. */
const LOCK_NEW = `${INSERT_PLACEHOLDERS} ON CONFLICT DO NOTHING RETURNING ${TRANSACTION} AS transaction`;
/** SQL that locks all four keys, and returns their rows as they are once the locks are held. */
const LOCK_ALL = `${INSERT_PLACEHOLDERS} ON CONFLICT (id) DO UPDATE SET expires_at = held.expires_at
  RETURNING ${TRANSACTION} AS transaction, ${COLUMNS}`;
const READ = `SELECT ${COLUMNS} FROM writegate_receipts WHERE id = ANY (string_to_array($1::text, ' '))`;
/**
 * SQL that stores the rows in $1. $2 is the id of the transaction in which the call began. If that transaction has
 * ended, nothing is stored, so a late call cannot write into the connection's next transaction.
 */
const PUT = `INSERT INTO writegate_receipts (id, expires_at, record, body)
  SELECT id, to_timestamp(expiry), record, body
  FROM json_to_recordset($1::text::json) AS given (id text, expiry float8, record text, body bytea)
  WHERE ${TRANSACTION} = $2
  ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at, record = excluded.record, body = excluded.body
  RETURNING id`;

interface LockRow {
  readonly transaction: string;
}

interface CallRow {
  readonly id: string;
  readonly record: string | null;
  readonly body: string | null;
  readonly expiry: string;
}

/** Keeps the entries of one call of `once` in the table of receipts, through the caller's own connection. */
export class PostgresTransaction implements Transaction {
  readonly now: () => Ms;
  private readonly client: Queryable;
  /** The keys that were read when the locks were taken, and their rows. `read` does not query these keys again. */
  private known: { keys: readonly string[]; rows: readonly CallRow[] } = { keys: [], rows: [] };
  private turn!: TransactionTurn;

  constructor(client: Queryable, now: () => Ms) {
    // Only MySQL connections have `escapeId`. They are refused before any statement is sent, because a MySQL driver in
    // callback style would emit the statement's failure as an `error` event, and that would end the process.
    if ("escapeId" in client) throw new TypeError(NOT_POSTGRES);
    this.client = client;
    this.now = now;
  }

  async withLock<Value>(keys: CallKeys, call: () => Promise<Value>): Promise<Value> {
    const arrivedAt = performance.now();
    const turn = new TransactionTurn(await this.lock(keys), arrivedAt);
    this.turn = turn;
    return turn.take(async () => {
      await turn.outer?.beforeInnerCall?.();
      if (turn.wasOvertaken && (await this.lock(keys)) !== turn.transaction) throw new TypeError(ENDED);
      if (Math.random() < SWEEP_CHANCE)
        await this.query(sweepOf("writegate_receipts", "FOR UPDATE SKIP LOCKED"));
      return call();
    });
  }

  async read(keys: readonly string[]): Promise<(Entry | undefined)[]> {
    const { known } = this;
    const unread = keys.filter((key) => !known.keys.includes(key));
    const rows =
      unread.length > 0 ? known.rows.concat(await this.query<CallRow>(READ, unread.join(" "))) : known.rows;
    return keys.map((key) => {
      const row = rows.find(({ id, expiry }) => id === key && Number(expiry) > this.now());
      if (!row?.record) return undefined;
      const body = row.body ? Buffer.from(row.body, "hex") : undefined;
      return { revision: "locked", value: row.record, body, expiresAt: Number(row.expiry) };
    });
  }

  /**
   * Stores the changes in one statement. If several changes have the same key, the last one wins. A change that would
   * delete an entry which does not exist is skipped.
   */
  async put(changes: readonly Change[]): Promise<void> {
    const latest = new Map(
      changes.filter(({ expected, next }) => expected ?? next).map(({ key, next }) => [key, next]),
    );
    const rows = Array.from(latest, ([id, next]) => ({
      id,
      expiry: (next?.expiresAt ?? 0) / 1000,
      record: next?.value,
      body: next?.body && `\\x${asBuffer(next.body).toString("hex")}`,
    }));
    const stored = await this.query(PUT, JSON.stringify(rows), this.turn.transaction);
    if (stored.length === 0) throw new TypeError(ENDED);
  }

  async inSavepoint<Value>(
    claim: readonly Change[],
    work: () => Promise<Value>,
    outcomeOf: (value: Value) => readonly Change[] | undefined,
  ): Promise<Value> {
    const { turn } = this;
    const savepoint = `SAVEPOINT writegate_${savepoints++ % SAVEPOINT_NAMES}`;
    await this.query(savepoint);
    // To save a round trip, the claim is normally stored together with its outcome, after the function has ended. Until
    // then, only a call of `once` inside the function could read the claim. If such a call is made, it runs
    // `storeClaim` first.
    let unstored = claim;
    const storeClaim = (): Promise<void> => {
      turn.beforeInnerCall = undefined;
      unstored = [];
      return this.put(claim);
    };
    turn.beforeInnerCall = storeClaim;
    const value = await turn.runFunction(work).catch((error: unknown) => this.rollBack(savepoint, error));
    const outcome = outcomeOf(value);
    if (outcome)
      await this.put([...unstored, ...outcome]).catch((error: unknown) => this.rollBack(savepoint, error));
    else await this.query(`ROLLBACK TO ${savepoint}`);
    await this.release(savepoint);
    return value;
  }

  othersEnded(): Promise<void> {
    // The wait has a time limit to break a deadlock: the function of one of the other calls may be awaiting this call.
    return within(OTHERS_TIMEOUT, this.turn?.othersEnded() ?? Promise.resolve()).catch(() => undefined);
  }

  /**
   * Rolls back to the savepoint, and rethrows. If the transaction has ended it only rethrows, because the connection
   * may be serving another transaction by now.
   */
  private async rollBack(savepoint: string, error: unknown): Promise<never> {
    if ((error as Error | undefined)?.message !== ENDED) {
      await this.query(`ROLLBACK TO ${savepoint}`);
      await this.release(savepoint);
    }
    throw error;
  }

  /**
   * Releases a savepoint, so that savepoints do not pile up. A transaction's first call skips this round trip, because
   * it is usually the only call, and the commit releases its savepoint.
   */
  private async release(savepoint: string): Promise<void> {
    if (!this.turn.isFirst) await this.query(`RELEASE ${savepoint}`);
  }

  /**
   * Locks the keys, and returns the transaction's id. The keys are locked in sorted order, so that two transactions
   * which need the same keys cannot deadlock.
   */
  private async lock(keys: CallKeys): Promise<string> {
    const sorted = keys.toSorted();
    const inserted = await this.whenNotAborted(() => this.query<LockRow>(LOCK_NEW, ...sorted));
    // Most calls are new, and none of their keys has a row. They need only LOCK_NEW, which is much cheaper to plan.
    const isNew = inserted?.length === keys.length;
    const rows = isNew
      ? []
      : await this.whenNotAborted(() => this.query<LockRow & CallRow>(LOCK_ALL, ...sorted));
    const transaction = (isNew ? inserted : rows)?.[0]?.transaction;
    if (!transaction) throw new TypeError(NOT_POSTGRES);
    this.known = { keys, rows };
    return transaction;
  }

  private async whenNotAborted<Row>(query: () => Promise<Row[]>): Promise<Row[]> {
    for (const pause of ABORTED_PAUSES) {
      try {
        return await query();
      } catch (error) {
        if (!isAborted(error)) throw error;
      }
      await sleep(pause);
    }
    return query();
  }

  private async query<Row>(text: string, ...values: string[]): Promise<Row[]> {
    try {
      return (await this.client.query(text, values))?.rows as Row[];
    } catch (error) {
      throw misuseIn(error) ?? error;
    }
  }
}
