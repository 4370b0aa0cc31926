import type { Ms } from "./policy.ts";

/** What a store keeps under one key. It never looks inside `value` or `body`. */
export interface Entry {
  /** A revision is never used twice for one key, so an equal revision means that nothing has changed. */
  readonly revision: string;
  /** The record, as one line of JSON. */
  readonly value: string;
  readonly body?: Uint8Array;
  /** From this time on the entry counts as absent, even if the store has not deleted it yet. */
  readonly expiresAt: Ms;
  /** Tells the store how to index a write record. A store need not return it when the entry is read. */
  readonly listing?: Listing;
}

/** The values by which a store sorts and searches writes when it lists them. */
export interface Listing {
  readonly sentAt: Ms;
  /**
   * The time from which the write is listed as unknown, such as the end of its lease. It is undefined once the write is
   * known to be applied or not applied.
   */
  readonly unknownAt: Ms | undefined;
  /** The terms that find the write in a search: its request id, its content key and, once applied, the API's id. */
  readonly names: readonly string[];
}

/** The lifetime of an entry that must last as long as the store, because every entry needs an expiry. */
export const FOREVER: Ms = 100 * 365 * 86_400_000;

/** An expected revision that matches any entry, or none, and so makes a change unconditional. */
export const ANY = "*";

/**
 * Replaces an entry if it is still at the `expected` revision. An undefined `expected` requires the key to be absent,
 * and an undefined `next` deletes the entry.
 */
export interface Change {
  readonly key: string;
  readonly expected: string | undefined;
  readonly next: Entry | undefined;
  /**
   * True if this change stores a new write under the key. The store keeps a count of the requests for each write, and
   * then restarts that count at 1.
   */
  readonly restartsCount?: boolean;
  /**
   * True if a conflict at this key most likely means that the request is a retry. The store may then add 1 to the
   * entry's count of requests in the same round trip, which saves a separate call of `Store.count`.
   */
  readonly countsConflict?: boolean;
}
