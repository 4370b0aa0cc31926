import type { IncomingMessage } from "node:http";
import type { Share } from "../../http/body/budget.ts";
import type { RequestBody } from "../../http/body/large-body.ts";
import type { Channel, Request, UpstreamCall, UpstreamRequest } from "../../http/channel.ts";
import { verbOfRequest } from "../../http/channel.ts";
import { siteOf } from "../../http/identity/caller.ts";
import { HeaderList, RECEIPT_HEADERS } from "../../http/message/header-list.ts";
import { HUNG_UP } from "../../http/relay.ts";
import { withoutOrigin } from "../../key/resource.ts";
import type { InProcess } from "../in-process.ts";
import { fetchCall } from "../web/fetch-call.ts";
import { mayHaveBody, peekBody } from "./peek-body.ts";
import type { AppReply } from "./reply.ts";
import type { Shield } from "./shield.ts";
import { ShieldedCall } from "./shield.ts";

/** The headers that the guard sets for a handler. */
const SET_FOR_HANDLER = [
  "write-receipt",
  "write-effect-key",
  "write-request-id",
  "idempotency-key",
  "x-idempotency-key",
  "accept-encoding",
];

/** What a framework knows about a request beyond Node's IncomingMessage. */
export interface Routing {
  readonly url: string;
  /** The client's address according to the framework. Behind a trusted proxy, it comes from the proxy's header. */
  readonly ip: string | undefined;
  /** True if the framework ignores letter case when it matches paths, as Express does. */
  readonly anyCase: boolean;
}

export function requestOf(
  { config, deps }: InProcess,
  raw: IncomingMessage,
  { url, ip, anyCase }: Routing,
): Request {
  for (const name of RECEIPT_HEADERS) if (name in raw.headers) setHeader(raw, name, undefined);
  const method = raw.method ?? "GET";
  const target = withoutOrigin(url);
  // An adapter for AWS Lambda may fill in only `headers`, and leave `rawHeaders` empty.
  const flat = raw.rawHeaders?.length
    ? raw.rawHeaders
    : Object.entries(raw.headers).flatMap(([name, values = []]) =>
        [values].flat().flatMap((value) => [name, String(value)]),
      );
  const sent = new HeaderList(flat);
  const headers = raw.httpVersionMajor > 1 ? sent.without((name) => name.startsWith(":")) : sent;
  const route = deps.routes.find(method, target, anyCase);
  const address = raw.socket.remoteAddress ?? "";
  return {
    startedAt: performance.now(),
    method,
    target,
    headers,
    route,
    // The Host header is part of the tenant, because one application may serve several sites. Equal writes to two sites
    // must not count as duplicates.
    site: siteOf(headers.get("host") ?? String(raw.headers[":authority"] ?? "")),
    verb: verbOfRequest(method, target, route),
    addresses:
      config.trustProxy && ip && ip !== address ? [ip] : [address, ...headers.all("x-forwarded-for")],
    peer: `${ip ?? address}:${raw.socket.remotePort}`,
    isHttp10: raw.httpVersion === "1.0",
  };
}

/** Sets or removes a request header in both `headers` and `rawHeaders`, because some frameworks read the latter. */
function setHeader(raw: IncomingMessage, name: string, value: string | undefined): void {
  if (value === undefined) delete raw.headers[name];
  else raw.headers[name] = value;
  const { rawHeaders } = raw;
  // The array is changed in place, because an HTTP/2 request does not let `rawHeaders` be replaced.
  if (rawHeaders?.length) rawHeaders.splice(0, Infinity, ...new HeaderList(rawHeaders).set(name, value).flat);
}

/** True if something before the guard, such as a body parser, has already read the body. */
export function isBodyGone(raw: IncomingMessage): boolean {
  return mayHaveBody(raw) && (raw.readableDidRead || raw.readableEnded);
}

/** One request to an application on Node's HTTP server. The application's handler plays the part of the API. */
export class AppChannel implements Channel {
  readonly request: Request;
  readonly reply: AppReply;
  readonly memory: Share;
  readonly draining: boolean;
  /**
   * Runs the application's handler, and directs its answer into `call`. The middleware or the Fastify plugin sets this.
   */
  handle: (call: ShieldedCall) => void = () => undefined;
  private readonly raw: IncomingMessage;
  private readonly shield: Shield;
  private reading: Promise<RequestBody | undefined> | undefined;
  private body: RequestBody | undefined;

  constructor(host: InProcess, request: Request, raw: IncomingMessage, reply: AppReply, shield: Shield) {
    this.request = request;
    this.reply = reply;
    this.memory = host.reserve();
    this.draining = host.draining;
    this.raw = raw;
    this.shield = shield;
  }

  readBody(): Promise<RequestBody | undefined> {
    this.reading ??= peekBody(this.raw, this.request.route, this.memory).then((body) => {
      if (body && this.request.route.mode !== "observe") this.shield.raise(this.raw);
      this.body = body;
      return body;
    });
    return this.reading;
  }

  upstreamHeaders(): HeaderList {
    const { headers } = this.request;
    return headers.endToEnd().set("X-Forwarded-Proto", headers.get("x-forwarded-proto") ?? this.scheme);
  }

  send(request: UpstreamRequest): UpstreamCall {
    const { raw } = this;
    if (request.body === undefined || request.body !== this.body) {
      // If the body is not the one that the caller sent, this request is a probe. A probe is not handed to the handler
      // directly, but sent over HTTP to this same server.
      const { localAddress = "", localPort } = raw.socket;
      const host = localAddress.includes(":") ? `[${localAddress}]` : localAddress;
      return fetchCall(fetch, `${this.scheme}://${host}:${localPort}`, request);
    }
    for (const name of SET_FOR_HANDLER) {
      const value = request.headers.get(name);
      if (value !== undefined && value !== raw.headers[name]) setHeader(raw, name, value);
    }
    const call = new ShieldedCall(this.shield);
    this.hand(call, request.maySend);
    return call;
  }

  sendAsItComes(): UpstreamCall {
    const call = new ShieldedCall(this.shield);
    // `readBody` takes the body out of the request stream and then puts it back. The handler must not start in between.
    // The microtask lets it also wait for a `readBody` that is called right after this method returns.
    queueMicrotask(() => void Promise.allSettled([this.reading]).then(() => this.hand(call)));
    return call;
  }

  countAsRead(): void {
    // In the proxy, this method keeps a shutdown from waiting for a POST that only reads. Here there is nothing to do,
    // because the application's own server decides what its shutdown waits for.
  }

  private get scheme(): string {
    return "encrypted" in this.raw.socket ? "https" : "http";
  }

  private hand(call: ShieldedCall, maySend?: () => boolean): void {
    // If the caller has hung up, the handler is not run, because it would get a truncated body or none.
    if (this.reply.closed) call.abort(HUNG_UP);
    if (call.begin(maySend)) this.handle(call);
  }
}
