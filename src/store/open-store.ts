import { resolve } from "node:path";
import { readKeyPair } from "../config/key-pair.ts";
import { type Certificates, readPem } from "../config/pem.ts";
import type { Config } from "../config/schema.ts";
import type { Ms } from "../engine/policy.ts";
import { STORE_TIMEOUT, type Store } from "../engine/store.ts";

type StoreSettings = Pick<Config, "store" | "storeMayForget" | "maxStoreSize" | "storeCa" | "storeTls"> & {
  /**
   * True if the store must not be migrated to the current format. `writegate check` sets this, because it only tests
   * the store.
   */
  readonly keepsFormat?: boolean;
};
type Say = (message: string) => void;

interface Opened extends Store {
  holdsWrites(deadline: Ms): Promise<boolean>;
}

export async function openStore(settings: StoreSettings, warn: Say, inform?: Say): Promise<Store> {
  const store = await open(settings, warn);
  // If the store cannot be asked, it is assumed to hold writes, so that it is not wrongly announced as empty. The error
  // is dropped, because opening the store has already warned that it is down.
  if (inform && !(await store.holdsWrites(store.now() + STORE_TIMEOUT).catch(() => true)))
    inform("The store is new or empty, so it knows of no earlier write.");
  return store;
}

/** Drivers are imported on demand, so that only the one in use is loaded. */
async function open(settings: StoreSettings, warn: Say): Promise<Opened> {
  const { store: address, storeMayForget: mayForget, maxStoreSize, keepsFormat } = settings;
  if (typeof address === "string") {
    const { SqliteStore } = await import("./sqlite/sqlite-store.ts");
    return SqliteStore.open(resolve(address), maxStoreSize, keepsFormat);
  }
  const certificates = readCertificates(settings);
  if ("schema" in address) {
    const { PostgresStore } = await import("./postgres/postgres-store.ts");
    return PostgresStore.open({ address, certificates, mayForget, warn, keepsFormat });
  }
  const { RedisStore } = await import("./redis/redis-store.ts");
  return RedisStore.open({ address, certificates, mayForget, warn, keepsFormat });
}

export interface HeldStore {
  /** Rejects if the store's file is no longer the one that was opened. */
  check(): Promise<unknown>;
  close(): Promise<void>;
}

/**
 * Keeps an SQLite store open in the primary process, so that the primary notices if the file is deleted or replaced.
 * Otherwise a restarted worker would open a new file at the same path, and know of no earlier write.
 */
export async function holdStoreFile(settings: StoreSettings): Promise<HeldStore | undefined> {
  if (typeof settings.store !== "string") return undefined;
  const store = await open(settings, () => undefined);
  return { check: () => store.read([], store.now() + STORE_TIMEOUT), close: () => store.close() };
}

function readCertificates({ storeCa, storeTls }: StoreSettings): Certificates {
  const ca = storeCa && readPem("storeCa", storeCa);
  return { ca, ...(storeTls && readKeyPair("storeTls", storeTls)) };
}
