import type { Change, Entry } from "../../engine/entry.ts";
import type { Ms } from "../../engine/policy.ts";
import type { StoredWrite } from "../../engine/rules/snapshot.ts";
import type { Conflict, Page, Query, Store, UnknownCount, WriteEvent } from "../../engine/store.ts";
import { STORE_TIMEOUT } from "../../engine/store.ts";
import { StoreError } from "../../engine/store-error.ts";
import { flattened } from "../batcher.ts";
import { SteadyClock } from "../steady-clock.ts";
import { keepSweeping } from "../sweep.ts";
import { SYNCHRONOUS_COMMIT } from "../synchronous-commit.ts";
import { BatchQueue, MAX_BATCH_SIZE } from "./batch-queue.ts";
import { Database, type PostgresOptions } from "./database.ts";
import { countUnknownWrites, listWrites } from "./lists.ts";
import { ENTRY_COLUMNS, type EntryRow, entryIn, fieldsOf } from "./rows.ts";
import { STATEMENT_TIME } from "./schema.ts";

/** How many batches of each kind run at once. The rest of the pool is left for the clock, the sweep and listings. */
const CONCURRENCY = { reads: 3, swaps: 3, counts: 1 };
/**
 * A batch is limited by its number of keys. Bodies count towards that limit too: this many bytes of body count as one
 * key. That keeps a batch to a few megabytes.
 */
const BYTES_AS_KEY = 65_536;
/** Keeps each step of the sweep short, because a claim on a key that is being deleted must wait for the step. */
const SWEPT_AT_ONCE = 500;

interface QueuedSwap {
  /**
   * One row for each change. A row holds the change's fields, in the order that the SQL function `change_entries` takes
   * them.
   */
  readonly changes: readonly unknown[][];
  readonly deadline: Ms;
}

type UnappliedRow = { readonly swap: number } & (
  | EntryRow
  | { readonly key: string | null; readonly revision: null }
);

/** A store in a PostgreSQL database, which gateways on many machines can share. */
export class PostgresStore implements Store {
  readonly atomic = true;
  readonly now: () => Ms;
  private readonly database: Database;
  private readonly stopSweeping: () => void;
  private readonly reads: BatchQueue<readonly string[], (Entry | undefined)[]>;
  private readonly swaps: BatchQueue<QueuedSwap, Conflict | undefined>;
  private readonly counts: BatchQueue<string, number | undefined>;

  static async open(options: PostgresOptions): Promise<PostgresStore> {
    const database = new Database(options);
    await database.open();
    return new PostgresStore(database);
  }

  private constructor(database: Database) {
    this.database = database;
    this.now = database.clock.now;
    const steady = new SteadyClock(this.now);
    this.stopSweeping = keepSweeping(() => this.sweep(steady.now()));
    this.reads = new BatchQueue(this.now, CONCURRENCY.reads, flattened(this.get.bind(this)));
    this.swaps = new BatchQueue(this.now, CONCURRENCY.swaps, this.apply.bind(this));
    this.counts = new BatchQueue(this.now, CONCURRENCY.counts, this.increment.bind(this));
  }

  async read(keys: readonly string[], deadline: Ms): Promise<(Entry | undefined)[]> {
    const parts = Array.from({ length: Math.ceil(keys.length / MAX_BATCH_SIZE) }, (_, n) =>
      keys.slice(n * MAX_BATCH_SIZE, (n + 1) * MAX_BATCH_SIZE),
    );
    return (await Promise.all(parts.map((part) => this.reads.add(part, part.length, deadline)))).flat();
  }

  async swap(changes: readonly Change[], deadline: Ms, event?: WriteEvent): Promise<Conflict | undefined> {
    if (changes.length === 0) return undefined;
    // With `fsync` off, Postgres could lose a claim, so new claims are refused unless `storeMayForget` is set. The
    // results of writes that are already in flight are still stored.
    const isNew = event ? event.kind === "claim" : changes[0].expected === undefined;
    if (isNew && this.database.fault) throw new StoreError(this.database.fault);
    const size = changes.reduce((sum, { next }) => sum + 1 + (next?.body?.length ?? 0) / BYTES_AS_KEY, 0);
    return this.swaps.add({ changes: changes.map(fieldsOf), deadline }, size, deadline);
  }

