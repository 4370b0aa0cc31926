import type Database from "libsql";
import { ANY, type Change, type Entry } from "../../core/entry.ts";
import type { Ms } from "../../core/policy.ts";
import { inserts, type Store, StoreError, strictlyRising } from "../store.ts";
import { GroupCommit } from "./group-commit.ts";
import { type Connection, numbersFrom, openDatabase } from "./open.ts";
import { type Space, Sweeper } from "./sweeper.ts";

const LIVE = "key = ? AND expires_at > ?";
const SQL = {
  entry: `SELECT revision, expires_at, value, body FROM entries WHERE ${LIVE}`,
  revision: `SELECT revision FROM entries WHERE ${LIVE}`,
  tally: `SELECT tally FROM entries WHERE ${LIVE}`,
  pages: "SELECT * FROM pragma_page_count, pragma_freelist_count",
  count: `UPDATE entries SET tally = tally + 1 WHERE ${LIVE}`,
  remove: "DELETE FROM entries WHERE key = ?",
  put: `INSERT INTO entries VALUES (?1, ?2, ?3, 1, ?4, ?5) ON CONFLICT (key) DO UPDATE
        SET revision = ?2, expires_at = ?3, value = ?4, body = ?5, tally = iif(?6, 1, tally)`,
};

type Row = [revision: string, expiresAt: Ms, value: string, body: Uint8Array | null];

/** The embedded store. The processes of one machine may share its file. */
export class SqliteStore implements Store {
  readonly atomic = true;
  readonly now = strictlyRising(Date.now);
  private readonly db: Connection;
  private readonly sql: Record<keyof typeof SQL, Database.Statement>;
  private readonly commits: GroupCommit;
  private readonly sweeper: Sweeper;
  private readonly pageSize: number;
  private full = false;

  static async open(file: string, maxBytes: number): Promise<SqliteStore> {
    return new SqliteStore(await openDatabase(file), maxBytes);
  }

  private constructor(db: Connection, maxBytes: number) {
    this.db = db;
    this.sql = {
      entry: db.prepare(SQL.entry).raw(),
      revision: db.prepare(SQL.revision).raw(),
      tally: db.prepare(SQL.tally).raw(),
      pages: db.prepare(SQL.pages).raw(),
      count: db.prepare(SQL.count),
      remove: db.prepare(SQL.remove),
      put: db.prepare(SQL.put),
    };
    [this.pageSize] = numbersFrom(db, "PRAGMA page_size");
    this.commits = new GroupCommit(db, () => {
      this.full = this.space().usedBytes >= maxBytes;
    });
    this.sweeper = new Sweeper(db, this.commits, () => this.space());
  }

  async read(keys: readonly string[]): Promise<(Entry | undefined)[]> {
    if (!this.db.open) throw new StoreError("the store is closed");
    const now = Date.now();
    try {
      return keys.map((key) => {
        const row = this.sql.entry.get([key, now]) as Row | undefined;
        return row && { revision: row[0], expiresAt: row[1], value: row[2], body: row[3] ?? undefined };
      });
    } catch (error) {
      throw new StoreError((error as Error).message, { cause: error });
    }
  }

  async swap(changes: readonly Change[], deadline: Ms): Promise<boolean> {
    const result = await this.commits.run(() => this.apply(changes), deadline);
    if (result === "full") throw new StoreError("the store has reached maxStoreSize");
    return result;
  }

  tally(key: string, deadline: Ms): Promise<number | undefined> {
    return this.commits.run(() => {
      const live = [key, Date.now()];
      this.sql.count.run(live);
      return (this.sql.tally.get(live) as [number] | undefined)?.[0];
    }, deadline);
  }

  async close(): Promise<void> {
    if (!this.db.open) return;
    this.sweeper.stop();
    this.commits.close();
    // libsql closes the file only when its statements are collected, too late for SQLite to do this.
    this.db.exec("PRAGMA wal_checkpoint(TRUNCATE)");
    this.db.close();
  }

  private apply(changes: readonly Change[]): boolean | "full" {
    const now = Date.now();
    for (const { key, expected } of changes) {
      if (expected === ANY) continue;
      if ((this.sql.revision.get([key, now]) as [string] | undefined)?.[0] !== expected) return false;
    }
    if (this.full && inserts(changes)) return "full";
    for (const { key, expected, next, restartsTally } of changes) {
      if (next === undefined) {
        this.sql.remove.run([key]);
      } else {
        const restart = Number(restartsTally === true || expected === undefined);
        this.sql.put.run([key, next.revision, next.expiresAt, next.value, next.body ?? null, restart]);
      }
    }
    return true;
  }

  private space(): Space {
    const [pages, free] = this.sql.pages.get([]) as [number, number];
    return { usedBytes: (pages - free) * this.pageSize, freeBytes: free * this.pageSize };
  }
}
