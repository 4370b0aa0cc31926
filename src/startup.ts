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

/** How long a shutdown waits for the last outcomes to be saved, for example while the store is unreachable. */
const LAST_SAVES: Ms = 5000;

export interface Outputs {
  /**
   * Where the journal is written. By default a gateway writes it to standard output, and the in-process library
   * (`writegate/guard`) writes none.
   */
  readonly journal?: Writable;
  /** Where warnings and other messages are written. The default is standard error. */
  readonly log?: Writable;
}

/** What `openServices` returns: the `Services` that requests use, and the parts needed to start and shut down. */
export interface OpenServices extends Services {
  readonly store: Store;
  readonly runtime: Runtime;
  readonly admin: Admin | undefined;
  readonly meter: Meter | undefined;
  /** Starts the admin listener, if there is one, and returns its URL. */
  listenToOperators(phase: () => Phase): Promise<string | undefined>;
  /** Waits briefly for the outcomes that are still being saved, and then closes the store and the other services. */
  close(): Promise<void>;
}

/**
 * Opens the store, the engine and the journal. `worker` is given if this is one of several worker processes. A worker
 * gets no admin listener of its own, and sends its metrics to the primary process through `worker.meter`.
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
    // This is imported on demand, so that the Postgres driver is loaded for receipts only if a route uses them.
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
