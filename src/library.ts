import type { IncomingMessage, ServerResponse } from "node:http";
import type { FastifyPluginCallback } from "fastify";
import { parseSettings, SettingsError } from "./config/parse.ts";
import type { Settings } from "./config/schema.ts";
import { Log } from "./journal/log.ts";
import { Outbound } from "./library/fetch.ts";
import { FunctionWrites } from "./library/function-write.ts";
import { InProcess } from "./library/in-process.ts";
import { type AppRequest, guardRequest } from "./library/middleware.ts";
import { Once } from "./library/once.ts";
import type { OnceOptions, OnceResult, Work } from "./library/once-options.ts";
import { checkedCall } from "./library/once-options.ts";
import { withHttp } from "./protocols.ts";
import { type Outputs, openServices } from "./services.ts";

export { StoreError } from "./engine/store-error.ts";
export { NotApplied, WriteRefused } from "./library/errors.ts";
export type { AsJson } from "./library/once-options.ts";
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
  /** For Express, Connect and node:http. It goes before the body parser. */
  middleware(request: IncomingMessage, response: ServerResponse, next: () => void): void;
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
  const host = new InProcess(config, await withHttp(services));
  const adminUrl = await services
    .listenToOperators(() => (host.draining ? "draining" : "ready"))
    .catch(async (error: unknown) => {
      await services.close();
      throw error;
    });
  services.admin?.unref();
  const functions = new FunctionWrites(services, config);
  const outbound = new Outbound(host);
  let closing: Promise<void> | undefined;
  return {
    once: <Value>(options: OnceOptions<Value>, work: Work<Value>) =>
      host.track(() =>
        new Once(services, functions, checkedCall(options, work), work).run(host.draining),
      ) as Promise<OnceResult<Value>>,
    fetch: (input, init) => outbound.fetch(input, init),
    middleware: (request: AppRequest, response, next) =>
      guardRequest(host, request, response, { next, ip: request.ip }),
    fastify: pluginFor(host),
    adminUrl,
    close: () => {
      closing ??= host.drain().then(services.close);
      return closing;
    },
  };
}

function pluginFor(host: InProcess): FastifyPluginCallback {
  const plugin: FastifyPluginCallback = (app, _options, registered) => {
    app.addHook("onRequest", ({ raw, ip }, reply, next) => {
      const takeOver = (): void => {
        for (const [name, value] of Object.entries(reply.getHeaders()))
          if (value !== undefined) reply.raw.setHeader(name, value);
        reply.hijack();
      };
      guardRequest(host, raw, reply.raw, { next, takeOver, ip });
    });
    registered();
  };
  // Fastify's documented way to let a hook cover the routes beside the plugin.
  return Object.assign(plugin, {
    [Symbol.for("skip-override")]: true,
    [Symbol.for("fastify.display-name")]: "writegate",
  });
}
