import { pageOf, positionOf, scanFor, TIME_DIGITS } from "../../engine/listing.ts";
import type { Ms } from "../../engine/policy.ts";
import type { WriteState } from "../../engine/record.ts";
import { type StoredWrite, writeIn } from "../../engine/rules/snapshot.ts";
import { type Page, type Query, STORE_TIMEOUT, type UnknownCount } from "../../engine/store.ts";
import type { Database } from "./database.ts";
import { ENTRY_COLUMNS, type EntryRow, entryIn, hashOf } from "./rows.ts";

const LIST_TIMEOUT: Ms = 5000;
const ROWS_AT_ONCE = 200;

/** The SQL condition for each state of a write. $1 is the current time. */
const IN_STATE: Record<WriteState, string> = {
  applied: "unknown_at IS NULL",
  "not-applied": "unknown_at IS NULL",
  unknown: "unknown_at <= $1",
  "in-flight": "unknown_at > $1",
};

/**
 * Lists writes. The index holds only hashes of the search terms, and two terms may share a hash, so `scanFor` checks
 * each record that the index finds.
 */
export async function listWrites(database: Database, query: Query): Promise<Page<StoredWrite>> {
  const now = database.clock.now();
  const limit = Math.min(query.limit + 1, ROWS_AT_ONCE);
  const found = await scanFor(query, now, async (cursor) => {
    const writes = await candidates(database, { ...query, cursor, limit }, now);
    const last = writes.at(limit - 1);
    return { writes, next: last && positionOf(last.key, last.record.sentAt) };
  });
  return pageOf(found, query.limit);
}

async function candidates(database: Database, query: Query, now: Ms): Promise<StoredWrite[]> {
  const { state, find, cursor, limit } = query;
  const values: unknown[] = [now];
  const parameter = (value: unknown): string => `$${values.push(value)}`;
  const conditions = ["expires_at > $1"];
  if (state !== undefined) conditions.push(IN_STATE[state]);
  if (cursor !== undefined) {
    const position = [cursor.slice(0, TIME_DIGITS), cursor.slice(TIME_DIGITS)];
    conditions.push(`(sent_at, key) < (${position.map(parameter)})`);
  }
  const table = `${database.schema}.entries`;
  // OFFSET 0 makes Postgres plan the subquery by itself, so that it uses the index on `names`. Otherwise, because of
  // the ORDER BY and LIMIT below, it may scan all writes in order of time, hoping for an early match.
  const source =
    find === undefined
      ? table
      : `(SELECT * FROM ${table} WHERE names @> ${parameter([hashOf(find)])} OFFSET 0) named`;
  const rows = await database.query<EntryRow>(
    `SELECT ${ENTRY_COLUMNS} FROM ${source} WHERE sent_at IS NOT NULL AND ${conditions.join(" AND ")}
      ORDER BY sent_at DESC, key DESC LIMIT ${parameter(limit)}`,
    values,
    now + LIST_TIMEOUT,
  );
  return rows.flatMap((row) => writeIn(row.key, entryIn(row)) ?? []);
}

export async function countUnknownWrites(database: Database): Promise<UnknownCount> {
  const now = database.clock.now();
  const [{ unknown, oldest }] = await database.query<{ unknown: number; oldest: Ms | null }>(
    `SELECT count(*)::integer AS unknown, min(unknown_at) AS oldest FROM ${database.schema}.entries
      WHERE expires_at > $1 AND ${IN_STATE.unknown}`,
    [now],
    now + STORE_TIMEOUT,
  );
  return { unknown, oldestAge: oldest === null ? undefined : now - oldest };
}
