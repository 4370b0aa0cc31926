import type Database from "libsql";
import { ANY } from "../../engine/entry.ts";
import type { Ms } from "../../engine/policy.ts";
import type { RowChange } from "./messages.ts";
import { bytesOf, type Row, type RowSwap, rowBodyOf, type SwapResult } from "./messages.ts";
import type { SqliteConnection } from "./open.ts";
import { numbersFrom } from "./schema.ts";

export interface Space {
  readonly usedBytes: number;
  readonly freeBytes: number;
}

const LIVE = "key = ? AND expires_at > ?";

/** The entries of the SQLite store. Methods that change entries must be called inside a transaction. */
export class Table {
  private readonly sql: Record<
    "row" | "revisions" | "count" | "lastWrite" | "pages" | "increment" | "remove" | "put",
    Database.Statement
  >;
  private readonly pageSize: number;
  private readonly now: () => Ms;

  constructor(db: SqliteConnection, now: () => Ms) {
    this.now = now;
    this.sql = {
      row: db.prepare(`SELECT revision, expires_at, value, body FROM records WHERE ${LIVE}`).raw(),
      revisions: db
        .prepare(`SELECT json_group_array(json_array(records.key, revision))
          FROM json_each(?) AS wanted CROSS JOIN records ON records.key = wanted.value WHERE expires_at > ?`)
        .raw(),
      count: db.prepare(`SELECT tally FROM records WHERE ${LIVE}`).raw(),
      lastWrite: db.prepare("SELECT max(sent_at) / 1000 FROM records WHERE sent_at IS NOT NULL").raw(),
      pages: db.prepare("SELECT * FROM pragma_page_count, pragma_freelist_count").raw(),
      increment: db.prepare(`UPDATE records SET tally = tally + 1 WHERE ${LIVE}`),
      remove: db.prepare("DELETE FROM records WHERE key = ?"),
      put: db.prepare(`INSERT INTO records VALUES (?1, ?2, ?3, 1, ?4, ?5, ?6, ?7, ?8) ON CONFLICT (key) DO UPDATE
        SET revision = ?2, expires_at = ?3, value = ?4, body = ?5, sent_at = ?6, unknown_at = ?7, labels = ?8,
          tally = iif(?9, 1, tally)`),
    };
    [this.pageSize] = numbersFrom(db, "PRAGMA page_size");
  }

  read(key: string): Row | null {
    const row = this.sql.row.get([key, this.now()]) as [string, number, string, Buffer | null] | undefined;
    return row ? [row[0], row[1], row[2], rowBodyOf(row[3])] : null;
  }

  /**
   * Applies the swaps in order. `full` means that the store has reached its size limit. A swap that adds a key is then
   * refused, unless it stores an outcome. No entry is evicted to make room.
   */
  swapAll(swaps: readonly RowSwap[], full: boolean): SwapResult[] {
    // All revisions are read in one query, because the overhead of a call into SQLite is larger than the cost of
    // reading a row.
    const keys = swaps.flatMap(([changes]) => changes.map(([key]) => key));
    const [found] = this.sql.revisions.get([JSON.stringify(keys), this.now()]) as [string];
    const revisions = new Map<string, string | undefined>(JSON.parse(found));
    return swaps.map((swap) => this.swap(swap, full, revisions));
  }

  private swap(
    [changes, isOutcome]: RowSwap,
    full: boolean,
    revisions: Map<string, string | undefined>,
  ): SwapResult {
    for (const [key, expected, , countsConflict] of changes)
      if (expected !== ANY && expected !== (revisions.get(key) ?? null))
        return [key, this.read(key), countsConflict ? this.count(key) : undefined];
    const inserts = ([key, , , , revision]: RowChange): boolean =>
      revision !== undefined && !revisions.get(key);
    // Even a full store accepts a write's outcome, because the write would otherwise be left unknown.
    if (full && !isOutcome && changes.some(inserts)) return "full";
    for (const [key, , restartsCount, , revision, expiresAt, value, body, ...listing] of changes) {
      const isLive = revisions.get(key) !== undefined;
      const restarts = Number(restartsCount || !isLive);
      revisions.set(key, revision);
      if (revision !== undefined)
        this.sql.put.run([key, revision, expiresAt, value, bytesOf(body) ?? null, ...listing, restarts]);
      else if (isLive) this.sql.remove.run([key]);
    }
    return "applied";
  }

  count(key: string): number | undefined {
    const live = [key, this.now()];
    this.sql.increment.run(live);
    return (this.sql.count.get(live) as [number] | undefined)?.[0];
  }

  /** Returns when the latest write was sent, expired writes included. Returns undefined if the table has none. */
  lastWriteAt(): Ms | undefined {
    return (this.sql.lastWrite.get([]) as [Ms | null])[0] ?? undefined;
  }

  space(): Space {
    const [pages, free] = this.sql.pages.get([]) as [number, number];
    return { usedBytes: (pages - free) * this.pageSize, freeBytes: free * this.pageSize };
  }
}
