import type { Writable } from "node:stream";
import type { Admin, Phase } from "./admin/admin.ts";
import { type Meter, sampleOf } from "./admin/meter.ts";
import { FormerRoutes } from "./config/former-routes.ts";
import { Registry } from "./config/registry.ts";
import { Routes } from "./config/routes.ts";
import type { Config } from "./config/schema.ts";
import { Engine } from "./engine/engine.ts";
import { Notes } from "./engine/notes.ts";
import type { Ms } from "./engine/policy.ts";
import { type Runtime, systemRuntime } from "./engine/runtime.ts";
import type { Store } from "./engine/store.ts";
import { shareSecret } from "./engine/store-secret.ts";
import type { Services } from "./flow/dependencies.ts";
import { Journal } from "./journal/journal.ts";
import type { Log } from "./journal/log.ts";
import { openStore } from "./store/open-store.ts";
import { PostgresTransaction } from "./store/receipts/transaction.ts";

/** How long a shutdown waits for a store that is down. */
const LAST_SAVES: Ms = 5000;

export interface Outputs {
  /** Where the journal is written. By default a gateway uses standard output, and a guard keeps no journal. */
  readonly journal?: Writable;
  /** Where warnings and other messages are written. The default is standard error. */
  readonly log?: Writable;
}

/** The services, and what their owner needs to run and to stop them. */
export interface OpenServices extends Services {
  readonly store: Store;
  readonly runtime: Runtime;
  readonly admin: Admin | undefined;
  readonly meter: Meter | undefined;
  /** Starts the admin listener, if there is one, and returns its URL. */
  listenToOperators(phase: () => Phase): Promise<string | undefined>;
  /** Saves the last outcomes, and closes the store. */
  close(): Promise<void>;
}

/**
 * Opens the store, the engine and the journal. A worker process has no admin listener, but may have a `meter` that
 * reports its metrics to the primary process.
 */
export async function openServices(
  config: Config,
  output: Writable | undefined,
  log: Log,
  worker?: { readonly meter: Meter | undefined },
): Promise<OpenServices> {
  const routes = new Routes(config);
  const admin = worker ? undefined : await adminFor(config);
  const meter = worker?.meter ?? admin;
  const runtime = runtimeFor(log, meter);
  const store = await openStore(
    config,
    (message) => log.warnOnce(message),
    (message) => log.info(message),
  );
  const engine = new Engine(store, runtime, config.maxWaiters);
  const journal = new Journal(output, log, meter && ((entry) => meter.count(sampleOf(entry))));
  const formerRoutes = new FormerRoutes(new Registry(store, runtime), config, routes, log);

  const sharing = shareSecret(journal.pseudonyms, store, runtime);
  const close = async (): Promise<void> => {
    (await sharing)();
    const unsaved = await engine.close(LAST_SAVES);
    if (unsaved > 0) log.warn(`${unsaved} outcomes could not be saved, so those writes count as unknown`);
    await Promise.all([admin?.close(), formerRoutes.close()]);
    await store.close();
    journal.close();
  };
  await Promise.all([formerRoutes.start(), sharing]).catch(async (error: unknown) => {
    await close();
    throw error;
  });
  const listenToOperators: OpenServices["listenToOperators"] = async (phase) =>
    admin?.listen({ store, runtime, journal, log, phase });
  const notes = new Notes(store, runtime);
  return {
    routes,
    formerRoutes,
    engine,
    notes,
    // The driver is loaded only if a route needs it.
    loadReceipts: async () => (await import("./store/receipts/table.ts")).PostgresReceipts.open,
    transactionOn: (client) => new PostgresTransaction(client, () => store.now()),
    journal,
    log,
    store,
    runtime,
    admin,
    meter,
    listenToOperators,
    close,
  };
}

/** Creates the admin listener if `admin` is set. Its modules are loaded only in that case. */
export async function adminFor(config: Config): Promise<Admin | undefined> {
  if (!config.admin) return undefined;
  const { Admin } = await import("./admin/admin.ts");
  return new Admin(config, config.admin);
}

export function runtimeFor(log: Log, meter: Meter | undefined): Runtime {
  return systemRuntime((error) => {
    log.warnRarely(`the store failed: ${error.message}`);
    meter?.countStoreErrors(1);
  });
}
