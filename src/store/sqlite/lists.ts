import type Database from "libsql";
import { TIME_DIGITS } from "../../engine/listing.ts";
import type { Ms } from "../../engine/policy.ts";
import type { WriteState } from "../../engine/record.ts";
import type { UnknownCount } from "../../engine/store.ts";
import type { Found, Search } from "./messages.ts";
import type { SqliteConnection } from "./open.ts";
import type { Table } from "./table.ts";

/** Limits the index rows that one step of a search scans, because writes must wait while the thread is searching. */
const LABELS_AT_ONCE = 20_000;

/** The SQL condition for each state of a write. ?1 is the current time. */
const IN_STATE: Record<WriteState | "any", string> = {
  any: "true",
  applied: "unknown_at IS NULL",
  "not-applied": "unknown_at IS NULL",
  unknown: "unknown_at <= ?1",
  "in-flight": "unknown_at > ?1",
};

/** Lists the writes in the SQLite store, by using the indexes of its table. */
export class SqliteLists {
  private readonly db: SqliteConnection;
  private readonly table: Table;
  private readonly now: () => Ms;
  private readonly statements = new Map<string, Database.Statement>();

  constructor(db: SqliteConnection, table: Table, now: () => Ms) {
    this.now = now;
    this.db = db;
    this.table = table;
  }

  scan({ state, label, cursor, limit }: Search): Found {
    const before = cursor === undefined ? Number.MAX_SAFE_INTEGER : Number(cursor.slice(0, TIME_DIGITS));
    const index = state === "unknown" || state === "in-flight" ? "unsettled_writes" : "writes_by_time";
    const listed = `records INDEXED BY ${index} WHERE ${index === "writes_by_time" ? "sent_at" : "unknown_at"} IS NOT NULL`;
    const farthest = `SELECT sent_at FROM ${listed} AND sent_at <= ? ORDER BY sent_at DESC LIMIT 1 OFFSET ${LABELS_AT_ONCE}`;
    const floor = (label && this.all<[number]>(farthest, [before]).at(0)?.[0]) || 0;
    const keys = this.all<[key: string, sentAt: number]>(
      `SELECT key, sent_at FROM ${listed} AND sent_at BETWEEN ?2 AND ?3 AND instr(labels, ?4) AND ${IN_STATE[state ?? "any"]}
        AND (sent_at < ?3 OR key < ?5) ORDER BY sent_at DESC, key DESC LIMIT ?6`,
      [this.now(), floor, before, label ?? "", cursor?.slice(TIME_DIGITS) ?? "", limit],
    );
    const [lastKey, lastSentAt] = keys.at(limit - 1) ?? ["", floor];
    const rows = keys.flatMap(([key]): Found["rows"] => {
      const row = this.table.read(key);
      return row ? [[key, row]] : [];
    });
    return {
      rows,
      next: lastSentAt > 0 ? String(lastSentAt).padStart(TIME_DIGITS, "0") + lastKey : undefined,
    };
  }

  countUnknown(): UnknownCount {
    const now = this.now();
    const [[unknown, oldest]] = this.all<[number, Ms | null]>(
      `SELECT count(*), min(unknown_at) FROM records INDEXED BY unsettled_writes WHERE ${IN_STATE.unknown} AND expires_at > ?1`,
      [now],
    );
    return { unknown, oldestAge: oldest === null ? undefined : now - oldest };
  }

  private all<Row>(sql: string, values: unknown[]): Row[] {
    const statement = this.statements.get(sql) ?? this.db.prepare(sql).raw();
    this.statements.set(sql, statement);
    return statement.all(values) as Row[];
  }
}
