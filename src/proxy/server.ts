import { once } from "node:events";
import type { AddressInfo, Server, Socket } from "node:net";
import { Server as TlsServer } from "node:tls";
import Fastify, { type FastifyInstance, type FastifyReply, type FastifyRequest } from "fastify";
import { SettingsError } from "../config/parse.ts";
import { isGuarded, isSafe } from "../config/route.ts";
import type { Address } from "../config/values.ts";
import type { Ms } from "../engine/policy.ts";
import { Budget } from "../http/body/budget.ts";
import type { HttpServices } from "../http/exchange.ts";
import { guard } from "../http/guard.ts";
import { isLookup, lookUp } from "../http/lookup.ts";
import { HUNG_UP, relay } from "../http/relay.ts";
import { endOfTurn } from "../util/turn.ts";
import { until } from "../util/until.ts";
import { ProxyChannel, type ProxyState } from "./channel.ts";
import { preflightAnswer } from "./cors.ts";
import { LateCalls } from "./late-calls.ts";
import { hasSmallBody } from "./read-body.ts";
import { screen } from "./screen.ts";
import type { ProxySettings } from "./settings.ts";
import { refuseConnect, refuseUnreadable } from "./unreadable.ts";
import { GatewayRequest, responseOn, tunnel } from "./websocket.ts";

/** With Node's default backlog of 511, the kernel would drop connections during a burst of retries. */
const BACKLOG = 4096;

/** At a shutdown, reads get only this long to finish, because an event stream would never end by itself. */
const READ_GRACE: Ms = 3000;
/** At a shutdown, the last answers get this long to leave their sockets. */
const FLUSH_GRACE: Ms = 1000;

/** The proxy's HTTP server. It accepts requests, guards those that may be writes, and relays the others. */
export class Listener {
  private readonly proxy: ProxyState;
  private deps: HttpServices;
  private readonly app: FastifyInstance;
  private readonly tunnels = new Set<Socket>();
  private settings: ProxySettings;
  /** The settings that a reload has replaced, but that requests under way still use. */
  private readonly former = new Set<ProxySettings>();

  constructor(settings: ProxySettings, deps: HttpServices) {
    const { config } = settings;
    this.proxy = {
      breakers: deps.breakers,
      buffer: new Budget(config.maxBuffered),
      lateCalls: new LateCalls(deps.log),
      log: deps.log,
      busy: { reads: 0, writes: 0 },
      draining: false,
    };
    this.settings = settings;
    this.deps = deps;
    this.app = createApp(settings);
    // Every request is taken over in the first hook, so that Fastify parses no body and its router rejects no method.
    this.app.addHook("onRequest", (request, reply) => void this.accept(request, reply));
    // A load balancer may open a connection long before it sends the first request. Node closes a connection that has
    // sent no request within `headersTimeout`. So `headersTimeout` is raised to at least `keepAlive`, and a new
    // connection may stay idle for as long as a used one.
    this.app.server.headersTimeout = Math.max(this.app.server.headersTimeout, config.keepAlive);
    this.app.server.on("connect", refuseConnect);
    this.app.server.on("upgrade", (request, socket: Socket, early) => {
      this.tunnels.add(socket.once("close", () => this.tunnels.delete(socket)));
      socket.unshift(early);
      this.app.routing(request, responseOn(request, socket));
    });
  }

  /** Starts listening, and returns the gateway's URL. */
  async listen(): Promise<string> {
    await this.app.ready();
    const address = await bind(this.app.server, this.settings.config.listen).catch((error: Error) => {
      throw new SettingsError(`listen: ${error.message}. Choose another address with --listen HOST:PORT`);
    });
    return `${this.settings.keyPair ? "https" : "http"}://${address}`;
  }

  /** Switches to new settings for all requests that arrive from now on, even on connections that are already open. */
  use(settings: ProxySettings): void {
    const { server } = this.app;
    if (settings.keyPair && server instanceof TlsServer) server.setSecureContext(settings.keyPair);
    const old = this.settings;
    this.settings = settings;
    this.deps = { ...this.deps, routes: settings.routes };
    settings.takeOverFrom(old);
    this.former.add(old);
    this.closeIfUnused(old);
  }

