import type { IncomingMessage, ServerResponse } from "node:http";
import { isGuarded } from "../config/routes.ts";
import type { Share } from "../http/body/budget.ts";
import type { RequestBody } from "../http/body/large-body.ts";
import type { Channel, Request, Response, UpstreamCall, UpstreamRequest } from "../http/channel.ts";
import { siteOf } from "../http/identity/caller.ts";
import { isLookup, lookUp } from "../http/lookup.ts";
import { HeaderList } from "../http/message/header-list.ts";
import { jsonAnswer } from "../http/message/problem-answer.ts";
import { HUNG_UP } from "../http/relay.ts";
import { verbOf } from "../http/rest/verbs.ts";
import { withoutOrigin } from "../key/resource.ts";
import { HttpReply } from "../proxy/reply.ts";
import { Diversion } from "./diversion.ts";
import { fetchCall } from "./fetch-call.ts";
import type { InProcess } from "./in-process.ts";
import { LocalCall } from "./local-call.ts";
import { mayHaveBody, peekBody } from "./peek-body.ts";

/** What Express and Connect add to a request. */
export type AppRequest = IncomingMessage & { readonly originalUrl?: string; readonly ip?: string };

export interface Application {
  /** Goes on to the handler. */
  next(): void;
  /** Called before the guard answers in the handler's place. */
  takeOver?(): void;
  /** The client's address, as far as the framework trusts its proxies. */
  readonly ip: string | undefined;
}

const BEHIND_PARSER =
  "writegate's middleware is mounted behind a body parser, which has already read the body. " +
  "Mount it first: app.use(guard.middleware), and then app.use(express.json())";
/** The headers that the guard sets for the API. */
const SET_FOR_HANDLER = ["write-request-id", "idempotency-key", "x-idempotency-key", "accept-encoding"];

/** Guards one request to an application in this process, whose handler stands in the place of the API. */
export function guardRequest(
  host: InProcess,
  raw: AppRequest,
  response: ServerResponse,
  app: Application,
): void {
  const request = requestOf(host, raw, app.ip);
  const { method, route } = request;
  const looksUp = isLookup(request);
  const guards = isGuarded(method, route) && route.mode !== "off";
  const isTooLate = guards && mayHaveBody(raw) && (raw.readableDidRead || raw.readableEnded);
  if (isTooLate) host.deps.log.warnOnce(BEHIND_PARSER);
  if (!looksUp && (!guards || (isTooLate && route.mode === "observe"))) {
    app.next();
    return;
  }

  const channel = new HandlerChannel(host, request, raw, response, app);
  const serve = async (): Promise<void> => {
    if (looksUp) return channel.reply.send(await lookUp(host.deps, request));
    // Not passed to `next`, which a bare node:http listener may take for leave to go on unguarded.
    if (isTooLate) return channel.reply.send(jsonAnswer(500, JSON.stringify({ error: BEHIND_PARSER })));
    await host.guard(request, channel);
  };
  serve().catch((error: Error) => {
    host.deps.log.warn(`internal error, please report it: ${error.stack}`);
    response.destroy();
  });
}

function requestOf({ config, deps }: InProcess, raw: AppRequest, ip: string | undefined): Request {
  const method = raw.method ?? "GET";
  const target = withoutOrigin(raw.originalUrl ?? raw.url ?? "/");
  const sent = new HeaderList(raw.rawHeaders);
  const headers = raw.httpVersionMajor > 1 ? sent.without((name) => name.startsWith(":")) : sent;
  const route = deps.routes.find(method, target);
  const address = raw.socket.remoteAddress ?? "";
  return {
    startedAt: performance.now(),
    method,
    target,
    headers,
    route,
    // The application sees the Host, and may serve several sites by it.
    site: siteOf(headers.get("host") ?? String(raw.headers[":authority"] ?? "")),
    verb: method === "POST" && route.protocol === "http" ? verbOf(target) : undefined,
    addresses:
      config.trustProxy && ip && ip !== address ? [ip] : [address, ...headers.all("x-forwarded-for")],
    peer: `${ip ?? address}:${raw.socket.remotePort}`,
  };
}

class HandlerChannel implements Channel {
  readonly reply: HandlerReply;
  readonly memory: Share;
  readonly draining: boolean;
  private readonly request: Request;
  private readonly raw: IncomingMessage;
  private readonly response: ServerResponse;
  private readonly app: Application;
  private reading: Promise<unknown> | undefined;
  private body: RequestBody | undefined;

