import type { Change, Entry, Listing } from "../../engine/entry.ts";
import type { Ms } from "../../engine/policy.ts";
import type { Query, UnknownCount } from "../../engine/store.ts";
import { asBuffer, latin1Of } from "../../util/bytes.ts";
import { labelsOf } from "../labels.ts";

// This file defines the messages between the gateway's thread and SQLite's thread. They use flat arrays of plain
// values, which are the fastest to copy.

const MAX_TEXT_BYTES = 32 * 1024;

type RowBody = string | Uint8Array | null;

export interface ThreadOptions {
  readonly file: string;
  readonly maxBytes: number;
  readonly keepsFormat?: boolean;
  /**
   * The device and inode of the database file. It is set only for a thread that replaces one which has ended. The new
   * thread fails if a different file is now at that path.
   */
  readonly fileId?: string;
}

export type Row = [revision: string, expiresAt: Ms, value: string, body: RowBody];
/** The columns by which a write is listed. The time of sending is in microseconds. */
export type RowListing = [sentAt: number | null, unknownAt: Ms | null, labels: string | null];
export type RowChange = [
  key: string,
  expected: string | null,
  restartsCount: boolean,
  countsConflict: boolean,
  ...([...Row, ...RowListing] | []),
];

export type RowSwap = [changes: RowChange[], isOutcome: boolean];
export type SwapResult = "applied" | "full" | [conflictingKey: string, row: Row | null, count?: number];

export interface Search extends Omit<Query, "find"> {
  readonly label: string | undefined;
}

export interface Found {
  readonly rows: [key: string, row: Row][];
  readonly next: string | undefined;
}

/** Maps each kind of request to the types of its items and of their results. One request carries many items. */
export interface Operations {
  read: [key: string, row: Row | null];
  swap: [swap: RowSwap, result: SwapResult];
  count: [key: string, count: number | undefined];
  scan: [search: Search, found: Found];
  countUnknown: [never, UnknownCount];
  holdsWrites: [never, boolean];
  close: [never, never];
}

export type ThreadRequest = {
  [Kind in keyof Operations]: { id: number; kind: Kind; items: Operations[Kind][0][]; deadline: Ms };
}[keyof Operations];

/** The id of the message that the thread sends by itself once the file is open. Its result is the `fileId`. */
export const OPENED = 0;

export type ThreadReply = { id: number; results: unknown[] } | { id: number; failure: string };

export function rowChangeOf({
  key,
  expected,
  next,
  restartsCount = false,
  countsConflict = false,
}: Change): RowChange {
  if (next === undefined) return [key, expected ?? null, restartsCount, countsConflict];
  const { revision, expiresAt, value, body, listing } = next;
  const [sentAt, unknownAt, labels] = rowListingOf(listing);
  return [
    key,
    expected ?? null,
    restartsCount,
    countsConflict,
    revision,
    expiresAt,
    value,
    rowBodyOf(body),
    sentAt,
    unknownAt,
    labels,
  ];
}

export function rowListingOf(listing: Listing | undefined): RowListing {
  if (listing === undefined) return [null, null, null];
  return [Math.round(listing.sentAt * 1000), listing.unknownAt ?? null, labelsOf(listing.names)];
}

export function entryOf(row: Row | null): Entry | undefined {
  if (row === null) return undefined;
  const [revision, expiresAt, value, body] = row;
  return { revision, expiresAt, value, body: bytesOf(body) };
}

export function rowBodyOf(body: Uint8Array | null | undefined): RowBody {
  if (!body) return null;
  // A small body is sent to the other thread as text, because sending a small Buffer would copy the whole shared pool
  // that it is a slice of. A large body is sent as bytes, which stay off the JavaScript heap.
  return body.length <= MAX_TEXT_BYTES ? latin1Of(body) : body;
}

export function bytesOf(body: RowBody | undefined): Buffer | undefined {
  return typeof body === "string" ? Buffer.from(body, "latin1") : body ? asBuffer(body) : undefined;
}
