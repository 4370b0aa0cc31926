import { bodyLimitOf, isGuarded, type Route } from "../../config/route.ts";
import { tooLarge } from "../../flow/explain.ts";
import { ProblemError } from "../../flow/problem.ts";
import { Breaker } from "../../http/breakers.ts";
import type { Channel, Reservation, UpstreamCall, UpstreamRequest } from "../../http/channel.ts";
import { verbOfRequest } from "../../http/channel.ts";
import type { HttpServices } from "../../http/exchange.ts";
import { HeaderList } from "../../http/message/header-list.ts";
import type { InProcess } from "../in-process.ts";
import { fetchCall } from "./fetch-call.ts";
import { WebReply } from "./reply.ts";

/** The Fetch standard sets this limit on redirects. */
const MAX_REDIRECTS = 20;
const MAX_ORIGINS = 1000;

/** Guards the requests that an application sends with `fetch`. Each origin counts as a separate API. */
export class Outbound {
  private readonly host: InProcess;
  /** The original `fetch` is saved here, so that an application can replace `globalThis.fetch` with the guarded one. */
  private readonly send = globalThis.fetch;

  private readonly breakers = new Map<string, Breaker>();
  private readonly deps: HttpServices;

  constructor(host: InProcess) {
    this.host = host;
    this.deps = { ...host.deps, breakers: { of: ({ upstreamId }) => this.breakerOf(upstreamId) } };
  }

  async fetch(input: string | URL | Request, init?: RequestInit): Promise<Response> {
    const { send } = this;
    const method = (init?.method ?? (input instanceof Request ? input.method : "GET")).toUpperCase();
    let url = new URL(input instanceof Request ? input.url : input);
    const route = this.routeOf(method, url);
    if (!isGuarded(method, route) || route.mode === "off") return send(input, init);

    const request = new Request(input, { ...init, method });
    const { signal, redirect } = request;
    const headers = new Headers(request.headers);
    const body = new Uint8Array(await request.arrayBuffer());
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const response = await this.guarded(method, url, headers, body, signal, init);
      const location =
        [301, 302, 303, 307, 308].includes(response.status) && response.headers.get("location");
      if (!location || redirect === "manual") return response;
      await response.body?.cancel();
      if (redirect === "error") break;
      const next = new URL(location, url);
      if (next.origin !== url.origin) for (const name of ["authorization", "cookie"]) headers.delete(name);
      url = next;
      if (response.status > 303 || (response.status < 303 && method !== "POST")) continue;
      for (const name of ["content-type", "content-length", "content-encoding"]) headers.delete(name);
      return send(url, { ...init, method: "GET", headers, body: undefined, signal });
    }
    throw new TypeError("fetch failed", { cause: new Error("a redirect could not be followed") });
  }

  private breakerOf(origin: string): Breaker {
    const { breakers } = this;
    const breaker = breakers.get(origin) ?? new Breaker(origin, this.deps.log, () => undefined);
    if (breakers.size >= MAX_ORIGINS && !breakers.has(origin)) breakers.clear();
    breakers.set(origin, breaker);
    return breaker;
  }

  private routeOf(method: string, url: URL): Route {
    return this.host.deps.routes.find(method, url.pathname + url.search);
  }

  private guarded(
    method: string,
    url: URL,
    own: Headers,
    body: Uint8Array,
    signal: AbortSignal,
    init?: RequestInit,
  ): Promise<Response> {
    signal.throwIfAborted();
    const { host, send } = this;
    const { origin } = url;
    const target = url.pathname + url.search;
    const route = { ...this.routeOf(method, url), upstream: new URL(origin), upstreamId: origin };
    const headers = new HeaderList([...own].flat());
    const verb = verbOfRequest(method, target, route);
    const request = {
      startedAt: performance.now(),
      method,
      origin,
      target,
      headers,
      route,
      verb,
      addresses: [],
      peer: `pid:${process.pid}`,
    };
    const reply = new WebReply(signal);
    const memory: Reservation = host.reserve();
    const channel: Channel = {
      reply,
      memory,
      draining: host.draining,
      readBody: async () => {
        if (body.length > bodyLimitOf(route)) throw new ProblemError(tooLarge(bodyLimitOf(route)));
        return body;
      },
      upstreamHeaders: () => headers.endToEnd(),
      send: (upstream: UpstreamRequest): UpstreamCall => fetchCall(send, origin, upstream, init),
      sendAsItComes: () => channel.send({ method, target, headers: headers.endToEnd(), body }),
      countAsRead: () => undefined,
    };
    host.guard(request, channel, this.deps).catch((error: unknown) => reply.fail(error));
    return reply.response.then((response) => Object.defineProperty(response, "url", { value: url.href }));
  }
}
