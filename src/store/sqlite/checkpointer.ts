import type { StoreFiles } from "./files.ts";
import { connect, MAX_LOG_BYTES, type SqliteConnection } from "./open.ts";
import { FORMAT_VERSION } from "./schema.ts";

/**
 * Runs SQLite's checkpoints, which copy the write-ahead log into the main file.
 *
 * This class blocks commits during each checkpoint, to avoid a bug in SQLite before 3.51.3 (libsql bundles 3.45.1). A
 * commit just as a checkpoint starts can lose data: https://sqlite.org/wal.html#walresetbug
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

  // Closing the database also runs a checkpoint, but no commit can race with it: SQLite runs it only on the last
  // connection, under an exclusive lock.
  close(): void {
    this.lock.close();
  }

  /** Makes a checkpoint under the write lock. Throws SQLITE_BUSY while another connection is writing. */
  private run(): void {
    // A second connection holds the write lock, so nobody can commit during the checkpoint. SQLite's FULL mode is no
    // substitute: if it cannot get the lock, it runs the checkpoint without it.
    this.lock.exec("BEGIN IMMEDIATE");
    try {
      this.db.exec("PRAGMA wal_checkpoint(PASSIVE)");
    } finally {
      this.lock.exec("ROLLBACK");
    }
  }
}
