import type { StoreFiles } from "./files.ts";
import { connect, MAX_LOG_BYTES, type SqliteConnection } from "./open.ts";
import { FORMAT_VERSION } from "./schema.ts";

/**
 * Copies the log into the main file, and only while no other connection can commit.
 *
 * Before 3.51.3, SQLite can lose commits if one of them resets the log just as a checkpoint starts
 * (https://sqlite.org/wal.html#walresetbug), and libsql holds 3.45.1. No checkpoint mode is safe by itself,
 * because each falls back to PASSIVE when the write lock is taken. So a second connection holds that lock.
 * SQLite's own checkpoint at close is safe: it runs only on the last connection, under an exclusive lock.
 */
export class Checkpointer {
  private readonly db: SqliteConnection;
  private readonly files: StoreFiles;
  private readonly lock: SqliteConnection;

  constructor(db: SqliteConnection, files: StoreFiles) {
    this.db = db;
    this.files = files;
    this.lock = connect(files.file);
  }

  /** Throws a StoreError if the files are lost, and SQLITE_BUSY if that cannot be told just now. */
  checkFiles(): void {
    if (this.files.check() > 0) return;
    // SQLite empties the log too. If anything else has, a checkpoint fails to read the pages that it expects.
    try {
      this.run();
    } catch (error) {
      throw (error as { code?: unknown }).code === "SQLITE_IOERR_SHORT_READ"
        ? this.files.logEmptied()
        : error;
    }
  }

  /** Throws a StoreError if the commit went to files that are lost. */
  afterCommit(): void {
    if (this.files.check() <= MAX_LOG_BYTES) return;
    try {
      this.run();
    } catch {
      // The commit is safe in the log, and whoever makes the next one tries again.
    }
  }

  /** Makes a checkpoint, and hands the log's space back to the file system. It gives way to any other connection. */
  shrinkLog(): void {
    const { db } = this;
    try {
      this.files.check();
      this.run();
      db.exec("PRAGMA journal_size_limit = 0");
      // The first commit after a checkpoint cuts the log to the limit. This one changes nothing.
      db.exec(`PRAGMA user_version = ${FORMAT_VERSION}`);
    } catch {
      // This only saves space, and a lasting fault fails the next commit too.
    }
    db.exec(`PRAGMA journal_size_limit = ${MAX_LOG_BYTES}`);
  }

  close(): void {
    this.lock.close();
  }

  /** Throws SQLITE_BUSY while another connection writes. */
  private run(): void {
    this.lock.exec("BEGIN IMMEDIATE");
    try {
      this.db.exec("PRAGMA wal_checkpoint(PASSIVE)");
    } finally {
      this.lock.exec("ROLLBACK");
    }
  }
}
