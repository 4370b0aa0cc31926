import { resolve } from "node:path";
import { readPem } from "../config/pem.ts";
import type { Config } from "../config/schema.ts";
import type { Store } from "./store.ts";

/** Opens the store that the settings name. Only that store's driver is loaded. */
export async function openStore(config: Config, warn: (message: string) => void): Promise<Store> {
  const { store, storeCa, maxStoreSize } = config;
  if (typeof store === "string") {
    const { SqliteStore } = await import("./sqlite/sqlite-store.ts");
    return SqliteStore.open(resolve(store), maxStoreSize);
  }
  const { RedisStore } = await import("./redis/redis-store.ts");
  return RedisStore.open({ address: store, ca: storeCa && readPem("storeCa", storeCa), warn });
}
