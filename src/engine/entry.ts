import type { Ms } from "./policy.ts";

/** What a store keeps under one key. It never looks inside `value` or `body`. */
export interface Entry {
  /** Never used twice for one key, so an equal revision means that nothing has changed. */
  readonly revision: string;
  /** One line of JSON. */
  readonly value: string;
  readonly body?: Uint8Array;
  /** From then on the entry is absent, whether or not it has been swept. */
  readonly expiresAt: Ms;
  /** A write record has this when it is handed to the store, which need not hand it back. */
  readonly listing?: Listing;
}

/** What a store lists and finds one attempt of a write by. */
export interface Listing {
  readonly sentAt: Ms;
  /** From when the write is unknown, if its record stays as it is. An applied write has no such time. */
  readonly unknownAt: Ms | undefined;
  /** Its request id, its content key and, once it is applied, the API's id. */
  readonly names: readonly string[];
}

/** As an expected revision: whatever is there. */
export const ANY = "*";

/** Replaces an entry if it is still at the `expected` revision. Undefined means absent, on both sides. */
export interface Change {
  readonly key: string;
  readonly expected: string | undefined;
  readonly next: Entry | undefined;
  /** The key now holds another write, so its count of requests starts again at 1. */
  readonly restartsCount?: boolean;
  /** A conflict here most likely shows a retry, so a store may count that request in the same step. */
  readonly countsConflict?: boolean;
}
