import type { Route } from "../config/route.ts";
import type { Receipts } from "../engine/receipts/receipts.ts";
import type { Disclosure } from "../engine/rules/disclose.ts";
import type { Identity } from "../engine/write.ts";
import type { Services } from "../flow/dependencies.ts";
import type { Dialect } from "../flow/explain.ts";
import { type Answered, type DuplicateRequest, Flow, type Replay } from "../flow/flow.ts";
import type { Problem } from "../flow/problem.ts";
import type { RequestOrigin } from "../flow/summary.ts";
import type { Evidence } from "../journal/line.ts";
import type { Log } from "../journal/log.ts";
import { normalizeResource } from "../key/resource.ts";
import { maskCredentials } from "../secrets/mask.ts";
import { isCredentialValue } from "../secrets/shapes.ts";
import type { BufferedBody, Inspector } from "./body/inspector.ts";
import type { Breaker, Breakers } from "./breakers.ts";
import type { Channel, Request, Response } from "./channel.ts";
import { cameThroughProxy } from "./evidence.ts";
import { identify, jwtRuleOf } from "./identity/caller.ts";
import type { Identifier } from "./identity/identifier.ts";
import { saysRetry } from "./message/request-id.ts";
import { setWriteHeaders } from "./message/write-headers.ts";
import type { HttpOperation, Identify, ParsedWrite, Protocol, Protocols } from "./protocol.ts";
import type { RouteReceipts } from "./receipts/routes.ts";
import { storedAnswer } from "./stored-answer.ts";

export interface HttpServices extends Services {
  readonly protocols: Protocols;
  readonly identifier: Identifier;
  readonly inspector: Inspector;
  readonly receipts: RouteReceipts;
  /** Absent when the gateway runs as middleware inside an application, where no upstream could be down. */
  readonly breakers?: Pick<Breakers, "of">;
}

const HTTP: Dialect = { newId: "send a new Idempotency-Key", insist: " and Write-Repeat: true" };

/** Matches a `traceparent` header of W3C Trace Context. A later version of the standard may add parts at the end. */
const TRACEPARENT = /^[\da-f]{2}-[\da-f]{32}-[\da-f]{16}-[\da-f]{2}(?=-|$)/i;

const MAX_TRACED_ID = 200;

/** The flow of one HTTP request, for the proxy and the middleware alike. */
export class Exchange extends Flow<HttpOperation> {
  readonly request: Request;
  readonly channel: Channel;
  readonly protocol: Protocol;
  readonly log: Log;
  readonly breaker: Breaker | undefined;
  readonly receipts: Receipts | undefined;
  body: BufferedBody | undefined;
  parsed: ParsedWrite | undefined;
  /**
   * `timelessKey` (a hash of the body without its timestamps) and `location` (the path of the created record) are set
   * only under `mode: observe`. They go into the journal, for `writegate report` to analyse.
   */
  timelessKey: string | undefined;
  location: string | undefined;
  private readonly identifier: Identifier;
  private identity: Identity;
  private identifiedBy: Route | undefined;

  constructor(request: Request, channel: Channel, services: HttpServices) {
    const { protocols, identifier, breakers, receipts, log } = services;
    const { method, route } = request;
    const protocol = protocols.of(route);
    super(services, channel.reply, { name: method, route, codec: protocol.codecFor(request) });
    this.request = request;
    this.channel = channel;
    this.protocol = protocol;
    this.identifier = identifier;
    this.log = log;
    this.breaker = breakers?.of(route);
    this.receipts = receipts.of(route);
    // This first identity is worked out without verifying the caller's token. It lets the journal name a caller even if
    // the request ends before the token is verified. `identifyBy` replaces it with the verified one.
    this.identity = identify(request, route);
    channel.memory.assignTo(this.identity.caller);
    this.identifiedBy = jwtRuleOf(route) ? undefined : route;
  }

  readonly identify: Identify = (route) =>
    route === this.identifiedBy ? this.identity : this.identifyBy(route);

  private async identifyBy(route: Route): Promise<Identity> {
    this.identity = await this.identifier.identify(this.request, route);
    this.identifiedBy = route;
    return this.identity;
  }

  protected get dialect(): Dialect {
    return HTTP;
  }

  protected sendRefusal(problem: Problem, disclosure: Disclosure, duplicate?: DuplicateRequest): Answered {
    return this.send(this.operation.codec.refusal(problem, disclosure, duplicate), disclosure);
  }

  protected sendReplay(replay: Replay, disclosure: Disclosure): Answered | undefined {
    const answer = storedAnswer(replay.verdict.first, this.parsed as ParsedWrite);
    const response = answer && this.operation.codec.replay(answer, replay, this.request);
    if (response === undefined) return undefined;
    this.channel.memory.take(response.body.length, true);
    return this.send(response, disclosure);
  }

  /** Sends a whole answer, with the headers that tell the caller about its write. */
  send(response: Response, disclosure: Disclosure): Answered {
    setWriteHeaders(response.headers, disclosure);
    this.channel.reply.send(response);
    return response;
  }

  protected origin(): RequestOrigin {
    const { headers, startedAt, origin = "", target, route, peer } = this.request;
    const traceparent = headers.get("traceparent");
    const tracedId = headers.get("x-request-id");
    return {
      startedAt,
      process: headers.get("write-process") || peer,
      caller: this.identity.caller,
      resource:
        this.write?.shownResource ?? origin + maskCredentials(normalizeResource(target), route.secrets),
      // Only a well-formed value is kept, so that a caller cannot put other text into the journal through this header.
      traceparent: traceparent && TRACEPARENT.exec(traceparent)?.[0].toLowerCase(),
      xRequestId: tracedId && !isCredentialValue(tracedId) ? tracedId.slice(0, MAX_TRACED_ID) : undefined,
    };
  }

  protected override ownEvidence(): Partial<Evidence> {
    const { request, operation, write, timelessKey, location } = this;
    // `timelessKey` is an unsalted hash of the body, so a reader of the journal could brute-force a short secret from
    // it. It is left out if the body holds a secret. It is also left out if an option such as `ignore` names a body
    // field, since that field might be secret.
    const mayShowKey = write && !write.holdsSecret && operation.route.bodyPointers.length === 0;
    return {
      says_retry: saysRetry(request.headers) || undefined,
      timeless_key: mayShowKey ? timelessKey : undefined,
      location,
      proxied: cameThroughProxy(request) || undefined,
      preserve_host: operation.route.preserveHost || undefined,
    };
  }
}
