import type { StoreFiles } from "./files.ts";
import { connect, MAX_LOG_BYTES, type SqliteConnection } from "./open.ts";
import { FORMAT_VERSION } from "./schema.ts";

/**
 * Runs SQLite's checkpoints, which copy the write-ahead log into the main file.
 *
 * Commits are blocked during each checkpoint. In SQLite before 3.51.3 (libsql bundles 3.45.1), a commit just as a
 * checkpoint starts can cause data loss: https://sqlite.org/wal.html#walresetbug
 */
export class Checkpointer {
  private readonly db: SqliteConnection;
  private readonly files: StoreFiles;
  /** A second connection, which holds the write lock during each checkpoint. */
  private readonly lock: SqliteConnection;

  constructor(db: SqliteConnection, files: StoreFiles) {
    this.db = db;
    this.files = files;
    this.lock = connect(files.file);
  }

  /** Throws a StoreError if a file was deleted, replaced or emptied, and SQLITE_BUSY if a lock prevents the check. */
  checkFiles(): void {
    if (this.files.check() > 0) return;
    // The log file is empty. Either SQLite truncated it, which is normal, or another program did, and commits are lost.
    // A checkpoint tells which: in the second case SQLite still expects pages in the log, and fails to read them.
    try {
      this.run();
    } catch (error) {
      throw (error as { code?: unknown }).code === "SQLITE_IOERR_SHORT_READ"
        ? this.files.logEmptied()
        : error;
    }
  }

  /** Makes a checkpoint if the log has grown large. Throws a StoreError if a file was deleted, replaced or emptied. */
  afterCommit(): void {
    if (this.files.check() <= MAX_LOG_BYTES) return;
    try {
      this.run();
    } catch {
      // A failed checkpoint is harmless: the commit is safe in the log, and the next commit tries again.
    }
  }

  /**
   * Makes a checkpoint, and returns the log's space to the file system. Does nothing if another connection is writing.
   */
  shrinkLog(): void {
    const { db } = this;
    try {
      this.files.check();
      this.run();
      db.exec("PRAGMA journal_size_limit = 0");
      // SQLite truncates the log at the first commit after a checkpoint, so this makes a commit that changes nothing.
      db.exec(`PRAGMA user_version = ${FORMAT_VERSION}`);
    } catch {
      // The error can be ignored: shrinking only saves space, and a lasting fault also fails the next commit.
    }
    db.exec(`PRAGMA journal_size_limit = ${MAX_LOG_BYTES}`);
  }

  // SQLite's own checkpoint at close needs no guard against commits. It runs only on the last connection, under an
  // exclusive lock.
  close(): void {
    this.lock.close();
  }

  /** Makes a checkpoint under the write lock. Throws SQLITE_BUSY while another connection is writing. */
  private run(): void {
    // The write lock is taken explicitly. SQLite's checkpoint modes that block writers are not enough, because they
    // fall back to PASSIVE if they cannot get the lock.
    this.lock.exec("BEGIN IMMEDIATE");
    try {
      this.db.exec("PRAGMA wal_checkpoint(PASSIVE)");
    } finally {
      this.lock.exec("ROLLBACK");
    }
  }
}
