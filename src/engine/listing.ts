import { plainText } from "../json/text.ts";
import type { Listing } from "./entry.ts";
import type { Ms } from "./policy.ts";
import type { WriteFacts, WriteStatus } from "./record.ts";
import { apiIdOf, isFinal, isVoided, settledAt, stateOf } from "./record.ts";
import type { StoredWrite } from "./rules/snapshot.ts";
import type { Page, Query, UnknownCount } from "./store.ts";

// The filtering, ordering and paging behind `list` and `countUnknown`, which all stores share.

export const TIME_DIGITS = 16;

/**
 * Formats a whole number. It avoids `String(number)`, because V8 caches those results, and the cached strings make
 * garbage collection slower.
 */
export function digitsOf(number: number): string {
  return number.toFixed(0);
}

export function timeText(moment: Ms): string {
  return digitsOf(Math.round(moment * 1000)).padStart(TIME_DIGITS, "0");
}

/** Returns the sort key of an attempt in a list. Positions sort by the time of sending, and also serve as cursors. */
export function positionOf(key: string, sentAt: Ms): string {
  return timeText(sentAt) + key;
}

/** Returns the cursor that limits a list to the writes that were sent before this moment. */
export function cursorBefore(moment: Ms): string {
  return positionOf(`w:${"0".repeat(32)}`, Math.max(moment, 0));
}

/** A search term that every voided write is listed under. It starts with a tab, so no request id can equal it. */
export const VOIDED_NAME = "\tvoided";

export function listingOf({ requestId, contentKey, sentAt }: WriteFacts, status: WriteStatus): Listing {
  const id = apiIdOf(status);
  const third = isVoided(status) ? VOIDED_NAME : id && plainText(id);
  const names = third === undefined ? [requestId, contentKey] : [requestId, contentKey, third];
  // Nothing has been sent for a `reserved` write, so it expires without ever becoming unknown.
  const unknownAt = status.state === "reserved" ? Number.MAX_SAFE_INTEGER : settledAt(status);
  return { sentAt, unknownAt: isFinal(status) ? undefined : unknownAt, names };
}

function fits({ key, record }: StoredWrite, { state, find, cursor }: Query, now: Ms): boolean {
  return (
    (record.state !== "not-applied" || isVoided(record)) &&
    (cursor === undefined || positionOf(key, record.sentAt) < cursor) &&
    (state === undefined || stateOf(record, now) === state) &&
    (find === undefined || listingOf(record, record).names.includes(find))
  );
}

/**
 * Returns the page of writes after `cursor`, the latest first. The page may include writes that do not fit the query.
 * It may also be empty and still have a `next`.
 */
export type Scan = (cursor: string | undefined) => Promise<Page<StoredWrite>>;

/** Scans for the latest writes that fit the query, until there are no more or it has found more than `limit`. */
export async function scanFor(query: Query, now: Ms, scan: Scan): Promise<StoredWrite[]> {
  const found: StoredWrite[] = [];
  let { cursor } = query;
  do {
    const { writes, next } = await scan(cursor);
    found.push(...writes.filter((write) => fits(write, query, now)));
    cursor = next;
  } while (cursor !== undefined && cursor >= timeText(query.since ?? 0) && found.length <= query.limit);
  return found;
}

/** Sorts writes into a page, the latest first. If `writes` has an attempt twice, the later element is kept. */
export function pageOf(writes: readonly StoredWrite[], limit: number): Page<StoredWrite> {
  const byPosition = new Map(writes.map((write) => [positionOf(write.key, write.record.sentAt), write]));
  const all = [...byPosition].sort(([a], [b]) => (a < b ? 1 : -1));
  return { writes: all.slice(0, limit).map(([, write]) => write), next: all[limit] && all[limit - 1][0] };
}

export function unknownAmong(writes: readonly StoredWrite[], now: Ms): UnknownCount {
  const unknown = writes.filter(({ record }) => stateOf(record, now) === "unknown");
  const since = new Map(unknown.map(({ key, record }) => [key, settledAt(record)]));
  const oldest = [...since.values()].reduce((a, b) => Math.min(a, b), Number.POSITIVE_INFINITY);
  return { unknown: since.size, oldestAge: since.size > 0 ? now - oldest : undefined };
}
