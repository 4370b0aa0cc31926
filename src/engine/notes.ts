import { digest } from "../util/digest.ts";
import { ANY } from "./entry.ts";
import type { Ms } from "./policy.ts";
import { logStoreError, type Runtime } from "./runtime.ts";
import { STORE_TIMEOUT, type Store } from "./store.ts";

/** What one gateway has learned of the API, kept in the store for the others and for after a restart. */
export class Notes {
  private readonly store: Store;
  private readonly runtime: Runtime;

  constructor(store: Store, runtime: Runtime) {
    this.store = store;
    this.runtime = runtime;
  }

  /** Undefined if the store fails. Otherwise `value` is what was written under this subject, if anything. */
  async read(subject: readonly string[]): Promise<{ value: unknown } | undefined> {
    const { store, runtime } = this;
    return store.read([keyOf(subject)], store.now() + STORE_TIMEOUT).then(
      ([entry]) => ({ value: entry && JSON.parse(entry.value) }),
      (error: unknown) => logStoreError(runtime, error),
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
}

function keyOf(subject: readonly string[]): string {
  return `n:${digest(subject)}`;
}
