import { resolve } from "node:path";
import { createSecureContext } from "node:tls";
import { SettingsError } from "../config/parse.ts";
import { readPem } from "../config/pem.ts";
import type { Config } from "../config/schema.ts";
import type { Ms } from "../core/policy.ts";
import type { Backend } from "./index/backend.ts";
import { IndexedStore } from "./index/indexed-store.ts";
import type { Certificates } from "./redis/tls.ts";
import type { Runtime } from "./runtime.ts";
import { STORE_TIMEOUT, type Store } from "./store.ts";

type Say = (message: string) => void;

interface Opened extends Pick<Store, "now"> {
  holdsWrites(deadline: Ms): Promise<boolean>;
}

/** Opens the store that the settings name. Only that store's driver is loaded. */
export async function openStore(config: Config, runtime: Runtime, warn: Say, inform?: Say): Promise<Store> {
  const { store, storeMayForget: mayForget } = config;
  if (typeof store === "string")
    return new IndexedStore(await announced(await openFile(store, config), inform), runtime);
  const certificates = readCertificates(config);
  if ("schema" in store) {
    const { PostgresStore } = await import("./postgres/postgres-store.ts");
    return announced(await PostgresStore.open({ address: store, certificates, mayForget, warn }), inform);
  }
  const { RedisBackend } = await import("./redis/backend.ts");
  const backend = await RedisBackend.open({ address: store, certificates, mayForget, warn });
  return new IndexedStore(await announced(backend, inform), runtime);
}

async function announced<Kind extends Opened>(store: Kind, inform: Say | undefined): Promise<Kind> {
  // A store that is down has been reported, and may well hold writes.
  if (inform && !(await store.holdsWrites(store.now() + STORE_TIMEOUT).catch(() => true)))
    inform("The store is new or empty, so it knows of no earlier write.");
  return store;
}

export interface HeldStore {
  /** Rejects if the store's file is no longer the one that was opened. */
  check(): Promise<unknown>;
  close(): Promise<void>;
}

/** For the process that starts workers. A worker would take a lost file's successor for the store, and forget every write. */
export async function holdStoreFile(config: Config): Promise<HeldStore | undefined> {
  if (typeof config.store !== "string") return undefined;
  const backend = await openFile(config.store, config);
  return { check: () => backend.read([], backend.now() + STORE_TIMEOUT), close: () => backend.close() };
}

async function openFile(file: string, { maxStoreSize }: Config): Promise<Backend & Opened> {
  const { SqliteBackend } = await import("./sqlite/backend.ts");
  return SqliteBackend.open(resolve(file), maxStoreSize);
}

function readCertificates({ storeCa, storeTls }: Config): Certificates {
  const ca = storeCa && readPem("storeCa", storeCa);
  if (!storeTls) return { ca };
  const pair = { cert: readPem("storeTls.cert", storeTls.cert), key: readPem("storeTls.key", storeTls.key) };
  try {
    createSecureContext(pair);
  } catch (error) {
    throw new SettingsError(`storeTls: ${(error as Error).message}. Give a certificate and its own key`);
  }
  return { ca, ...pair };
}
