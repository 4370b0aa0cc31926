import type { Writable } from "node:stream";
import type { Admin, Phase } from "./admin/admin.ts";
import { type Meter, sampleOf } from "./admin/meter.ts";
import { Routes } from "./config/routes.ts";
import type { Config } from "./config/schema.ts";
import type { Ms } from "./core/policy.ts";
import { Gate } from "./gate/gate.ts";
import { Registry } from "./gate/registry.ts";
import { SharedCache } from "./gate/shared-cache.ts";
import { shareSecret } from "./gate/store-secret.ts";
import type { GuardDeps } from "./guard/context.ts";
import { Identifier } from "./guard/identity/identifier.ts";
import { Peers } from "./guard/peers.ts";
import { Journal } from "./journal/journal.ts";
import type { Log } from "./journal/log.ts";
import { Inspector } from "./protocols/inspect/inspector.ts";
import { Protocols } from "./protocols/protocols.ts";
import { openStore } from "./store/open-store.ts";
import { type Runtime, systemRuntime } from "./store/runtime.ts";
import type { Store } from "./store/store.ts";

/** How long a shutdown waits for a store that is down. */
const LAST_SAVES: Ms = 5000;

export interface Outputs {
  /** Default: standard output. */
  readonly journal?: Writable;
  /** Default: standard error. */
  readonly log?: Writable;
}

/** All that any transport needs behind it. */
export interface Parts {
  readonly deps: GuardDeps;
  readonly store: Store;
  readonly runtime: Runtime;
  readonly peers: Peers;
  readonly admin: Admin | undefined;
  readonly meter: Meter | undefined;
  /** Starts the admin listener, if there is one, and returns its URL. */
  listenToOperators(phase: () => Phase): Promise<string | undefined>;
  /** Saves the last outcomes, and closes the store. */
  close(): Promise<void>;
}

/** A worker has no admin listener, but may have a `meter` that reports to its primary's. */
export async function openParts(
  config: Config,
  output: Writable,
  log: Log,
  worker?: { readonly meter: Meter | undefined },
): Promise<Parts> {
  const routes = new Routes(config);
  const admin = worker ? undefined : await adminFor(config);
  const meter = worker?.meter ?? admin;
  const runtime = runtimeFor(log, meter);
  const store = await openStore(
    config,
    runtime,
    (message) => log.warnOnce(message),
    (message) => log.info(message),
  );
  const gate = new Gate(store, runtime, config.maxWaiters);
  const journal = new Journal(output, log, meter && ((entry) => meter.count(sampleOf(entry))));
  const peers = new Peers(new Registry(store, runtime), config, routes, log);
  const inspector = new Inspector();
  const protocols = new Protocols(new SharedCache(store, runtime), gate, log);
  const identifier = new Identifier(
    async (source) => (await import("./transports/jwks.ts")).readKeySet(source),
    log,
  );

  const sharing = shareSecret(journal.pseudonyms, store, runtime);
  const close = async (): Promise<void> => {
    (await sharing)();
    const unsaved = await gate.close(LAST_SAVES);
    if (unsaved > 0) log.warn(`${unsaved} outcomes could not be saved, so those writes count as unknown`);
    inspector.close();
    await Promise.all([admin?.close(), peers.close()]);
    await store.close();
    journal.close();
  };
  try {
    await protocols.loadFor(routes.all());
    await Promise.all([peers.start(), sharing]);
  } catch (error) {
    await close();
    throw error;
  }
  return {
    deps: { routes, protocols, identifier, inspector, peers, gate, journal, log },
    store,
    runtime,
    peers,
    admin,
    meter,
    listenToOperators: async (phase) => admin?.listen({ store, runtime, journal, log, phase }),
    close,
  };
}

/** Its modules are loaded only if it is on. */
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