  /** Stops accepting, lets writes finish within `drainTimeout`, and records any that do not as unknown. */
  async drain(): Promise<void> {
    const { busy } = this.proxy;
    const { config } = this.settings;
    const { server } = this.app;
    this.proxy.draining = true;
    let closed = false;
    server.close(() => {
      closed = true;
    });
    await Promise.all([
      until(() => busy.writes === 0, config.drainTimeout),
      until(() => busy.reads === 0, Math.min(READ_GRACE, config.drainTimeout)),
    ]);
    await Promise.all([this.settings, ...this.former].map(({ upstreams }) => upstreams.close()));
    for (const socket of this.tunnels) socket.destroy();
    await until(() => busy.writes === 0, READ_GRACE);
    await until(() => {
      server.closeIdleConnections();
      return closed;
    }, FLUSH_GRACE);
    server.closeAllConnections();
  }

  private async accept(request: FastifyRequest, reply: FastifyReply): Promise<void> {
    reply.hijack();
    const { settings } = this;
    settings.requests++;
    let channel: ProxyChannel | undefined;
    try {
      channel = new ProxyChannel(this.proxy, settings, request, reply);
      const answer = screen(channel, request.originalUrl, settings.config);
      if (answer) channel.reply.send(answer);
      else await this.serve(channel);
    } catch (error) {
      this.deps.log.warn(`internal error, please report it: ${(error as Error).stack}`);
      reply.raw.destroy();
    } finally {
      // An answer stays in memory until the caller has received it, so it counts against `maxBuffered` until then.
      if (channel?.memory.held) channel.reply.onClose(() => channel?.memory.close());
      else channel?.memory.close();
      channel?.leave();
      settings.requests--;
      if (settings !== this.settings) this.closeIfUnused(settings);
    }
  }

  private closeIfUnused(settings: ProxySettings): void {
    if (settings.requests === 0 && this.former.delete(settings)) void settings.upstreams.close();
  }

  private serve(channel: ProxyChannel): Promise<void> | void {
    const { request, reply, settings } = channel;
    const { method, headers, route } = request;
    const { cors } = settings.config;
    const preflight = cors && preflightAnswer(cors, method, headers);
    if (preflight) return reply.send(preflight);
    if (isLookup(request)) return lookUp(this.deps, request).then((found) => reply.send(found));
    if (this.tunnels.has(channel.raw.socket)) return tunnel(channel);
    if (!isGuarded(method, route) || route.mode === "off") {
      const resumed =
        method === "GET" && headers.get("last-event-id") && this.deps.protocols.resume(request, channel);
      if (resumed) return resumed;
      const call = channel.sendAsItComes();
      if (isSafe(method)) reply.onClose(() => call.abort(HUNG_UP));
      return relay(request, call, reply);
    }
    // A large body is read at once. A delay would make uploads overlap for longer, and their half-read bodies would
    // take up the memory that small writes need.
    if (!hasSmallBody(channel.raw)) return guard(this.deps, request, channel);
    // Small writes that arrive together are guarded together, after Node has parsed them all. That is faster than
    // guarding each one in the middle of the parsing.
    return endOfTurn().then(() => guard(this.deps, request, channel));
  }
}

/**
 * Starts listening, and returns the real HOST:PORT. Fastify's `listen` is not used, because for localhost it starts a
 * second server, which would stay open when this one is closed.
 */
export async function bind(server: Server, { host, port }: Address): Promise<string> {
  await once(server.listen({ port, host, backlog: BACKLOG }), "listening");
  const bound = server.address() as AddressInfo;
  return `${bound.family === "IPv6" ? `[${bound.address}]` : bound.address}:${bound.port}`;
}

function createApp({ config: { trustProxy, keepAlive }, keyPair }: ProxySettings): FastifyInstance {
  const server = { IncomingMessage: GatewayRequest };
  // Every URL is rewritten to `/` for Fastify, whose router would refuse or decode targets that the API may understand.
  const options = {
    trustProxy,
    keepAliveTimeout: keepAlive,
    rewriteUrl: () => "/",
    clientErrorHandler: refuseUnreadable,
  };
  if (!keyPair) return Fastify({ ...options, http: server });
  return Fastify({ ...options, https: { ...server, ...keyPair } });
}
