import { parseSettings, SettingsError } from "../config/parse.ts";
import type { Config, Settings } from "../config/schema.ts";
import { UnknownWrites } from "../engine/unknown-writes.ts";
import { Settler } from "../http/settler.ts";
import { Log } from "../journal/log.ts";
import { withHttp } from "../protocols.ts";
import { type OpenServices, type Outputs, openServices } from "../startup.ts";
import { type Completed, Once } from "./functions/once.ts";
import type { FunctionCall, Work } from "./functions/options.ts";
import { FunctionWrites } from "./functions/writes.ts";
import { InProcess } from "./in-process.ts";

/**
 * The settings for listening on a port and connecting to an upstream. Only the proxy does those things, so the
 * in-process library rejects these settings.
 */
export const OF_SOCKETS = [
  "upstream",
  "upstreamCa",
  "upstreamTls",
  "upstreamKeepAlive",
  "preserveHost",
  "listen",
  "workers",
  "keepAlive",
  "tls",
  "cors",
  "bodyTimeout",
] as const;

export type GuardSettings = Omit<Settings, (typeof OF_SOCKETS)[number]>;

/** A placeholder for `upstream`, which the settings schema requires. A guard never connects to it. */
export const NO_UPSTREAM = "http://in-process.invalid";

/**
 * A started guard, which is writegate running without a proxy in front of an API. The library uses one, and so does the
 * sidecar process that serves programs in other languages.
 */
export interface OpenGuard {
  readonly host: InProcess;
  readonly adminUrl: string | undefined;
  once(call: FunctionCall, work: Work<unknown>): Promise<Completed>;
  close(): Promise<void>;
}

export async function openGuard(settings: GuardSettings, outputs: Outputs): Promise<OpenGuard> {
  const stray = OF_SOCKETS.find((name) => (settings as Partial<Settings>)[name] !== undefined);
  if (stray)
    throw new SettingsError(`${stray}: a guard has no socket of its own. Leave it out, or use createGateway`);
  const config = parseSettings({
    ...settings,
    upstream: NO_UPSTREAM,
    preserveHost: false,
    listen: 0,
  });
  if (config.routes.some(({ upstream }) => upstream))
    throw new SettingsError("routes: a guard has no upstream. Leave it out");

  if ([config.defaults, ...config.routes].some(({ probe }) => probe?.headers))
    throw new SettingsError("probe.headers: only a gateway probes with credentials of its own. Leave it out");

  const services = await openServices(config, outputs.journal, new Log(outputs.log ?? process.stderr));
  const { host, adminUrl } = await startHost(config, services).catch(async (error: unknown) => {
    await services.close();
    throw error;
  });
  services.admin?.unref();
  const { receipts } = host.deps;
  const settler = new Settler(new UnknownWrites(services.store, services.runtime), host.deps);
  settler.use(services);
  const functions = new FunctionWrites(services, config);
  let closing: Promise<void> | undefined;
  return {
    host,
    adminUrl,
    once: (call, work) => host.track(() => new Once(services, functions, call, work).run(host.draining)),
    close: () => {
      closing ??= Promise.all([host.drain(), settler.close()])
        .then(() => receipts.close())
        .then(services.close);
      return closing;
    },
  };
}

/**
 * Creates the guard's shared state and starts its admin listener. If this fails, the calling code closes only
 * `services`. The receipt databases are therefore opened last, so that a failure cannot leave them open.
 */
async function startHost(
  config: Config,
  services: OpenServices,
): Promise<{ host: InProcess; adminUrl: string | undefined }> {
  const host = new InProcess(config, await withHttp(services));
  const openReceipts = await host.deps.receipts.prepare(services.routes.all());
  const adminUrl = await services.listenToOperators(() => (host.draining ? "draining" : "ready"));
  openReceipts();
  return { host, adminUrl };
}
