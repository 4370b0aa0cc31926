import { isGuarded } from "../../config/route.ts";
import type { Share } from "../../http/body/budget.ts";
import type { RequestBody } from "../../http/body/large-body.ts";
import type { Channel, Request as RequestHead, UpstreamCall, UpstreamRequest } from "../../http/channel.ts";
import { verbOfRequest } from "../../http/channel.ts";
import { siteOf } from "../../http/identity/caller.ts";
import { isLookup, lookUp } from "../../http/lookup.ts";
import { HeaderList, RECEIPT_HEADERS } from "../../http/message/header-list.ts";
import type { InProcess } from "../in-process.ts";
import { LocalCall } from "../local-call.ts";
import { WebBody } from "./body.ts";
import { WebReply, webHeaders, webResponse } from "./reply.ts";
import { answerIn, type ThrownAnswer } from "./thrown.ts";

/** A function from a web Request to its Response, as in Hono, Next.js, Bun and Deno. */
export type Handler<Incoming extends Request, Rest extends unknown[]> = (
  request: Incoming,
  ...rest: Rest
) => Response | Promise<Response>;

const NO_REQUEST =
  "guard.handler wraps a function whose first argument is a Request. In Hono, wrap app.fetch. " +
  "Where a framework passes an object that holds the Request, write ({ request }) => guarded(request)";
const BODY_GONE =
  "the request's body was read before guard.handler got it. Put the guard around whatever reads the body";
/** The status of the response to a caller that has hung up. Nobody reads that response, but the framework needs one. */
const HUNG_UP_STATUS = 499;

export function guardHandler<Incoming extends Request, Rest extends unknown[]>(
  host: InProcess,
  handler: Handler<Incoming, Rest>,
): (request: Incoming, ...rest: Rest) => Promise<Response> {
  return async (request, ...rest) => {
    if (typeof request?.url !== "string" || !request.headers) throw new TypeError(NO_REQUEST);
    const head = headOf(host, request);
    const { method, route } = head;
    if (isLookup(head)) return lookUp(host.deps, head).then((found) => webResponse(found, found.body));
    const isLetBy =
      !isGuarded(method, route) || route.mode === "off" || (request.bodyUsed && route.mode === "observe");
    if (isLetBy) return handler(withoutReceipt(request), ...rest);
    if (request.bodyUsed) throw new TypeError(BODY_GONE);

    const channel = new HandlerChannel(host, head, request, (copy) => handler(copy as Incoming, ...rest));
    const hungUp = (): Response => new Response(null, { status: HUNG_UP_STATUS });
    const guarding = host.guard(head, channel).then(hungUp);
    // If the caller has hung up, there is no response, but this still waits until the outcome is stored. A serverless
    // platform may stop the process as soon as this function returns.
    const response = await Promise.race([channel.reply.response.catch(() => guarding), guarding]);
    // If the handler threw, its error is rethrown for the framework to handle, unless the write's receipt shows that
    // the write committed despite the error. In that case the caller gets the guard's success response.
    if (channel.thrown && response.headers.get("write-outcome") !== "applied") throw channel.thrown.error;
    return channel.thrownAnswer?.deliver(response) ?? response;
  };
}

function withoutReceipt<Incoming extends Request>(request: Incoming): Incoming {
  if (!RECEIPT_HEADERS.some((name) => request.headers.has(name))) return request;
  const headers = [...request.headers].filter(([name]) => !RECEIPT_HEADERS.includes(name));
  return copyOf(request, headers, request.body);
}

/**
 * Copies a request with new headers and a new body, keeping its class and any properties that middleware has added. The
 * copy is built from the URL, because Next.js passes a Proxy, which the constructor of Request does not accept.
 */
function copyOf<Incoming extends Request>(
  request: Incoming,
  headers: RequestInit["headers"],
  body: Uint8Array | AsyncIterable<Uint8Array> | ReadableStream | null,
): Incoming {
  const { method, signal } = request;
  const init = { method, headers, body, signal, duplex: "half" } as RequestInit;
  const copy = new (Object.getPrototypeOf(request).constructor)(request.url, init) as Incoming;
  return Object.assign(copy, Object.fromEntries(Object.entries(request).filter(([name]) => !(name in copy))));
}

