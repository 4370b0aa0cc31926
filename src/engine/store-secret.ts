import { FOREVER } from "./entry.ts";
import type { Ms } from "./policy.ts";
import type { Runtime } from "./runtime.ts";
import { STORE_TIMEOUT, type Store } from "./store.ts";
import { StoreError } from "./store-error.ts";

const KEY = "g:secret";
const RETRY: Ms = 250;
/** How often the stored secret is read again. If it has gone, because the store was emptied, it is stored anew. */
const REFRESH: Ms = 10_000;

export interface SecretHolder {
  readonly secret: string;
  use(secret: string): void;
}

/**
 * Makes all gateways on a store share one secret, such as the one that keys the journal's hashes. `holder` adopts the
 * stored secret, or stores its own if there is none. This is repeated periodically, until the returned function is
 * called.
 */
export async function shareSecret(holder: SecretHolder, store: Store, runtime: Runtime): Promise<() => void> {
  let stopped = false;
  let cancel: (() => void) | undefined;
  const share = async (): Promise<void> => {
    let pause = REFRESH;
    try {
      holder.use(await secretOf(store, holder.secret, runtime.token()));
    } catch (error) {
      // A failure of the store is not logged here, because the next write will meet it too and report it.
      if (!(error instanceof StoreError)) throw error;
      pause = RETRY;
    }
    if (!stopped) cancel = runtime.after(pause, () => void share(), true);
  };
  await share();
  return () => {
    stopped = true;
    cancel?.();
  };
}

async function secretOf(store: Store, offered: string, revision: string): Promise<string> {
  const deadline = store.now() + STORE_TIMEOUT;
  const next = { revision, value: JSON.stringify({ secret: offered }), expiresAt: deadline + FOREVER };
  const [found] = await store.read([KEY], deadline);
  const entry =
    found ?? (await store.swap([{ key: KEY, expected: undefined, next }], deadline))?.entry ?? next;
  return JSON.parse(entry.value).secret;
}
