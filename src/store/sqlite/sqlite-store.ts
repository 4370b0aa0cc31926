import type { Change, Entry } from "../../engine/entry.ts";
import { pageOf, scanFor } from "../../engine/listing.ts";
import type { Ms } from "../../engine/policy.ts";
import type { StoredWrite } from "../../engine/rules/snapshot.ts";
import { writeIn } from "../../engine/rules/snapshot.ts";
import type { Conflict, Page, Query, Store, UnknownCount, WriteEvent } from "../../engine/store.ts";
import { STORE_TIMEOUT } from "../../engine/store.ts";
import { StoreError } from "../../engine/store-error.ts";
import { Batcher, flattened } from "../batcher.ts";
import { labelOf } from "../labels.ts";
import type { RowSwap, SwapResult } from "./messages.ts";
import { entryOf, rowChangeOf } from "./messages.ts";
import { ThreadClient } from "./thread-client.ts";

const ROWS_AT_ONCE = 200;
/**
 * The most calls in one batch for SQLite's thread. It is small, so that the thread can work on one batch while the
 * gateway prepares the next. Small batches do not multiply commits, because all waiting batches share one.
 */
const CALLS_AT_ONCE = 24;

/** The embedded store. The processes of one machine may share its file. */
export class SqliteStore implements Store {
  readonly atomic = true;
  private readonly thread: ThreadClient;

  private readonly reads = new Batcher(
    flattened(async (keys: string[], deadline) =>
      (await this.thread.ask("read", keys, deadline)).map(entryOf),
    ),
    CALLS_AT_ONCE,
  );
  private readonly counts = new Batcher(
    (keys: string[], deadline) => this.thread.ask("count", keys, deadline),
    CALLS_AT_ONCE,
  );
  private readonly swaps = new Batcher(
    async (swaps: RowSwap[], deadline) => (await this.thread.ask("swap", swaps, deadline)).map(conflictIn),
    CALLS_AT_ONCE,
  );

  static async open(file: string, maxBytes: number, keepsFormat = false): Promise<SqliteStore> {
    const thread = new ThreadClient({ file, maxBytes, keepsFormat });
    await thread.start();
    return new SqliteStore(thread);
  }

  private constructor(thread: ThreadClient) {
    this.thread = thread;
  }

  now(): Ms {
    return this.thread.now();
  }

  read(keys: readonly string[], deadline: Ms): Promise<(Entry | undefined)[]> {
    return this.reads.add(keys, deadline);
  }

  swap(changes: readonly Change[], deadline: Ms, event?: WriteEvent): Promise<Conflict | undefined> {
    return this.swaps.add([changes.map(rowChangeOf), event?.kind === "outcome"], deadline);
  }

  count(key: string, deadline: Ms): Promise<number | undefined> {
    return this.counts.add(key, deadline);
  }

  async list(query: Query): Promise<Page<StoredWrite>> {
    const { state, find, limit } = query;
    const found = await scanFor(query, this.now(), async (cursor) => {
      const search = {
        state,
        label: find && labelOf(find),
        cursor,
        limit: Math.min(limit + 1, ROWS_AT_ONCE),
      };
      const [{ rows, next }] = await this.thread.ask("scan", [search], this.now() + STORE_TIMEOUT);
      return { writes: rows.flatMap(([key, row]) => writeIn(key, entryOf(row) as Entry) ?? []), next };
    });
    return pageOf(found, limit);
  }

  async countUnknown(): Promise<UnknownCount> {
    return (await this.thread.ask("countUnknown", [], this.now() + STORE_TIMEOUT))[0];
  }

  async holdsWrites(deadline: Ms): Promise<boolean> {
    return (await this.thread.ask("holdsWrites", [], deadline))[0];
  }

  close(): Promise<void> {
    return this.thread.close();
  }
}

function conflictIn(result: SwapResult): Conflict | undefined | StoreError {
  if (result === "full") return new StoreError("the store has reached maxStoreSize");
  return result === "applied" ? undefined : { key: result[0], entry: entryOf(result[1]), count: result[2] };
}
