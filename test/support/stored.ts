import Database from "libsql";

/** The keys in an embedded store's file, expired ones included. */
export function storedKeys(file) {
  const db = new Database(file);
  try {
    return db.prepare("SELECT key FROM entries").pluck().all();
  } finally {
    db.close();
  }
}