  count(key: string, deadline: Ms): Promise<number | undefined> {
    return this.counts.add(key, 1, deadline);
  }

  list(query: Query): Promise<Page<StoredWrite>> {
    return listWrites(this.database, query);
  }

  countUnknown(): Promise<UnknownCount> {
    return countUnknownWrites(this.database);
  }

  async holdsWrites(deadline: Ms): Promise<boolean> {
    const latest = `SELECT FROM ${this.database.schema}.entries
      WHERE sent_at IS NOT NULL AND expires_at > ${STATEMENT_TIME} ORDER BY sent_at DESC LIMIT 1`;
    return (await this.database.query(latest, [], deadline)).length > 0;
  }

  close(): Promise<void> {
    this.stopSweeping();
    return this.database.close();
  }

  /** Deletes a few expired entries, and says whether there may be more. It skips locked rows, so it never waits. */
  private async sweep(steadyNow: Ms): Promise<boolean> {
    const { schema } = this.database;
    // An entry must have expired both by the server's clock and by `steadyNow`, a time that ignores sudden jumps.
    // Otherwise a server clock that jumped ahead would make the sweep delete live entries.
    const deleted = await this.database.query(
      `DELETE FROM ${schema}.entries WHERE key = ANY (ARRAY(
        SELECT key FROM ${schema}.entries WHERE expires_at <= least(${STATEMENT_TIME}, $1)
        ORDER BY expires_at LIMIT ${SWEPT_AT_ONCE} FOR UPDATE SKIP LOCKED
      )) RETURNING true`,
      [steadyNow],
      this.now() + STORE_TIMEOUT,
    );
    return deleted.length === SWEPT_AT_ONCE;
  }

  private async get(keys: string[], deadline: Ms): Promise<(Entry | undefined)[]> {
    const rows = await this.call<EntryRow>(ENTRY_COLUMNS, "get_entries", [keys], deadline);
    const entries = new Map(rows.map((row) => [row.key, entryIn(row)]));
    return keys.map((key) => entries.get(key));
  }

  private async apply(swaps: QueuedSwap[], deadline: Ms): Promise<(Conflict | undefined | StoreError)[]> {
    const changes = swaps.flatMap((swap) => swap.changes);
    const arrays = [
      swaps.map((swap) => swap.changes.length),
      swaps.map((swap) => swap.deadline),
      ...changes[0].map((_, field) => changes.map((fields) => fields[field])),
    ];
    const results: (Conflict | undefined | StoreError)[] = swaps.map(() => undefined);
    // This subquery turns on `synchronous_commit` as a side effect. It is passed as an argument to `change_entries` so
    // that it always runs. Elsewhere in the statement, Postgres could skip it if the function returned no rows.
    const sizes = `(SELECT $1::integer[] FROM ${SYNCHRONOUS_COMMIT})`;
    // `change_entries` returns rows only for the swaps that it did not apply.
    for (const row of await this.call<UnappliedRow>("*", "change_entries", arrays, deadline, sizes)) {
      results[row.swap] =
        row.key === null
          ? new StoreError("a change reached Postgres after its deadline")
          : { key: row.key, entry: row.revision === null ? undefined : entryIn(row) };
    }
    return results;
  }

  private async increment(keys: string[], deadline: Ms): Promise<(number | undefined)[]> {
    const rows = await this.call<{ requests: number | null }>("*", "count_requests", [keys], deadline);
    return rows.map(({ requests }) => requests ?? undefined);
  }

  private call<Row>(
    columns: string,
    name: string,
    values: unknown[],
    deadline: Ms,
    first = "$1",
  ): Promise<Row[]> {
    const parameters = values.map((_, at) => (at === 0 ? first : `$${at + 1}`));
    const text = `SELECT ${columns} FROM ${this.database.schema}.${name}(${parameters})`;
    return this.database.query(text, values, deadline);
  }
}
