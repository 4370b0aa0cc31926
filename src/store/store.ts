import type { Change, Entry } from "../core/entry.ts";
import type { Ms } from "../core/policy.ts";
import type { Findable, WriteState } from "../core/records.ts";
import { Snapshot, type StoredWrite } from "../core/snapshot.ts";

/**
 * All that the gate asks of a store. No rule about writes lives behind it.
 *
 * A call with a `deadline`, a moment on the store's clock, ends by then, and fails with a StoreError.
 * A swap that fails may have been applied, but never after both the failure and the deadline.
 */
export interface Store {
  /** Whether `swap` applies all of its changes or none. If not, it stops at the first conflict. */
  readonly atomic: boolean;
  /** The store's clock. It never gives the same moment twice, so it also orders writes. */
  now(): Ms;
  read(keys: readonly string[], deadline: Ms): Promise<(Entry | undefined)[]>;
  /** Applies the changes in order, durably. Returns the first entry that is not at its expected revision. */
  swap(changes: readonly Change[], deadline: Ms, event?: WriteEvent): Promise<Conflict | undefined>;
  /** Counts one more request for an entry, and leaves its revision alone. Undefined if it is absent. */
  count(key: string, deadline: Ms): Promise<number | undefined>;
  /** The writes of all gateways. Each is listed from its claim on, whatever becomes of its gateway. */
  list(query: Query): Promise<Page<StoredWrite>>;
  countUnknown(): Promise<UnknownCount>;
  close(): Promise<void>;
}

/** What a swap found in the place of the revision that it expected. */
export interface Conflict {
  readonly key: string;
  readonly entry: Entry | undefined;
  /**
   * A claim that expected its first key to be absent is most likely a retry. A store may count it in the same step, as
   * `count` would, and then this is the new count.
   */
  readonly count?: number;
}

/** What a swap does to the attempt that was sent at `sentAt`. A store indexes it for `list`, and waits for its replicas. */
export type WriteEvent = { readonly key: string; readonly sentAt: Ms } & (
  | { readonly kind: "claim"; readonly until: Ms }
  /** `settle` ends this gateway's own claim, and `resolve` an unknown outcome. `write` is what is left. */
  | { readonly kind: "settle" | "resolve"; readonly write: StoredWrite<Findable> | undefined }
);

export interface Query {
  readonly state?: WriteState;
  /** A request id, a content key, or the API's id as plain text. */
  readonly find?: string;
  readonly limit: number;
  /** The `next` of the page before. */
  readonly cursor?: string;
}

export interface Page<Write> {
  /** Latest first. */
  readonly writes: Write[];
  readonly next: string | undefined;
}

export interface UnknownCount {
  readonly unknown: number;
  readonly oldestAge: Ms | undefined;
}

export class StoreError extends Error {
  override readonly name = "StoreError";
}

/** Why a store that is set up to lose writes is not used. `fix` has the lines that set it up properly. */
export function forgetful(cause: string, fix: string): string {
  return `${cause}, and a write that it forgets is made twice. ${fix}. For development, set storeMayForget: true (WRITEGATE_STORE_MAY_FORGET)`;
}

/** How long one round of work may wait for the store. A caller must have its 503 within 2 s. */
export const STORE_TIMEOUT: Ms = 1500;

/**
 * Runs a rule, reads the keys that it asked for, and runs it again, until it asks for no more. A rule
 * that has asked for some may save itself the work, and return undefined.
 */
export async function readUntilComplete<T>(
  store: Pick<Store, "now" | "read">,
  deadline: Ms,
  rule: (snapshot: Snapshot) => T | undefined,
  known?: Conflict,
): Promise<T> {
  const snapshot = new Snapshot(store.now());
  if (known) snapshot.add([known.key], [known.entry], snapshot.now);
  for (;;) {
    const result = rule(snapshot);
    const keys = snapshot.takeUnread();
    if (keys.length === 0) return result as T;
    snapshot.add(keys, await store.read(keys, deadline), store.now());
  }
}

/** A clock that was set back by more than this is followed, for otherwise time would stand still. */
const SET_BACK: Ms = 1000;

/** Makes a clock that counts in milliseconds give a later moment on each call. */
export function strictlyRising(clock: () => Ms): () => Ms {
  let last = 0;
  return () => {
    const now = clock();
    last = now < last - SET_BACK ? now : Math.max(now, last + 0.001);
    return last;
  };
}
