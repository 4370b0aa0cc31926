import { createHash } from "node:crypto";
import type { Change, Entry } from "../../engine/entry.ts";
import { timeText } from "../../engine/listing.ts";
import type { Ms } from "../../engine/policy.ts";

export const ENTRY_COLUMNS = "key, revision, expires_at, value, body";

export interface EntryRow {
  readonly key: string;
  readonly revision: string;
  readonly expires_at: Ms;
  readonly value: string;
  readonly body: Buffer | null;
}

export function entryIn({ revision, expires_at: expiresAt, value, body }: EntryRow): Entry {
  return { revision, expiresAt, value, body: body ?? undefined };
}

/** Returns a change's fields, in the order of the array parameters of the SQL function `change_entries`. */
export function fieldsOf({ key, expected, restartsCount = false, next }: Change): unknown[] {
  const listing = next?.listing;
  return [
    key,
    expected,
    restartsCount,
    next?.revision,
    next?.expiresAt,
    next?.value,
    next?.body,
    listing && timeText(listing.sentAt),
    listing?.unknownAt,
    listing && `{${listing.names.map(hashOf)}}`,
  ];
}

/**
 * Hashes a search term, such as a request id, for the index. The term itself may be too long for an index, or hold a
 * NUL, which Postgres rejects.
 */
export function hashOf(name: string): number {
  return createHash("sha256").update(name).digest().readInt32BE();
}
