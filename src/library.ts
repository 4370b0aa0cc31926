import type { IncomingMessage, ServerResponse } from "node:http";
import type { FastifyPluginCallback } from "fastify";
import type { OnceOptions, OnceResult, Work } from "./library/functions/options.ts";
import { checkedCall } from "./library/functions/options.ts";
import { fastifyPlugin } from "./library/node/fastify.ts";
import { middleware } from "./library/node/middleware.ts";
import { type GuardSettings, openGuard } from "./library/open-guard.ts";
import { Outbound } from "./library/web/fetch.ts";
import type { Handler } from "./library/web/handler.ts";
import { guardHandler } from "./library/web/handler.ts";
import type { Outputs } from "./startup.ts";

export { SettingsError } from "./config/parse.ts";
export { StoreError } from "./engine/store-error.ts";
export { NotApplied, WriteRefused } from "./library/functions/errors.ts";
export type { AsJson } from "./library/functions/options.ts";
export type { GuardSettings, OnceOptions, OnceResult, Outputs };

/** Guards writes inside a program. No member uses `this`, so each can be destructured or passed as a callback. */
export interface Guard {
  /** Calls `work`, unless this call is a duplicate. Throws what `work` throws, or a WriteRefused. */
  once<Value>(options: OnceOptions<NoInfer<Value>>, work: Work<Value>): Promise<OnceResult<Value>>;
  /** A `fetch` whose writes are guarded. A refusal is returned as a Response, the same one that the proxy would send. */
  readonly fetch: typeof fetch;
  /** Guards a handler that takes a web Request and returns a Response, as in Hono, Next.js, Bun and Deno. */
  handler<Incoming extends Request, Rest extends unknown[]>(
    handler: Handler<Incoming, Rest>,
  ): (request: Incoming, ...rest: Rest) => Promise<Response>;
  /** Middleware for Express, Connect and node:http. It must come before the body parser. */
  middleware(request: IncomingMessage, response: ServerResponse, next: () => void): void;
  /** A Fastify plugin. It must be registered, and awaited, before the routes that it guards. */
  readonly fastify: FastifyPluginCallback;
  /** The URL of the admin API. It is undefined unless the `admin` setting is given. */
  readonly adminUrl: string | undefined;
  /** Lets writes in flight finish, and stores their outcomes. */
  close(): Promise<void>;
}

/** Creates a guard, which is the gateway without its proxy. It reads no settings file and no environment variables. */
export async function createGuard(settings: GuardSettings = {}, outputs: Outputs = {}): Promise<Guard> {
  const { host, adminUrl, once, close } = await openGuard(settings, outputs);
  const outbound = new Outbound(host);
  return {
    once: async <Value>(options: OnceOptions<Value>, work: Work<Value>) => {
      const { value, replay } = await once(checkedCall(options, work), work);
      return { value, replayed: replay !== undefined } as OnceResult<Value>;
    },
    fetch: (input, init) => outbound.fetch(input, init),
    handler: (handler) => guardHandler(host, handler),
    middleware: (request, response, next) => middleware(host, request, response, next),
    fastify: fastifyPlugin(host),
    adminUrl,
    close,
  };
}
