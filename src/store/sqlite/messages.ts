import { asBuffer, latin1Of } from "../../core/bytes.ts";
import type { Change, Entry } from "../../core/entry.ts";
import type { Ms } from "../../core/policy.ts";
import type { Membership, Range } from "../index/backend.ts";

// What crosses between the gateway's thread and the store's. Flat lists of plain values cross the
// fastest. A small body goes as Latin-1 text, because a Buffer would drag the whole of its pool along.
// A large one goes as bytes, which stay off the heap.

const MAX_TEXT_BYTES = 32 * 1024;

type RowBody = string | Uint8Array | null;

export interface ThreadOptions {
  readonly file: string;
  readonly maxBytes: number;
  /** Set for a thread that takes over from another. It opens that one's file, or none. */
  readonly fileId?: string;
}

export type Row = [revision: string, expiresAt: Ms, value: string, body: RowBody];
export type RowChange = [key: string, expected: string | null, restartsCount: boolean, ...(Row | [])];

export type RowSwap = [changes: RowChange[], pending: Membership | undefined, settles: boolean];
export type SwapResult = "applied" | "full" | [conflictingKey: string, row: Row | null, count?: number];

/** For each kind of request, one item and its result. A request has many items. */
export interface Operations {
  read: [key: string, row: Row | null];
  swap: [swap: RowSwap, result: SwapResult];
  count: [key: string, count: number | undefined];
  add: [addition: [set: string, members: readonly string[], until: Ms], done: unknown];
  remove: [removal: [set: string, members: readonly string[]], done: unknown];
  range: [query: [set: string, range: Range], members: string[]];
  size: [set: string, size: number];
  holdsWrites: [never, boolean];
  close: [never, never];
}

export type Request = {
  [Kind in keyof Operations]: { id: number; kind: Kind; items: Operations[Kind][0][]; deadline: Ms };
}[keyof Operations];

/** The reply with this id comes unasked, once the file is open. Its result is the `fileId`. */
export const OPENED = 0;

export type Reply = { id: number; results: unknown[] } | { id: number; failure: string };

export function rowChangeOf({ key, expected, next, restartsCount = false }: Change): RowChange {
  if (next === undefined) return [key, expected ?? null, restartsCount];
  const { revision, expiresAt, value, body } = next;
  return [key, expected ?? null, restartsCount, revision, expiresAt, value, rowBodyOf(body)];
}

export function entryOf(row: Row | null): Entry | undefined {
  if (row === null) return undefined;
  const [revision, expiresAt, value, body] = row;
  return { revision, expiresAt, value, body: bytesOf(body) };
}

export function rowBodyOf(body: Uint8Array | null | undefined): RowBody {
  if (!body) return null;
  return body.length <= MAX_TEXT_BYTES ? latin1Of(body) : body;
}

export function bytesOf(body: RowBody | undefined): Buffer | undefined {
  return typeof body === "string" ? Buffer.from(body, "latin1") : body ? asBuffer(body) : undefined;
}
