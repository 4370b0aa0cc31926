import { existsSync, readFileSync } from "node:fs";
import Database from "libsql";

/** The keys that requests have left in an embedded store's file, expired ones included. */
export function storedKeys(file) {
  const db = new Database(file);
  try {
    return db.prepare("SELECT key FROM records WHERE key NOT LIKE 'g:%'").pluck().all();
  } finally {
    db.close();
  }
}

/** All that a reader of the store's files would see. */
export function storedBytes(file) {
  return [file, `${file}-wal`]
    .filter(existsSync)
    .map((each) => readFileSync(each, "latin1"))
    .join("");
}
