import { digest } from "../util/digest.ts";
import { ANY } from "./entry.ts";
import type { Ms } from "./policy.ts";
import { logStoreError, type Runtime } from "./runtime.ts";
import { STORE_TIMEOUT, type Store } from "./store.ts";

/**
 * Saves facts that a gateway has learned about the API. They are kept in the store, so they survive a restart and other
 * gateways can read them.
 */
export class Notes {
  private readonly store: Store;
  private readonly runtime: Runtime;

  constructor(store: Store, runtime: Runtime) {
    this.store = store;
    this.runtime = runtime;
  }

  /** Returns the value that is stored under `subject`, if any. It rejects with a StoreError if the store fails. */
  async get<Value>(subject: readonly string[]): Promise<Value | undefined> {
    const [entry] = await this.store.read([keyOf(subject)], this.store.now() + STORE_TIMEOUT);
    return entry && JSON.parse(entry.value);
  }

  /** Works like `get`, but wraps the result in `{ value }`. If the store fails, it logs that and returns undefined. */
  read(subject: readonly string[]): Promise<{ value: unknown } | undefined> {
    return this.get(subject).then(
      (value) => ({ value }),
      (error: unknown) => logStoreError(this.runtime, error),
    );
  }

  async write(subject: readonly string[], value: unknown, lifetime: Ms): Promise<boolean> {
    const { store, runtime } = this;
    const now = store.now();
    const next = { revision: runtime.token(), value: JSON.stringify(value), expiresAt: now + lifetime };
    return store.swap([{ key: keyOf(subject), expected: ANY, next }], now + STORE_TIMEOUT).then(
      () => true,
      (error: unknown) => logStoreError(runtime, error) ?? false,
    );
  }

  /**
   * Replaces the value under `subject` with `next(value)`, and tries again if another gateway has changed it meanwhile.
   * A value that stays the same is not written. It rejects with a StoreError if the store fails.
   */
  async update<Value>(
    subject: readonly string[],
    lifetime: Ms,
    next: (value: Value | undefined) => Value | undefined,
  ): Promise<Value | undefined> {
    const { store, runtime } = this;
    const key = keyOf(subject);
    const deadline = store.now() + STORE_TIMEOUT;
    let [entry] = await store.read([key], deadline);
    // This loop cannot run for ever, because `store.swap` rejects once the deadline has passed.
    for (;;) {
      const value = next(entry && JSON.parse(entry.value));
      const text = JSON.stringify(value);
      if (value === undefined || text === entry?.value) return value;
      const changed = { revision: runtime.token(), value: text, expiresAt: store.now() + lifetime };
      const conflict = await store.swap([{ key, expected: entry?.revision, next: changed }], deadline);
      if (conflict === undefined) return value;
      entry = conflict.entry;
    }
  }
}

function keyOf(subject: readonly string[]): string {
  return `n:${digest(subject)}`;
}
