import type { IncomingMessage } from "node:http";
import { finished, PassThrough } from "node:stream";
import type { FastifyReply, FastifyRequest } from "fastify";
import { isGuarded } from "../config/route.ts";
import { TIMEOUT } from "../engine/outcome.ts";
import type { Ms } from "../engine/policy.ts";
import type { Budget, Share } from "../http/body/budget.ts";
import type { RequestBody } from "../http/body/large-body.ts";
import {
  type Channel,
  type Request,
  SMALL_BODY,
  type UpstreamRequest,
  verbOfRequest,
} from "../http/channel.ts";
import type { HttpServices } from "../http/exchange.ts";
import { hasForeignHost } from "../http/identity/caller.ts";
import { HeaderList } from "../http/message/header-list.ts";
import { HUNG_UP, relayTimeout } from "../http/relay.ts";
import type { Log } from "../journal/log.ts";
import { withoutOrigin } from "../key/resource.ts";
import { PRESERVE_HOST, pointAtGateway, wantsCallersHost } from "./addresses.ts";
import { addCorsHeaders } from "./cors.ts";
import type { LateCalls } from "./late-calls.ts";
import { hasBody, OVERHEAD_BYTES, readBody } from "./read-body.ts";
import { HttpReply } from "./reply.ts";
import type { ProxySettings } from "./settings.ts";
import { type HttpRequest, type Upstream, uploadOf } from "./upstream.ts";
import type { HttpCall } from "./upstream-call.ts";

/** A stalled upload is aborted this long after the route's timeout, so that the caller gets its 504 first. */
const STALL_GRACE: Ms = 100;

/** What all of a listener's requests share. */
export interface ProxyState {
  readonly breakers: HttpServices["breakers"];
  readonly buffer: Budget;
  readonly lateCalls: LateCalls;
  readonly log: Log;
  /**
   * How many requests are under way. A shutdown waits up to `drainTimeout` for writes, and only briefly for reads.
   * Counters use less memory than a Set of requests. Requests deleted from a Set can stay in memory until a full
   * garbage collection.
   */
  readonly busy: { reads: number; writes: number };
  draining: boolean;
}

/** The proxy's `Channel` for one request. It joins the caller's connection to the pool of connections to the API. */
export class ProxyChannel implements Channel {
  readonly request: Request;
  readonly raw: IncomingMessage;
  readonly reply: HttpReply;
  readonly memory: Share;
  readonly draining: boolean;
  readonly settings: ProxySettings;
  private readonly proxy: ProxyState;
  private readonly upstream: Upstream;
  private readonly peerAddress: string;
  /** Fastify's request, whose `protocol` and `host` follow the X-Forwarded-* headers as far as `trustProxy` allows. */
  private readonly fastify: FastifyRequest;
  private counted: "reads" | "writes";

  constructor(
    proxy: ProxyState,
    settings: ProxySettings,
    fastify: FastifyRequest,
    { raw: response }: FastifyReply,
  ) {
    const { raw, method } = fastify;
    const target = withoutOrigin(fastify.originalUrl);
    const headers = new HeaderList(raw.rawHeaders);
    this.peerAddress = unmapped(raw.socket.remoteAddress);
    const clientAddress = settings.config.trustProxy ? unmapped(fastify.ip) : this.peerAddress;
    const route = settings.routes.find(method, target);
    this.request = {
      startedAt: performance.now(),
      method,
      target,
      headers,
      route,
      verb: verbOfRequest(method, target, route),
      // A caller without credentials is identified by its network addresses. Without `trustProxy`, X-Forwarded-For
      // could be forged, so the socket's address is always included. X-Forwarded-For is included as well, because the
      // clients behind one proxy all have the same socket address.
      addresses: settings.config.trustProxy
        ? [clientAddress]
        : [this.peerAddress, ...headers.all("x-forwarded-for")],
      peer: `${clientAddress}:${raw.socket.remotePort}`,
      isHttp10: raw.httpVersion === "1.0",
    };
    this.proxy = proxy;
    this.settings = settings;
    this.upstream = settings.upstreams.of(route);
    this.fastify = fastify;
    this.raw = raw;
    this.reply = new HttpReply(raw, response, (status, answerHeaders) =>
      this.finishHead(status, answerHeaders),
    );
    this.memory = proxy.buffer.reserve();
    this.draining = proxy.draining;
    this.counted = isGuarded(method, route) ? "writes" : "reads";
    proxy.busy[this.counted]++;
  }

  readBody(): Promise<RequestBody | undefined> {
    const { request, settings } = this;
    const body = readBody(this.raw, request.route, settings.config.bodyTimeout, this.memory);
    const handover = settings.handoverFor(request);
    return handover ? Promise.all([body, handover]).then(([bytes]) => bytes) : body;
  }

