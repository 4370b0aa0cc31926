import type { Change, Entry } from "./entry.ts";
import type { Ms } from "./policy.ts";
import type { WriteFacts, WriteState } from "./record.ts";
import { Snapshot, type StoredWrite } from "./rules/snapshot.ts";

/**
 * The operations that the engine needs from a store. A store contains no rules about writes.
 * A `deadline` is a moment on the store's clock. A call that has not finished by then fails with a StoreError. An error
 * from `swap` does not prove that nothing changed: the swap may have been applied already, or may be applied later. But
 * a failed swap cannot take effect after its deadline.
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
   */
  swap(changes: readonly Change[], deadline: Ms, event?: WriteEvent): Promise<Conflict | undefined>;
  /** Counts one more request for an entry without changing its revision. Returns undefined if the entry is absent. */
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
 * Runs a pure rule, and reads from the store whatever entries the rule needs.
 *
 * The rule looks keys up in a snapshot, which at first holds only the `known` entries. If the rule asks for keys that
 * have not been read yet, they are read into the snapshot and the rule runs again. This repeats until a run asks for no
 * new key, and that run's result is returned. The results of earlier runs are discarded, so they may be undefined.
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
    if (keys.length === 0) return result as T;
    const entries = await store.read(keys, deadline);
    for (const [at, key] of keys.entries()) snapshot.add(key, entries[at]);
    snapshot.now = store.now();
  }
}

/**
 * The largest backward jump of a clock that `strictlyRising` smooths over. After a backward jump, that function
 * advances time by only a microsecond per call until the real clock has caught up. After a large jump, time would thus
 * almost stand still for a long while, so a larger jump is followed at once.
 */
const SET_BACK: Ms = 1000;

/**
 * Wraps a millisecond clock so that each call returns a later time than the previous call, unless the clock jumps back
 * by more than `SET_BACK`.
 */
export function strictlyRising(clock: () => Ms): () => Ms {
  let last = 0;
  return () => {
    const now = clock();
    last = now < last - SET_BACK ? now : Math.max(now, last + 0.001);
    return last;
  };
}
