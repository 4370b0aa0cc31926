import type { Phase } from "./admin/admin.ts";
import type { Meter } from "./admin/meter.ts";
import { checkChange } from "./config/changes.ts";
import { describe } from "./config/describe.ts";
import { checkMovedRoutes } from "./config/moved-routes.ts";
import { SettingsError } from "./config/parse.ts";
import { Routes } from "./config/routes.ts";
import type { Config } from "./config/schema.ts";
import { checkStoreKeys, dropsKey } from "./config/store-keys.ts";
import { StoreError } from "./engine/store-error.ts";
import { shareSecret } from "./engine/store-secret.ts";
import { UnknownWrites } from "./engine/unknown-writes.ts";
import { Breakers } from "./http/breakers.ts";
import { Settler } from "./http/settler.ts";
import { Journal } from "./journal/journal.ts";
import { Log } from "./journal/log.ts";
import { withHttp } from "./protocols.ts";
import { Listener } from "./proxy/server.ts";
import { ProxySettings } from "./proxy/settings.ts";
import { adminFor, type Outputs, openServices, runtimeFor } from "./startup.ts";
import { openStore } from "./store/open-store.ts";

export interface Gateway {
  /** The gateway's URL, with the real port if `listen` asked for port 0. */
  readonly url: string;
  /** Where the admin listener is, if `admin` is set. */
  readonly adminUrl: string | undefined;
  /** Stops accepting requests, lets the writes in flight finish, and stores their outcomes. */
  close(): Promise<void>;
}

export interface RunningGateway extends Gateway {
  /**
   * Prepares a reload, and returns a function that switches to the new settings. The old ones apply until that is
   * called. Throws a SettingsError if the new ones cannot be used. One reload must end before the next is prepared.
   */
  prepare(config: Config): Promise<() => void>;
}

/** The options of a gateway that is one of several worker processes on a port. A worker has no admin listener. */
export interface AsWorker {
  /** True if this worker prints no start-up lines, because another one does. */
  readonly quiet: boolean;
  readonly meter: Meter | undefined;
}

/**
 * The advice in the error for starting the proxy on Bun or Deno. The proxy runs only on Node, because it relies on
 * Node's sockets to tell whether a request was sent and whether an answer was delivered.
 */
const ONLY_THE_GUARD = "Start it with node, or use writegate/guard, which also runs on Bun and Deno";

export const NO_MORE_RELOADS = "the gateway is shutting down";

/** Opens the store, the engine and the journal, and then starts the proxy's listener. */
export async function startGateway(
  config: Config,
  outputs: Outputs = {},
  worker?: AsWorker,
): Promise<RunningGateway> {
  const other = ["bun", "deno"].find((name) => name in process.versions);
  if (other) throw new SettingsError(`the gateway needs Node, and this is ${other}. ${ONLY_THE_GUARD}`);
  const log = new Log(outputs.log ?? process.stderr).holdBack(worker?.quiet ?? false);
  let settings = new ProxySettings(config, new Routes(config));
  const services = await openServices(config, outputs.journal ?? process.stdout, log, worker);
  const deps = await withHttp(services);
  const { store, runtime, formerRoutes, admin, meter } = services;
  const { routes } = settings;
  let phase: Phase = "starting";

  try {
    (await deps.receipts.prepare(routes.all()))();
    const breakers = new Breakers(log, (open) => meter?.showBreakers(open));
    breakers.use(routes);
    const settler = new Settler(new UnknownWrites(store, runtime), { ...deps, breakers });
    const listener = new Listener(settings, { ...deps, routes, breakers });
    // The admin listener starts first, so that no write is accepted by a gateway that then fails to start.
    const adminUrl = await services.listenToOperators(() => phase);
    const url = await listener.listen();
    phase = "ready";
    settler.use(settings);
    log.begin(describe(config, routes, url) + (adminUrl ? `\n  admin     ${adminUrl}` : ""));

    const prepare = async (nextConfig: Config): Promise<() => void> => {
      const next = new ProxySettings(nextConfig, new Routes(nextConfig));
      checkChange(settings.config, nextConfig);
      await Promise.all([
        checkMovedRoutes(store, settings.routes, next.routes),
        dropsKey(settings.config, nextConfig) && checkStoreKeys(store, nextConfig),
      ]).catch((error: unknown) => {
        throw error instanceof StoreError ? new SettingsError(`the store failed: ${error.message}`) : error;
      });
      await deps.protocols.loadFor(next.routes.all());
      const takeReceipts = await deps.receipts.prepare(next.routes.all());
      const takeKeying = await formerRoutes.prepare(nextConfig, next.routes);
      if (phase !== "ready") throw new SettingsError(NO_MORE_RELOADS);
      return () => {
        if (phase !== "ready") return;
        settings = next;
        takeReceipts();
        listener.use(next);
        takeKeying();
        breakers.use(next.routes);
        settler.use(next);
        admin?.use(nextConfig);
      };
    };
    let closing: Promise<void> | undefined;
    const close = (): Promise<void> => {
      phase = "draining";
      closing ??= Promise.all([settler.close(), listener.drain()]).then(async () => {
        deps.inspector.close();
        await deps.receipts.close();
        return services.close();
      });
      return closing;
    };
    return { url, adminUrl, prepare, close };
  } catch (error) {
    await deps.receipts.close();
    await services.close();
    throw error;
  }
}

export interface LoneAdmin {
  readonly url: string;
  readonly meter: Meter;
  use(config: Config): void;
  close(): Promise<void>;
}

/** Starts the admin listener without a proxy, for the primary process that supervises the workers. */
export async function startLoneAdmin(
  config: Config,
  log: Log,
  phase: () => Phase,
): Promise<LoneAdmin | undefined> {
  const admin = await adminFor(config);
  if (!admin) return undefined;
  const runtime = runtimeFor(log, admin);
  // The store's warnings are discarded here, because the worker processes open the same store and print them.
  const store = await openStore(config, () => undefined);
  const journal = new Journal(process.stdout, log);
  const stopSharing = await shareSecret(journal.pseudonyms, store, runtime);
  const close = async (): Promise<void> => {
    stopSharing();
    await admin.close();
    await store.close();
    journal.close();
  };
  try {
    const url = await admin.listen({ store, runtime, journal, log, phase });
    return { url, meter: admin, use: (next) => admin.use(next), close };
  } catch (error) {
    await close();
    throw error;
  }
}