  upstreamHeaders(): HeaderList {
    const { request, fastify } = this;
    const headers = request.headers.endToEnd();
    const { preserveHost, isLocalMcp } = request.route;
    // A local MCP server blocks DNS rebinding by rejecting any Host that is not loopback. The gateway passes such a
    // Host on unchanged, so that the server can still reject it.
    const keepsHost = isLocalMcp ? hasForeignHost(request) : preserveHost;
    const earlier = headers.get("x-forwarded-for");
    return headers
      .set("Host", keepsHost ? request.headers.first("host") : undefined)
      .set("Expect", undefined)
      .set("X-Forwarded-For", earlier === undefined ? this.peerAddress : `${earlier}, ${this.peerAddress}`)
      .set("X-Forwarded-Proto", fastify.protocol)
      .set("X-Forwarded-Host", fastify.host || undefined);
  }

  send(request: UpstreamRequest): HttpCall {
    const { body } = request;
    if (body === undefined) return this.reported(request.method, this.upstream.send(request as HttpRequest));
    const { memory, upstream } = this;
    const charged = memory.held - OVERHEAD_BYTES;
    const isSmall = charged <= SMALL_BODY && body instanceof Uint8Array;
    const call = isSmall ? upstream.send(request as HttpRequest) : this.sendLarge(request, body, charged);
    this.whenUnattended(call);
    return call;
  }

  private sendLarge(request: UpstreamRequest, bytes: RequestBody, charged: number): HttpCall {
    const { timeout, journalsArguments } = this.request.route;
    const body = uploadOf(bytes, timeout + STALL_GRACE, () => call.abort(TIMEOUT));
    // If the journal shows arguments, a copy of the body is kept until the request ends. So the body counts against
    // `maxBuffered` until then, and not just until it has been sent.
    if (journalsArguments) this.reply.onClose(() => finished(body, () => this.memory.giveBack(charged)));
    else body.once("close", () => this.memory.giveBack(charged));
    request.headers.set("Content-Length", String(bytes.length));
    const call = this.upstream.send({ ...request, body });
    return call;
  }

  private whenUnattended(call: HttpCall): void {
    this.reply.onClose(() => {
      if (call.state !== "open") return;
      this.proxy.lateCalls.add(this.request.route.upstreamId, call);
      this.memory.giveBack(OVERHEAD_BYTES);
    });
  }

  sendAsItComes(upgrade?: string): HttpCall {
    const { raw } = this;
    const { method, target, route } = this.request;
    // undici destroys the body's stream if the request to the API fails. Destroying `raw` would close the caller's
    // connection before it gets the error answer, so undici is given a PassThrough instead.
    const body = hasBody(raw) && !upgrade ? raw.pipe(new PassThrough()) : undefined;
    const headers = this.upstreamHeaders();
    const call = this.upstream.send({
      method,
      target,
      headers,
      body,
      timeout: relayTimeout(route),
      upgrade,
    });
    if (body) {
      body.once("close", () => raw.resume());
      raw.once("close", () => raw.readableEnded || call.abort(HUNG_UP));
    }
    return this.reported(method, call);
  }

  /**
   * Lets the breaker learn from the answer to a GET or HEAD whether the API is up. An OPTIONS is left out, because a
   * load balancer may answer it even while the API is down.
   */
  private reported(method: string, call: HttpCall): HttpCall {
    if (method === "GET" || method === "HEAD") this.proxy.breakers?.of(this.request.route)?.watchRead(call);
    return call;
  }

  countAsRead(): void {
    this.leave();
    this.counted = "reads";
    this.proxy.busy.reads++;
  }

  /** Stops counting this request as under way, so that a shutdown no longer waits for it. */
  leave(): void {
    this.proxy.busy[this.counted]--;
  }

  private finishHead(status: number, headers: HeaderList): void {
    const { request, fastify } = this;
    const { config } = this.settings;
    const { draining, log } = this.proxy;
    pointAtGateway(headers, request.route.upstream, () => `${fastify.protocol}://${fastify.host}`);
    if (wantsCallersHost(request, status)) log.warnOnce(PRESERVE_HOST);
    if (config.cors) addCorsHeaders(config.cors, request.headers, headers);
    if (draining) headers.set("Connection", "close");
  }
}

/**
 * Turns `::ffff:a.b.c.d` into `a.b.c.d`. A server that listens on `::` reports IPv4 clients in the longer form. Without
 * this step, one client could count as two callers.
 */
function unmapped(address = ""): string {
  return address.startsWith("::") ? address.replace(/^::ffff:(?=\d+\.)/, "") : address;
}