  constructor(
    host: InProcess,
    request: Request,
    raw: IncomingMessage,
    response: ServerResponse,
    app: Application,
  ) {
    this.reply = new HandlerReply(response, app);
    this.memory = host.reserve();
    this.draining = host.draining;
    this.request = request;
    this.raw = raw;
    this.response = response;
    this.app = app;
  }

  async readBody(): Promise<RequestBody | undefined> {
    const reading = peekBody(this.raw, this.request.route, this.memory);
    this.reading = reading.catch(() => undefined);
    this.body = await reading;
    return this.body;
  }

  upstreamHeaders(): HeaderList {
    return this.request.headers
      .endToEnd()
      .set("X-Forwarded-Proto", this.request.headers.get("x-forwarded-proto") ?? this.scheme);
  }

  send(request: UpstreamRequest): UpstreamCall {
    const { raw } = this;
    if (request.body === undefined || request.body !== this.body) {
      // A probe is another request to this same server.
      const { localAddress = "", localPort } = raw.socket;
      return fetchCall(
        fetch,
        `${this.scheme}://${localAddress.includes(":") ? `[${localAddress}]` : localAddress}:${localPort}`,
        request,
      );
    }
    for (const name of SET_FOR_HANDLER) {
      const value = request.headers.get(name);
      if (value !== undefined) raw.headers[name] = value;
    }
    const call = new LocalCall();
    this.hand(call, request.maySend);
    return call;
  }

  sendAsItComes(): UpstreamCall {
    const call = new LocalCall();
    // The handler can have the body only once the guard has put it back.
    queueMicrotask(() => void Promise.resolve(this.reading).then(() => this.hand(call)));
    return call;
  }

  countAsRead(): void {
    // The application's own server decides how long a shutdown waits for reads.
  }

  private get scheme(): string {
    return "encrypted" in this.raw.socket ? "https" : "http";
  }

  private hand(call: LocalCall, maySend?: () => boolean): void {
    const { raw, response, reply } = this;
    // With its connection gone, the body would reach the handler cut short or not at all.
    if (reply.closed) call.abort(HUNG_UP);
    if (!call.begin(maySend)) return;
    reply.diversion = new Diversion(response, call);
    const { socket } = raw;
    const breakOff = (): void => call.abort("the handler closed the connection");
    // After the caller's own hang-up the handler goes on, and its answer is still recorded.
    response.once("close", () => reply.isFinished || socket.readableEnded || socket.errored || breakOff());
    try {
      this.app.next();
    } catch (error) {
      breakOff();
      // As it would be without the guard.
      queueMicrotask(() => {
        throw error;
      });
    }
  }
}

/** Writes to the real response, past the diversion. */
class HandlerReply extends HttpReply {
  diversion: Diversion | undefined;
  isFinished = false;
  private readonly raw: ServerResponse;
  private readonly app: Application;
  private hasStarted = false;

  constructor(response: ServerResponse, app: Application) {
    super(response, () => undefined);
    this.raw = response;
    this.app = app;
  }

  override get started(): boolean {
    return this.hasStarted;
  }

  override send(response: Response): void {
    this.isFinished = true;
    if (this.diversion === undefined) {
      super.send(response);
      return;
    }
    this.bypass(() => {
      this.start(response.status, response.headers);
      this.endWith(response.body);
    });
  }

  /** Headers that were set before the guard, such as those for CORS, stay. */
  override start(status: number, headers: HeaderList): void {
    this.hasStarted = true;
    if (this.diversion === undefined) this.app.takeOver?.();
    this.bypass(() => {
      headers.forEach((name, value, spelling) => {
        this.raw.setHeader(spelling, headers.get(name) === value ? value : headers.all(name));
      });
      this.raw.writeHead(status);
    });
  }

  /** Bytes, because earlier middleware that wraps `end` may overlook an encoding. */
  protected override endWith(body: Uint8Array): void {
    this.raw.end(body);
  }

  override flush(): void {
    this.bypass(() => super.flush());
  }

  override write(chunk: Uint8Array): boolean {
    return this.bypass(() => super.write(chunk));
  }

  override end(): void {
    this.isFinished = true;
    this.bypass(() => super.end());
  }

  override cut(): void {
    this.bypass(() => super.cut());
  }

  private bypass<Result>(work: () => Result): Result {
    return this.diversion ? this.diversion.bypass(work) : work();
  }
}
