import type { Change, Entry } from "./entry.ts";
import type { Ms } from "./policy.ts";
import type { WriteFacts, WriteState } from "./record.ts";
import { Snapshot, type StoredWrite } from "./rules/snapshot.ts";

/**
 * The operations that the engine needs from a store. A store contains no rules about writes.
 * A call fails with a StoreError if it has not finished by its `deadline`, which is a moment on the store's clock.
 */
export interface Store {
  /**
   * True if `swap` applies either all of its changes or none. Otherwise it applies them one by one, and the changes
   * before a conflict stay applied.
   */
  readonly atomic: boolean;
  /** The store's clock. It never gives the same moment twice, so it also orders writes. */
  now(): Ms;
  read(keys: readonly string[], deadline: Ms): Promise<(Entry | undefined)[]>;
  /**
   * Applies the changes in order, durably. Returns undefined if all were applied, or else the first entry that was not
   * at its expected revision.
   * A swap that throws may have been applied already, or may still be applied until its deadline. The store must
   * ensure that it cannot take effect after that.
   */
  swap(changes: readonly Change[], deadline: Ms, event?: WriteEvent): Promise<Conflict | undefined>;
  /**
   * Increments the entry's request counter and returns the new count, or undefined if the entry is absent. The entry's
   * revision does not change.
   */
  count(key: string, deadline: Ms): Promise<number | undefined>;
  /** Lists the writes of all gateways. A write is listed from the moment of its claim, even if its gateway dies. */
  list(query: Query): Promise<Page<StoredWrite>>;
  countUnknown(): Promise<UnknownCount>;
  close(): Promise<void>;
}

/** A key, and the entry that the store holds under it, if any. */
export interface KeyedEntry {
  readonly key: string;
  readonly entry: Entry | undefined;
}

/** Where a swap failed: the key that was not at the expected revision. */
export interface Conflict extends KeyedEntry {
  /**
   * How many requests the write has now had. It is set only if the store counted the present request (see
   * `Change.countsConflict`).
   */
  readonly count?: number;
}

/**
 * Tells the store that a swap saves a claim or an outcome. Losing either could cause a duplicate, so the store waits
 * for its replicas before it answers. A store that is full still accepts an outcome.
 */
export interface WriteEvent {
  readonly kind: "claim" | "outcome";
  readonly key: string;
  readonly attempt: Pick<WriteFacts, "sentAt" | "requestId" | "contentKey">;
}

export interface Query {
  /** A hint that writes sent before this time are not wanted. A store may skip them, but may also return them. */
  readonly since?: Ms;
  readonly state?: WriteState;
  /**
   * Lists only the writes that have this request id, content key, or id from the API. The API's id is given as plain
   * text, not as JSON.
   */
  readonly find?: string;
  readonly limit: number;
  /** Where to continue: the `next` value of the previous page. */
  readonly cursor?: string;
}

export interface Page<Write> {
  /** The writes, the latest first. */
  readonly writes: Write[];
  readonly next: string | undefined;
}

export interface UnknownCount {
  readonly unknown: number;
  readonly oldestAge: Ms | undefined;
}

/**
 * How long a request may wait for the store in one round of reading and claiming. It is short enough that a caller gets
 * its 503 within 2 s if the store hangs.
 */
export const STORE_TIMEOUT: Ms = 1500;

/**
 * Runs a pure rule on a snapshot of the store, and returns its result. If the rule asks for keys that the snapshot
 * lacks, they are read and the rule runs again. `known` holds entries that have been read already.
 */
export async function readUntilComplete<T>(
  store: Pick<Store, "now" | "read">,
  deadline: Ms,
  rule: (snapshot: Snapshot) => T | undefined,
  known: readonly KeyedEntry[] = [],
): Promise<T> {
  const snapshot = new Snapshot(store.now());
  for (const { key, entry } of known) snapshot.add(key, entry);
  for (;;) {
    const result = rule(snapshot);
    const keys = snapshot.takeUnread();
    // If the rule asked for no unread keys, its result is final. Otherwise the result is discarded, and may be
    // undefined.
    if (keys.length === 0) return result as T;
    const entries = await store.read(keys, deadline);
    for (const [at, key] of keys.entries()) snapshot.add(key, entries[at]);
    snapshot.now = store.now();
  }
}

const SET_BACK: Ms = 1000;

/**
 * Wraps a millisecond clock so that each call returns a later time than the previous call, unless the clock jumps back
 * by more than `SET_BACK`.
 */
export function strictlyRising(clock: () => Ms): () => Ms {
  let last = 0;
  return () => {
    const now = clock();
    // After a small backward jump, the returned time almost stands still until the clock catches up. After a large
    // jump, catching up would take too long, so the returned time jumps back too.
    last = now < last - SET_BACK ? now : Math.max(now, last + 0.001);
    return last;
  };
}
