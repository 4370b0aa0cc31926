import type Database from "libsql";
import type { Ms } from "../../engine/policy.ts";
import { STORE_TIMEOUT } from "../../engine/store.ts";
import type { Checkpointer } from "./checkpointer.ts";
import type { GroupCommit } from "./group-commit.ts";
import type { Connection } from "./open.ts";
import type { Table } from "./table.ts";

/** Writes wait for the sweep, so a step is cut off after this long. */
const STEP: Ms = 4;
const ROWS_AT_ONCE = 32;
const PAGES_AT_ONCE = 32;

/** Deletes expired entries, and hands their space back to the file system, a little at a time. */
export class Sweeper {
  private readonly db: Connection;
  private readonly commits: GroupCommit;
  private readonly checkpointer: Checkpointer;
  private readonly table: Table;
  private readonly anyExpired: Database.Statement;
  private readonly deleteExpired: Database.Statement;
  private shrinking = false;

  constructor(db: Connection, commits: GroupCommit, checkpointer: Checkpointer, table: Table) {
    this.db = db;
    this.commits = commits;
    this.checkpointer = checkpointer;
    this.table = table;
    const expired = "SELECT rowid FROM records WHERE expires_at <= ?";
    this.anyExpired = db.prepare(`${expired} LIMIT 1`);
    this.deleteExpired = db.prepare(`DELETE FROM records WHERE rowid IN (${expired} LIMIT ${ROWS_AT_ONCE})`);
  }

  /** True if there is more to do right away. */
  async step(): Promise<boolean> {
    const now = Date.now();
    const deleteSome = (): boolean => this.deleteExpired.run([now]).changes === ROWS_AT_ONCE;
    if (this.anyExpired.get([now]) !== undefined && (await this.briefly(deleteSome))) return true;
    // Under a steady load free pages are soon used again, so only a file that is largely empty shrinks.
    const { usedBytes, freeBytes } = this.table.space();
    if (freeBytes > usedBytes / 2) this.shrinking = true;
    if (!this.shrinking) return false;
    this.shrinking = await this.briefly(() => this.releasePages());
    if (!this.shrinking) this.checkpointer.shrinkLog();
    return this.shrinking;
  }

  private releasePages(): boolean {
    this.db.prepare(`PRAGMA incremental_vacuum(${PAGES_AT_ONCE})`).all();
    return this.table.space().freeBytes > 0;
  }

  /** Repeats `work` for one step. True if it was cut off. */
  private briefly(work: () => boolean): Promise<boolean> {
    return this.commits.run(() => {
      const end = performance.now() + STEP;
      while (work()) if (performance.now() > end) return true;
      return false;
    }, Date.now() + STORE_TIMEOUT);
  }
}
