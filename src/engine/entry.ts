import type { Ms } from "./policy.ts";

/** What a store keeps under one key. The store never looks inside `value` or `body`. */
export interface Entry {
  /** A revision is never used twice for one key, so an equal revision means that nothing has changed. */
  readonly revision: string;
  /** The record, as one line of JSON. */
  readonly value: string;
  readonly body?: Uint8Array;
  /** From this time on the entry counts as absent, even if the store has not deleted it yet. */
  readonly expiresAt: Ms;
  /**
   * For a write record, the values under which the store indexes it. A store may leave this field out when the entry is
   * read.
   */
  readonly listing?: Listing;
}

/** The values by which a store sorts and searches writes when it lists them. */
export interface Listing {
  readonly sentAt: Ms;
  /**
   * From this time on, the write is listed as unknown. For a write in flight, this is when its lease will end.
   * Undefined once the write is known to be applied or not applied.
   */
  readonly unknownAt: Ms | undefined;
  /** The terms that find the write in a search: its request id, its content key and, once applied, the API's id. */
  readonly names: readonly string[];
}

/** Every entry must have an expiry. An entry that should never expire is given this lifetime of 100 years. */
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
   * True if this change stores a new write under the key. The store counts the requests for each write, so it must
   * reset this key's count to 1.
   */
  readonly restartsCount?: boolean;
  /**
   * If true, and the key turns out to hold a write already, the store may add 1 to that write's count of requests. Such
   * a conflict usually means a retry, and counting it here saves a call of `Store.count`.
   */
  readonly countsConflict?: boolean;
}
