import type Database from "libsql";
import type { Ms } from "../../engine/policy.ts";
import { STORE_TIMEOUT } from "../../engine/store.ts";
import type { Checkpointer } from "./checkpointer.ts";
import type { GroupCommit } from "./group-commit.ts";
import type { SqliteConnection } from "./open.ts";
import type { Table } from "./table.ts";

/** A sweep blocks writes while it runs, so it works in steps, and each step is cut off after this long. */
const STEP: Ms = 4;
const ROWS_AT_ONCE = 32;
const PAGES_AT_ONCE = 32;
/**
 * A forward jump of the system clock makes every stored write look old. So a jump is suspected if, at start-up, even
 * the newest write is older than this.
 */
const QUIET: Ms = 5 * 60_000;
/**
 * If the system clock may be wrongly ahead, the first sweep waits this long for it to be corrected. Otherwise the sweep
 * could delete live entries as expired.
 */
const FIRST_SWEEP_DELAY: Ms = 60_000;

/** Deletes expired entries, and hands their space back to the file system, a little at a time. */
export class Sweeper {
  private readonly db: SqliteConnection;
  private readonly commits: GroupCommit;
  private readonly checkpointer: Checkpointer;
  private readonly table: Table;
  private readonly anyExpired: Database.Statement;
  private readonly deleteExpired: Database.Statement;
  private readonly now: () => Ms;
  /** The time before which nothing is swept, as a value of `performance.now()`. */
  private readonly startsAt: Ms;
  private shrinking = false;

  constructor(
    db: SqliteConnection,
    commits: GroupCommit,
    checkpointer: Checkpointer,
    table: Table,
    now: () => Ms,
  ) {
    this.now = now;
    const isQuiet = now() - (table.lastWriteAt() ?? now()) > QUIET;
    this.startsAt = isQuiet ? performance.now() + FIRST_SWEEP_DELAY : 0;
    this.db = db;
    this.commits = commits;
    this.checkpointer = checkpointer;
    this.table = table;
    const expired = "SELECT rowid FROM records WHERE expires_at <= ?";
    this.anyExpired = db.prepare(`${expired} LIMIT 1`);
    this.deleteExpired = db.prepare(`DELETE FROM records WHERE rowid IN (${expired} LIMIT ${ROWS_AT_ONCE})`);
  }

  /** Does one short step of the sweep. Returns true if there is more to do right away. */
  async step(): Promise<boolean> {
    const now = this.now();
    if (performance.now() < this.startsAt) return false;
    const deleteSome = (): boolean => this.deleteExpired.run([now]).changes === ROWS_AT_ONCE;
    if (this.anyExpired.get([now]) !== undefined && (await this.briefly(deleteSome))) return true;
    // The file starts to shrink only when over a third of it is free. Releasing a smaller share would be wasted work,
    // because under a steady load new entries soon reuse the free pages.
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

  /** Repeats `work` in one transaction for as long as it returns true. Returns true if the time ran out first. */
  private briefly(work: () => boolean): Promise<boolean> {
    return this.commits.run(() => {
      const end = performance.now() + STEP;
      while (work()) if (performance.now() > end) return true;
      return false;
    }, this.now() + STORE_TIMEOUT);
  }
}
