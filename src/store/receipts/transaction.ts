import { setTimeout as sleep } from "node:timers/promises";
import type { Change, Entry } from "../../engine/entry.ts";
import type { Ms } from "../../engine/policy.ts";
import type { KeyedEntry } from "../../engine/store.ts";
import type { CallKeys, Queryable, Transaction } from "../../engine/transaction.ts";
import { asBuffer } from "../../util/bytes.ts";
import { within } from "../batcher.ts";
import {
  type CallRow,
  IDENTIFY,
  LOCK,
  LOCK_IF_FIRST,
  PUT_BY_FUNCTION,
  PUT_DIRECTLY,
  READ,
  type SessionRow,
} from "./call-sql.ts";
import { ENDED, isAborted, misuseIn, NOT_POSTGRES } from "./misuse.ts";
import { sweepOf } from "./schema.ts";
import { TransactionTurn } from "./turns.ts";

/** The probability that a call also deletes some expired rows. */
const SWEEP_CHANCE = 0.01;
const SWEEP = sweepOf("writegate_receipts", "FOR UPDATE SKIP LOCKED");
/**
 * Several calls may share one transaction. If one call's statement fails, Postgres rejects the other calls' statements
 * until the failed call has rolled back to its savepoint. A rejected statement is therefore tried again after each of
 * these pauses.
 */
const ABORTED_PAUSES: readonly Ms[] = [5, 20, 100];
const OTHERS_TIMEOUT: Ms = 30_000;
/**
 * Savepoints cycle through this many names. A call of `once` may outlive its transaction, and try to roll back while
 * the connection is in the next transaction. With only one name, it could roll back to another call's savepoint.
 */
const SAVEPOINT_NAMES = 100;
let savepoints = 0;

/**
 * Reads and writes the store entries for one call of `once`, inside the caller's own Postgres transaction. The entries
 * are kept as rows in the table of receipts.
 */
export class PostgresTransaction implements Transaction {
  readonly now: () => Ms;
  private readonly client: Queryable;
  private readonly savepoint = `SAVEPOINT writegate_${savepoints++ % SAVEPOINT_NAMES}`;
  private turn!: TransactionTurn;
  private putSql = PUT_DIRECTLY;

  constructor(client: Queryable, now: () => Ms) {
    // Only MySQL connections have `escapeId`. They are refused before any statement is sent, because a MySQL driver in
    // callback style would emit the statement's failure as an `error` event, and that would end the process.
    if ("escapeId" in client) throw new TypeError(NOT_POSTGRES);
    this.client = client;
    this.now = now;
  }

  async withLock<Value>(
    keys: CallKeys,
    call: (locked: readonly KeyedEntry[]) => Promise<Value>,
  ): Promise<Value> {
    // Every call locks its keys in sorted order, so that two calls which need the same keys cannot deadlock.
    const sorted = keys.toSorted();
    const inserted = await this.beforeTurn(LOCK_IF_FIRST, sorted);
    if (!Array.isArray(inserted)) throw new TypeError(NOT_POSTGRES);
    const session = (inserted[0] ?? (await this.beforeTurn(IDENTIFY))?.[0])?.session;
    if (!session) throw new TypeError(NOT_POSTGRES);
    const [transaction, putFunction] = session.split(" ");
    if (putFunction) this.putSql = PUT_BY_FUNCTION;
    const turn = new TransactionTurn(transaction);
    this.turn = turn;
    const isLocked = turn.isFirst && inserted.length === keys.length;
    const lockAndCall = async (): Promise<Value> => {
      const rows = isLocked ? [] : await this.lock(sorted);
      if (Math.random() < SWEEP_CHANCE) await this.query(SWEEP);
      return await call(keys.map((key) => ({ key, entry: this.entryIn(rows, key) })));
    };
    return await turn.take(() => this.inSavepoint(lockAndCall));
  }

  async read(keys: readonly string[]): Promise<(Entry | undefined)[]> {
    const rows = await this.query<CallRow>(READ, [keys.join(" ")]);
    return keys.map((key) => this.entryIn(rows, key));
  }