function headOf({ deps }: InProcess, request: Request): RequestHead {
  const { method } = request;
  const { pathname, search, host } = new URL(request.url);
  const target = pathname + search;
  const headers = new HeaderList([...request.headers].flat());
  const route = deps.routes.find(method, target);
  // A Request has no socket address, so only X-Forwarded-For can tell callers without credentials apart.
  const addresses = headers.all("x-forwarded-for");
  const site = siteOf(headers.get("host") ?? host);
  const verb = verbOfRequest(method, target, route);
  return {
    startedAt: performance.now(),
    method,
    target,
    headers,
    route,
    site,
    verb,
    addresses,
    peer: addresses[0] ?? `pid:${process.pid}`,
  };
}

class HandlerChannel implements Channel {
  readonly reply: WebReply;
  readonly memory: Share;
  readonly draining: boolean;
  /**
   * The error that the handler threw. It is thrown again for the framework once the write has been stored as unknown.
   */
  thrown: { readonly error: unknown } | undefined;
  thrownAnswer: ThrownAnswer | undefined;
  private readonly head: RequestHead;
  private readonly request: Request;
  private readonly handler: Handler<Request, []>;
  private readonly body: WebBody;
  private reading: Promise<RequestBody | undefined> | undefined;
  private read: RequestBody | undefined;

  constructor(host: InProcess, head: RequestHead, request: Request, handler: Handler<Request, []>) {
    this.reply = new WebReply(request.signal);
    this.memory = host.reserve();
    this.draining = host.draining;
    this.head = head;
    this.request = request;
    this.handler = handler;
    this.body = new WebBody(request.body);
  }

  readBody(): Promise<RequestBody | undefined> {
    const { headers, route } = this.head;
    this.reading = this.body
      .read(Number(headers.get("content-length")) || 0, route, this.memory)
      .then((body) => {
        this.read = body;
        return body;
      });
    return this.reading;
  }

  upstreamHeaders(): HeaderList {
    return this.head.headers.without((name) => RECEIPT_HEADERS.includes(name));
  }

  send({ headers, body, maySend }: UpstreamRequest): UpstreamCall {
    const call = new LocalCall();
    // A request that does not carry the caller's body is a probe, and is refused. The probe could only go to the
    // wrapped handler, which may ignore the URL and run it as another write.
    if (body === undefined || body !== this.read) call.abort("guard.handler sends no probe");
    if (call.begin(maySend)) void this.run(call, headers);
    return call;
  }

  sendAsItComes(): UpstreamCall {
    const call = new LocalCall();
    call.begin();
    // The handler starts only after the guard has stopped reading the body, because both read from one stream.
    queueMicrotask(
      () => void Promise.allSettled([this.reading]).then(() => this.run(call, this.upstreamHeaders())),
    );
    return call;
  }

  countAsRead(): void {
    // The proxy uses this method to note that a POST only reads, so that a shutdown need not wait for that POST. Here
    // there is nothing to do, because the application's own server handles the shutdown.
  }

  private async run(call: LocalCall, headers: HeaderList): Promise<void> {
    try {
      const response = await this.respond(headers);
      const head = {
        status: response.status,
        headers: new HeaderList([...response.headers].flat()).endToEnd(),
      };
      const body = response.body?.getReader();
      if (!body) return call.answer({ ...head, body: new Uint8Array() });
      const cancelBody = (): void => void body.cancel().catch(() => undefined);
      call.onAbort = cancelBody;
      call.start(head);
      await call.pour(chunksOf(body));
    } catch (error) {
      this.thrown = { error };
      call.abort("the handler threw");
    }
  }

  private async respond(headers: HeaderList): Promise<Response> {
    const { request } = this;
    try {
      return await this.handler(copyOf(request, webHeaders(headers), request.body && this.body.again()));
    } catch (error) {
      this.thrownAnswer = answerIn(error);
      if (this.thrownAnswer === undefined) throw error;
      return this.thrownAnswer.response;
    }
  }
}

/**
 * Yields a stream's chunks through its reader. Iterating the stream itself would delay a cancel until the next chunk.
 */
async function* chunksOf(reader: ReadableStreamDefaultReader<Uint8Array>): AsyncGenerator<Uint8Array> {
  for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value;
}
