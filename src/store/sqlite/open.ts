import { chmodSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import Database from "libsql";
import { OLDER_FORMAT, StoreError } from "../../engine/store-error.ts";
import { BLANK, FORMAT_VERSION, formatOf, migrate } from "./schema.ts";

export type SqliteConnection = Database.Database;

const OPEN_ATTEMPTS = 100;
/**
 * The size of the write-ahead log at which a checkpoint is made. Keys are random, so commits change pages all over the
 * index. A checkpoint copies each changed page once, however often the page has changed. A large log makes checkpoints
 * rare, and so saves disk writes.
 */
export const MAX_LOG_BYTES = 32 * 2 ** 20;

/** Opens the store's file, and makes it if it is new. Other processes may be doing the same. */
export async function openDatabase(file: string, keepsFormat = false): Promise<SqliteConnection> {
  for (let attempt = 1; ; attempt++) {
    let db: SqliteConnection | undefined;
    try {
      createPrivately(file);
      db = connect(file);
      prepare(db, keepsFormat);
      return db;
    } catch (error) {
      // Each try uses a new connection, because libsql does not reset a statement that has failed with SQLITE_BUSY.
      db?.close();
      if (!isBusy(error) || attempt === OPEN_ATTEMPTS) {
        throw new StoreError(`cannot open the store ${file}: ${(error as Error).message}`, { cause: error });
      }
      await sleep(10 + Math.random() * 80);
    }
  }
}

/**
 * Opens a connection with SQLite's automatic checkpoints turned off. They can lose commits in this version of SQLite,
 * so `Checkpointer` makes the checkpoints instead.
 */
export function connect(file: string): SqliteConnection {
  const db = new Database(file);
  db.exec("PRAGMA wal_autocheckpoint = 0");
  return db;
}

export function isBusy(error: unknown): boolean {
  return String((error as { code?: unknown }).code).startsWith("SQLITE_BUSY");
}

/**
 * Creates the database file so that only its owner can access it, because it holds the API's answers. SQLite gives the
 * -wal and -shm files the same permissions.
 */
function createPrivately(file: string): void {
  mkdirSync(dirname(file), { recursive: true });
  // An existing file is not opened here: closing it would drop this process's SQLite locks on it.
  const existing = statSync(file, { throwIfNoEntry: false });
  if (existing === undefined) writeFileSync(file, "", { flag: "a", mode: 0o600 });
  else if (!existing.isFile()) throw new Error("it is not a file");
  else if (existing.size === 0) chmodSync(file, 0o600);
}

function prepare(db: SqliteConnection, keepsFormat: boolean): void {
  // The format is checked first, so that a file which is not ours stays as it is.
  const format = formatOf(db);
  if (format === BLANK) db.exec("PRAGMA auto_vacuum = INCREMENTAL");
  else if (keepsFormat && format < FORMAT_VERSION) throw new Error(OLDER_FORMAT);
  db.exec("PRAGMA journal_mode = WAL");
  db.exec("PRAGMA synchronous = FULL");
  // On macOS a plain fsync stops at the drive's cache.
  db.exec("PRAGMA fullfsync = ON");
  db.exec("PRAGMA cache_size = -32768");
  // `Checkpointer` makes a checkpoint whenever the log file is larger than `MAX_LOG_BYTES`. By default SQLite does not
  // shrink the file after a checkpoint, so every later commit would trigger another one. This setting makes SQLite cut
  // the file back to that size.
  db.exec(`PRAGMA journal_size_limit = ${MAX_LOG_BYTES}`);
  if (format !== FORMAT_VERSION) db.transaction(() => migrate(db)).immediate();
}
