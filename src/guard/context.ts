import type { Route, Routes } from "../config/routes.ts";
import { maskCredentials } from "../core/mask.ts";
import type { Outcome } from "../core/outcome.ts";
import type { Ms } from "../core/policy.ts";
import type { Rule } from "../core/recognize.ts";
import type { Layer, WriteFacts } from "../core/records.ts";
import type { Result } from "../core/settle.ts";
import type { Identity, Write } from "../core/write.ts";
import type { Refused } from "../gate/admit.ts";
import type { Gate, LiveAttempt } from "../gate/gate.ts";
import type { Journal } from "../journal/journal.ts";
import { type Evidence, type JournalEntry, timeNow } from "../journal/line.ts";
import type { Log } from "../journal/log.ts";
import { normalizeResource } from "../key/resource.ts";
import type { Channel, Request } from "../message/channel.ts";
import type { Problem } from "../message/problems.ts";
import type { BufferedBody, Inspector } from "../protocols/inspect/inspector.ts";
import type { Identify, Operation, ParsedWrite, Protocol } from "../protocols/protocol.ts";
import type { Protocols } from "../protocols/protocols.ts";
import type { Breaker, Breakers } from "./breakers.ts";
import { Delivery } from "./delivery.ts";
import { identify, jwtRuleOf } from "./identity/caller.ts";
import type { Identifier } from "./identity/identifier.ts";
import type { Peers } from "./peers.ts";

export interface GuardDeps {
  readonly routes: Routes;
  readonly protocols: Protocols;
  readonly identifier: Identifier;
  readonly inspector: Inspector;
  readonly peers: Pick<Peers, "routesOf">;
  /** Absent where there is no upstream that could be down. */
  readonly breakers?: Pick<Breakers, "of">;
  readonly gate: Gate;
  readonly journal: Journal;
  readonly log: Log;
}

/** What a route's `mode` does with the gate's verdicts: carry them out, or only note them. */
export interface Mode {
  /** Whether the API may be asked about an unknown write. */
  readonly probes: boolean;
  /** For a request that cannot be put to the gate. */
  refuse(problem: Problem): Ending | Promise<Ending>;
  /** For a write that the gate lets through. */
  execute(write: Write, attempt: LiveAttempt): Promise<Executed>;
  /** For a write that it does not. */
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

/** What the journal says of how a request ended. */
export interface Line {
  readonly verdict: string;
  readonly status: number | undefined;
  /** Of the write that the request made or met. Default: the request's own. */
  readonly requestId?: string;
  readonly content?: Pick<WriteFacts, "contentKey" | "holdsSecret">;
  readonly attempt?: number;
  readonly id?: string;
  readonly outcome?: Outcome;
  readonly layer?: Layer;
  readonly mode?: "observe" | "unguarded";
  readonly firstId?: string;
  readonly location?: string;
  readonly rule?: Rule;
}

/** W3C Trace Context. A later version may add parts. */
const TRACEPARENT = /^[\da-f]{2}-[\da-f]{32}-[\da-f]{16}-[\da-f]{2}(?=-|$)/i;

/** All that the guard knows of one request, from its arrival to its line in the journal. */
export class Context {
  readonly request: Request;
  readonly channel: Channel;
  readonly protocol: Protocol;
  readonly log: Log;
  /** On the store's clock. */
  readonly arrivedAt: Ms;
  readonly delivery: Delivery;
  readonly breaker: Breaker | undefined;
  body: BufferedBody | undefined;
  operation: Operation;
  parsed: ParsedWrite | undefined;
  write: Write | undefined;
  /** For a tool call: notes that it has ended for its caller, though it runs on. */
  giveUp: (() => void) | undefined;
  /** These two are set only under observe. */
  timelessKey: string | undefined;
  evidence: Evidence | undefined;
  private readonly identifier: Identifier;
  /** Until the request has its line. */
  private journal: Journal | undefined;
  private identity: Identity;
  private identifiedBy: Route | undefined;

  constructor(
    request: Request,
    channel: Channel,
    { protocols, identifier, breakers, gate, journal, log }: GuardDeps,
  ) {
    const { method, route } = request;
    const protocol = protocols.of(route);
    this.arrivedAt = gate.now();
    this.delivery = new Delivery(gate, channel.reply);
    this.request = request;
    this.channel = channel;
    this.protocol = protocol;
    this.identifier = identifier;
    this.log = log;
    this.breaker = breakers?.of(route);
    this.journal = journal;
    this.operation = { name: request.action ?? method, route, codec: protocol.codecFor(request) };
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

  /** Once a write has been put to the gate, or only observed, it may have been sent. */
  internalError(): Line {
    const observes = this.operation.route.mode === "observe";
    const outcome = this.write || observes ? "unknown" : undefined;
    return {
      verdict: "internal_error",
      status: undefined,
      layer: "gateway",
      outcome,
      mode: observes ? "observe" : undefined,
    };
  }

  /** Writes the request's one line. A caller that times out has its answer, and so its line, while the write goes on. */
  end(line: Line): void {
    const { journal } = this;
    this.journal = undefined;
    journal?.add(this.entryOf(line, journal));
  }

  private entryOf(line: Line, { gateway, pseudonyms }: Journal): JournalEntry {
    const { request, operation, write } = this;
    const { headers, route } = request;
    const content = line.content ?? write;
    const traceparent = headers.get("traceparent");
    return {
      time: timeNow(),
      request_id: line.requestId ?? write?.requestId ?? null,
      minted: write?.minted ?? false,
      attempt: line.attempt ?? 1,
      process: headers.get("write-process") || request.peer,
      id: line.id,
      content_key: content ? pseudonyms.contentKey(content) : null,
      caller: pseudonyms.caller(this.identity.caller),
      gateway,
      operation: operation.name,
      protocol: route.protocol === "http" ? undefined : route.protocol,
      resource:
        write?.shownResource ??
        (request.origin ?? "") + maskCredentials(normalizeResource(request.target), route.secrets),
      route: route.name ?? null,
      verdict: line.verdict,
      outcome: line.outcome ?? null,
      status: line.status ?? null,
      layer: line.layer ?? null,
      ms: Math.round((performance.now() - request.startedAt) * 10) / 10,
      mode: line.mode,
      // Only if it is well formed, so that the journal takes no other text from this header.
      traceparent: traceparent && TRACEPARENT.exec(traceparent)?.[0].toLowerCase(),
      rule: line.rule ?? operation.rule,
      first_id: line.firstId,
      evidence: this.evidence,
      arguments: operation.arguments,
    };
  }
}