  /**
   * Stores the changes in one statement. If several changes have the same key, the last one wins. A change that would
   * delete an entry which does not exist is skipped.
   */
  async put(changes: readonly Change[]): Promise<void> {
    const latest = new Map<string, Entry | undefined>();
    for (const { key, expected, next } of changes) if (expected ?? next) latest.set(key, next);
    const rows = [...latest].map(([id, next]) => ({
      id,
      expiry: (next?.expiresAt ?? 0) / 1000,
      record: next?.value,
      body: next?.body && `\\x${asBuffer(next.body).toString("hex")}`,
    }));
    const stored = await this.query(this.putSql, [JSON.stringify(rows), this.turn.transaction]);
    if (stored.length === 0) throw new TypeError(ENDED);
  }

  async runClaimed<Value>(
    claim: readonly Change[],
    work: () => Promise<Value>,
    outcomeOf: (value: Value) => readonly Change[] | undefined,
  ): Promise<Value> {
    const { turn } = this;
    // To save a round trip, the claim is normally stored together with its outcome, after `work` has ended. Other
    // transactions could not see the uncommitted claim anyway.
    let unstored = claim;
    const storeClaim = (): Promise<void> => {
      turn.beforeInnerCall = undefined;
      unstored = [];
      return this.put(claim);
    };
    // If `work` itself calls `once` in this transaction, that inner call must see the claim, so it is stored early.
    turn.beforeInnerCall = storeClaim;
    const value = await turn.runFunction(work);
    const outcome = outcomeOf(value);
    await (outcome ? this.put([...unstored, ...outcome]) : this.query(`ROLLBACK TO ${this.savepoint}`));
    return value;
  }

  othersEnded(): Promise<void> {
    // A failed call waits here for the other calls in its transaction. The time limit prevents a deadlock: if call A
    // awaits call B and B fails, each would wait for the other.
    return within(OTHERS_TIMEOUT, this.turn?.othersEnded() ?? Promise.resolve()).catch(() => undefined);
  }

  /** Runs `work` in a savepoint, so that if it fails, only what it did is rolled back. */
  private async inSavepoint<Value>(work: () => Promise<Value>): Promise<Value> {
    const { outer } = this.turn;
    if (outer?.beforeInnerCall) await outer.beforeInnerCall();
    await this.query(this.savepoint);
    let value: Value;
    try {
      value = await work();
    } catch (error) {
      // If the caller's transaction has already ended, no ROLLBACK is sent, because the connection may be running a
      // different transaction by now.
      if ((error as Error | undefined)?.message === ENDED) throw error;
      await this.query(`ROLLBACK TO ${this.savepoint}`);
      await this.release();
      throw error;
    }
    await this.release();
    return value;
  }

  /**
   * Releases this call's savepoint, so that savepoints do not pile up in a transaction with many `once` calls. The
   * first call skips this to avoid a round trip, since it is usually the only call.
   */
  private release(): Promise<unknown> | undefined {
    // A savepoint that is left open does no harm, because the commit releases it.
    return this.turn.isFirst ? undefined : this.query(`RELEASE ${this.savepoint}`);
  }

  /** Returns the entry that these rows hold under `key`. A placeholder or an expired row counts as absent. */
  private entryIn(rows: readonly CallRow[], key: string): Entry | undefined {
    const row = rows.find(({ id, expiry }) => id === key && Number(expiry) > this.now());
    if (!row?.record) return undefined;
    const body = row.body ? Buffer.from(row.body, "hex") : undefined;
    return { revision: "locked", value: row.record, body, expiresAt: Number(row.expiry) };
  }

  private async lock(keys: string[]): Promise<CallRow[]> {
    const rows = await this.query<CallRow & { readonly transaction: string }>(LOCK, keys);
    if (rows[0].transaction !== this.turn.transaction) throw new TypeError(ENDED);
    return rows;
  }

  /** Runs a statement without waiting for the other calls of `once` in this transaction to end. */
  private async beforeTurn(text: string, values?: string[]): Promise<SessionRow[]> {
    for (const pause of ABORTED_PAUSES) {
      try {
        return await this.query(text, values);
      } catch (error) {
        // If another call in this transaction has just failed, Postgres rejects every statement until that call has
        // rolled back to its savepoint. Such a rejection is temporary, so the statement is tried again.
        if (!isAborted(error)) throw error;
      }
      await sleep(pause);
    }
    return this.query(text, values);
  }

  private async query<Row>(text: string, values: string[] = []): Promise<Row[]> {
    try {
      return (await this.client.query(text, values))?.rows as Row[];
    } catch (error) {
      throw misuseIn(error) ?? error;
    }
  }
}
