import type { IncomingMessage, ServerResponse } from "node:http";
import type { FastifyPluginCallback } from "fastify";
import { parseSettings, SettingsError } from "./config/parse.ts";
import type { Config, Settings } from "./config/schema.ts";
import { UnknownWrites } from "./engine/unknown-writes.ts";
import { Settler } from "./http/settler.ts";
import { Log } from "./journal/log.ts";
import { Once } from "./library/functions/once.ts";
import type { OnceOptions, OnceResult, Work } from "./library/functions/options.ts";
import { checkedCall } from "./library/functions/options.ts";
import { FunctionWrites } from "./library/functions/writes.ts";
import { InProcess } from "./library/in-process.ts";
import { fastifyPlugin } from "./library/node/fastify.ts";
import { middleware } from "./library/node/middleware.ts";
import { Outbound } from "./library/web/fetch.ts";
import type { Handler } from "./library/web/handler.ts";
import { guardHandler } from "./library/web/handler.ts";
import { withHttp } from "./protocols.ts";
import { type OpenServices, type Outputs, openServices } from "./services.ts";

export { StoreError } from "./engine/store-error.ts";
export { NotApplied, WriteRefused } from "./library/functions/errors.ts";
export type { AsJson } from "./library/functions/options.ts";
export type { OnceOptions, OnceResult, Outputs };
export { SettingsError };

const OF_SOCKETS = [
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

/** Each member works on its own, without the object. */
export interface Guard {
  /** Calls `work`, unless this call is a duplicate. Throws what `work` throws, or a WriteRefused. */
  once<Value>(options: OnceOptions<NoInfer<Value>>, work: Work<Value>): Promise<OnceResult<Value>>;
  /** `fetch`, with its writes guarded. A refusal is the gateway's own answer. */
  readonly fetch: typeof fetch;
  /** Wraps a function from a web Request to its Response, as in Hono, Next.js, Bun and Deno. */
  handler<Incoming extends Request, Rest extends unknown[]>(
    handler: Handler<Incoming, Rest>,
  ): (request: Incoming, ...rest: Rest) => Promise<Response>;
  /** It works in Express, Connect and node:http, and goes before the body parser. */
  middleware(request: IncomingMessage, response: ServerResponse, next: () => void): void;
  /** It must be registered, and awaited, before the routes that it guards. */
  readonly fastify: FastifyPluginCallback;
  /** Where the admin listener is, if `admin` is set. */
  readonly adminUrl: string | undefined;
  /** Lets writes in flight finish, and stores their outcomes. */
  close(): Promise<void>;
}

/** The gateway without a proxy. It reads no file of settings and no variables. */
export async function createGuard(settings: GuardSettings = {}, outputs: Outputs = {}): Promise<Guard> {
  const stray = OF_SOCKETS.find((name) => (settings as Partial<Settings>)[name] !== undefined);
  if (stray)
    throw new SettingsError(`${stray}: a guard has no socket of its own. Leave it out, or use createGateway`);
  const config = parseSettings({
    ...settings,
    upstream: "http://in-process.invalid",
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
  const outbound = new Outbound(host);
  let closing: Promise<void> | undefined;
  return {
    once: <Value>(options: OnceOptions<Value>, work: Work<Value>) =>
      host.track(() =>
        new Once(services, functions, checkedCall(options, work), work).run(host.draining),
      ) as Promise<OnceResult<Value>>,
    fetch: (input, init) => outbound.fetch(input, init),
    handler: (handler) => guardHandler(host, handler),
    middleware: (request, response, next) => middleware(host, request, response, next),
    fastify: fastifyPlugin(host),
    adminUrl,
    close: () => {
      closing ??= Promise.all([host.drain(), settler.close()])
        .then(() => receipts.close())
        .then(services.close);
      return closing;
    },
  };
}

/** The databases of receipts are opened last, so that after a failure only the services need closing. */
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
