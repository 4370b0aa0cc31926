import type { Ms } from "../../engine/policy.ts";
import { StoreError } from "../../engine/store-error.ts";
import type { Checkpointer } from "./checkpointer.ts";
import { isBusy, type SqliteConnection } from "./open.ts";

interface CommitJob {
  readonly deadline: Ms;
  /**
   * Does the work inside the transaction, and returns a function that resolves the caller's promise. Call that function
   * only after the commit, so that no caller is told of a change that is not yet on disk.
   */
  readonly run: () => () => void;
  readonly fail: (error: StoreError) => void;
}

const BUSY_RETRY: Ms = 1;

/** Runs all the work of one turn of the event loop in one transaction, so that it shares one fsync. */
export class GroupCommit {
  private readonly db: SqliteConnection;
  private readonly checkpointer: Checkpointer;
  private readonly now: () => Ms;

  private jobs: CommitJob[] = [];
  private closed = false;

  constructor(db: SqliteConnection, checkpointer: Checkpointer, now: () => Ms) {
    this.now = now;
    this.db = db;
    this.checkpointer = checkpointer;
  }

  /** Resolves once the work is on disk. If the work throws, the whole group fails. */
  run<T>(work: () => T, deadline: Ms): Promise<T> {
    return new Promise((resolve, fail) => {
      const run = (): (() => void) => {
        const result = work();
        return () => resolve(result);
      };
      if (this.closed) fail(new StoreError("the store is closed"));
      else if (this.jobs.push({ deadline, run, fail }) === 1) setImmediate(() => this.flush());
    });
  }

  close(): void {
    this.flush();
    this.closed = true;
    for (const job of this.jobs.splice(0)) job.fail(new StoreError("the store is closed"));
  }

  private flush(): void {
    const { db, checkpointer } = this;
    const now = this.now();
    const queued = this.jobs.splice(0);
    const jobs = queued.filter((job) => job.deadline > now);
    for (const job of queued)
      if (job.deadline <= now) job.fail(new StoreError("the store's file was locked or slow"));
    if (jobs.length === 0) return;
    try {
      checkpointer.checkFiles();
      db.exec("BEGIN IMMEDIATE");
      const acknowledgements = jobs.map((job) => job.run());
      db.exec("COMMIT");
      checkpointer.afterCommit();
      for (const acknowledge of acknowledgements) acknowledge();
    } catch (error) {
      if (db.inTransaction) db.exec("ROLLBACK");
      if (isBusy(error)) this.retry(jobs);
      else for (const job of jobs) job.fail(new StoreError((error as Error).message, { cause: error }));
    }
  }

  /**
   * Runs the jobs again after a pause, because the database was locked. SQLite's own busy timeout is not used: it would
   * block the thread, and with it all reads.
   */
  private retry(jobs: CommitJob[]): void {
    this.jobs = jobs;
    setTimeout(() => this.flush(), BUSY_RETRY);
  }
}
