import { statSync } from "node:fs";
import { join } from "node:path";
import Database from "libsql";

const DAY_MS = 86_400_000;

const fileIn = (folder: string): string => join(folder, "writegate.db");

/** The size on disk of the embedded store in a gateway's folder, with its write-ahead log. */
export function storeBytes(folder: string): number {
  const sizeOf = (file: string): number => statSync(file, { throwIfNoEntry: false })?.size ?? 0;
  return sizeOf(fileIn(folder)) + sizeOf(`${fileIn(folder)}-wal`);
}

/** Reaches into a gateway's embedded store, to bring about in seconds what would take hours of traffic. */
export class StoreFile {
  private readonly db: Database.Database;

  constructor(folder: string) {
    this.db = new Database(fileIn(folder));
    this.db.exec("PRAGMA busy_timeout = 10000");
  }

  count(): number {
    return this.number("SELECT count(*) FROM records");
  }

  /** How many records have expired, or will within `ms`, and are not yet swept. */
  due(ms: number): number {
    return this.number(`SELECT count(*) FROM records WHERE expires_at <= ${Date.now() + ms}`);
  }

  /** Adds copies of the real records, under random keys of the same shape, until there are `total`. */
  fill(total: number): void {
    this.db.exec(`
      PRAGMA cache_size = -400000;
      CREATE TEMP TABLE originals AS SELECT * FROM records;
      WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies LIMIT ${total})
      INSERT INTO records
        SELECT substr(key, 1, length(key) - 32) || lower(hex(randomblob(16))),
               revision, ${Date.now() + DAY_MS / 2} + n, tally, value, body, sent_at - n, unknown_at, labels
        FROM copies CROSS JOIN originals LIMIT ${Math.max(0, total - this.count())};
      PRAGMA wal_checkpoint(TRUNCATE);
      PRAGMA cache_size = -2000;
    `);
  }

  /** Has the oldest `count` records expire one after another, over the next `ms`. */
  expireOldest(count: number, ms: number): void {
    const first = this.number("SELECT min(rowid) FROM records");
    this.db.exec(`
      UPDATE records SET expires_at = ${Date.now()} + (rowid - ${first}) * ${ms / Math.max(count, 1)}
      WHERE rowid < ${first + count};
      PRAGMA wal_checkpoint(PASSIVE);
    `);
  }

  close(): void {
    this.db.close();
  }

  private number(sql: string): number {
    return (this.db.prepare(sql).raw().all()[0] as number[])[0];
  }
}
