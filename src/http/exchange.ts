import type { Line } from "../adapter/lines.ts";
import { entryFor } from "../adapter/lines.ts";
import type { Problem } from "../adapter/problem.ts";
import type { Services } from "../adapter/services.ts";
import type { WriteSpan } from "../adapter/span.ts";
import type { Route } from "../config/routes.ts";
import type { Refused } from "../engine/admission.ts";
import { Delivery } from "../engine/delivery.ts";
import type { LiveAttempt } from "../engine/lease.ts";
import type { Result } from "../engine/outcome.ts";
import type { Ms } from "../engine/policy.ts";
import type { Receipts } from "../engine/receipts/receipts.ts";
import type { Identity, Write } from "../engine/write.ts";
import type { Journal } from "../journal/journal.ts";
import type { Log } from "../journal/log.ts";
import { normalizeResource } from "../key/resource.ts";
import { maskCredentials } from "../secrets/mask.ts";
import { isCredentialValue } from "../secrets/shapes.ts";
import type { BufferedBody, Inspector } from "./body/inspector.ts";
import type { Breaker, Breakers } from "./breakers.ts";
import type { Channel, Request } from "./channel.ts";
import { identify, jwtRuleOf } from "./identity/caller.ts";
import type { Identifier } from "./identity/identifier.ts";
import type { HttpOperation, Identify, ParsedWrite, Protocol, Protocols } from "./protocol.ts";
import type { RouteReceipts } from "./receipts/routes.ts";

export interface HttpServices extends Services {
  readonly protocols: Protocols;
  readonly identifier: Identifier;
  readonly inspector: Inspector;
  readonly receipts: RouteReceipts;
  /** It is absent where there is no upstream that could be down. */
  readonly breakers?: Pick<Breakers, "of">;
}

/** What a route's `mode` does with the engine's verdicts: carry them out, or only note them. */
export interface Mode {
  /** Whether the API may be asked about an unknown write. */
  readonly probes: boolean;
  /** Deals with a request that cannot be put to the engine. */
  refuse(problem: Problem): Ending | Promise<Ending>;
  execute(write: Write, attempt: LiveAttempt): Promise<Executed>;
  /** Deals with a write that the engine has not let through. */
  stop(write: Write, verdict: Refused): Ending | Promise<Ending>;
}

export interface Executed {
  readonly result: Result;
  /** Called once the result is stored, for only then may the caller have all of its answer. */
  finish(): Ending;
}

export interface Ending {
  /** Absent for a request that was no write. */
  readonly line?: Line;
  /** The part of the answer that is still on its way to the caller. */
  readonly rest?: Promise<void>;
}

/** W3C Trace Context. A later version may add parts. */
const TRACEPARENT = /^[\da-f]{2}-[\da-f]{32}-[\da-f]{16}-[\da-f]{2}(?=-|$)/i;

const MAX_TRACED_ID = 200;

/** One HTTP request and its answer, from its arrival to its line in the journal. */
export class Exchange {
  readonly request: Request;
  readonly channel: Channel;
  readonly protocol: Protocol;
  readonly log: Log;
  /** On the store's clock. */
  readonly arrivedAt: Ms;
  readonly delivery: Delivery;
  readonly breaker: Breaker | undefined;
  readonly receipts: Receipts | undefined;
  body: BufferedBody | undefined;
  operation: HttpOperation;
  parsed: ParsedWrite | undefined;
  write: Write | undefined;
  span: WriteSpan | undefined;
  /** These two are set only under observe. */
  timelessKey: string | undefined;
  location: string | undefined;
  /** Set if the caller got a timeout. It is to be called if the write then ends as unknown. */
  noteBecameUnknown: (() => void) | undefined;
  private readonly identifier: Identifier;
  /** Until the request has its line. */
  private journal: Journal | undefined;
  private identity: Identity;
  private identifiedBy: Route | undefined;

  constructor(
    request: Request,
    channel: Channel,
    { protocols, identifier, breakers, receipts, engine, journal, log }: HttpServices,
  ) {
    const { method, route } = request;
    const protocol = protocols.of(route);
    this.arrivedAt = engine.now();
    this.delivery = new Delivery(engine, channel.reply);
    this.request = request;
    this.channel = channel;
    this.protocol = protocol;
    this.identifier = identifier;
    this.log = log;
    this.breaker = breakers?.of(route);
    this.receipts = receipts.of(route);
    this.journal = journal;
    this.operation = { name: method, route, codec: protocol.codecFor(request) };
    // Good enough for the journal until a token has been verified.
    this.identity = identify(request, route);
    channel.memory.caller = this.identity.caller;
    this.identifiedBy = jwtRuleOf(route) ? undefined : route;
  }

  readonly identify: Identify = (route) =>
    route === this.identifiedBy ? this.identity : this.identifyBy(route);

  private async identifyBy(route: Route): Promise<Identity> {
    this.identity = await this.identifier.identify(this.request, route);
    this.identifiedBy = route;
    return this.identity;
  }

  /** Writes the request's one line. A caller that times out has its answer, and so its line, while the write goes on. */
  end(line: Line): void {
    const { journal, request, operation, write } = this;
    this.journal = undefined;
    this.span?.end(line);
    if (!journal?.isRead) return;
    const { headers, startedAt, origin = "", target, route } = request;
    const traceparent = headers.get("traceparent");
    const tracedId = headers.get("x-request-id");
    const source = {
      startedAt,
      process: headers.get("write-process") || request.peer,
      caller: this.identity.caller,
      operation,
      write,
      resource: write?.shownResource ?? origin + maskCredentials(normalizeResource(target), route.secrets),
      // It counts only if it is well formed, so that the journal takes no other text from this header.
      traceparent: traceparent && TRACEPARENT.exec(traceparent)?.[0].toLowerCase(),
      xRequestId: tracedId && !isCredentialValue(tracedId) ? tracedId.slice(0, MAX_TRACED_ID) : undefined,
    };
    const entry = entryFor(line, source, journal);
    journal.add(entry);
    if (line.verdict === "upstream_timeout") this.noteBecameUnknown = () => journal.noteBecameUnknown(entry);
  }
}
