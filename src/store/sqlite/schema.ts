import type Database from "libsql";
import { listingOf } from "../../engine/listing.ts";
import { parseRecord } from "../../engine/record-text.ts";
import { rowListingOf } from "./messages.ts";

/** Spells "wgat" in ASCII. It marks a file as a store, so that another program's database is never taken for one. */
const APPLICATION_ID = 0x77676174;
export const BLANK = 0;
export const FORMAT_VERSION = 2;
const MIGRATED_AT_ONCE = 1000;

const TABLE = `
  CREATE TABLE records (
    key TEXT NOT NULL UNIQUE,
    revision TEXT NOT NULL,
    expires_at REAL NOT NULL,
    tally INTEGER NOT NULL,
    value TEXT NOT NULL,
    body BLOB,
    sent_at INTEGER,
    unknown_at REAL,
    labels TEXT
  );
  CREATE INDEX entries_by_expiry ON records (expires_at);
  PRAGMA application_id = ${APPLICATION_ID};`;

const INDEXES = `
  CREATE INDEX writes_by_time ON records (sent_at, labels) WHERE sent_at IS NOT NULL;
  CREATE INDEX unsettled_writes ON records (sent_at) WHERE unknown_at IS NOT NULL;`;

/**
 * Upgrades a store from format 1. The table is renamed, so that a gateway which still uses format 1 cannot claim any
 * more writes.
 */
const FROM_FORMAT_1 = `
  DROP TABLE IF EXISTS sets;
  DROP TABLE IF EXISTS members;
  ALTER TABLE entries RENAME TO records;
  ALTER TABLE records ADD sent_at INTEGER;
  ALTER TABLE records ADD unknown_at REAL;
  ALTER TABLE records ADD labels TEXT;`;

/** Returns the database's format, or BLANK if it is empty. Throws if it is another program's, or of a later format. */
export function formatOf(db: Database.Database): number {
  const [application, version, objects] = numbersFrom(
    db,
    "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version",
  );
  if (application === 0 && objects === 0) return BLANK;
  if (application !== APPLICATION_ID)
    throw new Error("it is another program's database. Choose another file");
  if (version > FORMAT_VERSION)
    throw new Error(
      `it is in format ${version}, and this version reads ${FORMAT_VERSION}. Upgrade writegate`,
    );
  return version;
}

/** Creates or migrates the table, unless another process has just done so. Call this inside a transaction. */
export function migrate(db: Database.Database): void {
  // An old file is recognised by its table `entries`, which exists only in store format 1. `user_version` is not
  // reliable for this: an older gateway sets it back to 1 when it stops, even if a newer gateway has already migrated
  // the file.
  const [isOld] = numbersFrom(db, "SELECT count(*) FROM sqlite_schema WHERE name = 'entries'");
  if (formatOf(db) === BLANK) db.exec(TABLE + INDEXES);
  else if (isOld) {
    db.exec(FROM_FORMAT_1);
    fillListings(db);
    db.exec(INDEXES);
  }
  db.exec(`PRAGMA user_version = ${FORMAT_VERSION}`);
}

function fillListings(db: Database.Database): void {
  const select = db
    .prepare(
      `SELECT key, value FROM records WHERE key > ? AND key < 'w;' ORDER BY key LIMIT ${MIGRATED_AT_ONCE}`,
    )
    .raw();
  const update = db.prepare("UPDATE records SET sent_at = ?, unknown_at = ?, labels = ? WHERE key = ?");
  for (let last: string | undefined = "w:"; last !== undefined; ) {
    const rows = select.all([last]) as [key: string, value: string][];
    for (const [key, value] of rows) {
      const record = parseRecord(value);
      if (record.state !== "alias") update.run([...rowListingOf(listingOf(record, record)), key]);
    }
    last = rows.at(-1)?.[0];
  }
}

/** Returns the first row of a query whose columns are all numbers. */
export function numbersFrom(db: Database.Database, sql: string): number[] {
  return db.prepare(sql).raw().all()[0] as number[];
}
