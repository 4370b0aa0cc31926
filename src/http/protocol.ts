import type { Route } from "../config/route.ts";
import type { Delivery } from "../engine/delivery.ts";
import type { Execute, Verdict } from "../engine/engine.ts";
import type { Failure, Outcome } from "../engine/outcome.ts";
import type { Disclosure } from "../engine/rules/disclose.ts";
import type { Identity, Write } from "../engine/write.ts";
import type { DuplicateRequest, Replay } from "../flow/flow.ts";
import type { Intent, Operation } from "../flow/intent.ts";
import { type Problem, ProblemError } from "../flow/problem.ts";
import type { Reading } from "../flow/result.ts";
import type { Summary } from "../flow/summary.ts";
import type { Rule } from "../journal/line.ts";
import type { Body } from "./body/body.ts";
import type { Channel, Head, Reply, Request, Response, UpstreamCall } from "./channel.ts";
import type { Answer } from "./message/answer.ts";

/** Says which requests are writes, and what is in them. The engine, not the protocol, decides what happens to a write. */
export interface Protocol {
  /**
   * True if every request that reaches this protocol is presumed to be a write, as in plain HTTP, where the method says
   * so. False for MCP and GraphQL, where reads are POSTs too and only the body tells them apart.
   */
  readonly onlyWrites: boolean;
  /** Returns the codec that formats the refusal if this request is refused before its body has been parsed. */
  codecFor(request: Request): Codec;
  /** Returns a `Pass` if the request's head alone shows that no guarding is needed. The body is then not buffered. */
  parseHead?(request: Request): Pass | undefined;
  /** Inspects the body and says what to do with the request. May throw a ProblemError. */
  parse(request: Request, body: Body, identify: Identify): Promise<Parsed>;
}

/** Gives each route its protocol. */
export interface Protocols {
  of(route: Route): Protocol;
  /** Loads the protocols that these routes use. Await it before calling `of` with any of them. */
  loadFor(routes: readonly Route[]): Promise<void>;
  /**
   * Serves a GET that resumes the event stream of a guarded call. Returns undefined for any other GET, which is then
   * forwarded as usual.
   */
  resume(request: Request, channel: Channel): Promise<void> | undefined;
}

/**
 * Identifies the caller under a route's settings. Throws a ProblemError if the caller's token has just expired, is not
 * valid yet, or cannot be checked.
 */
export type Identify = (route: Route) => Identity | Promise<Identity>;

export type Parsed =
  | ParsedWrite
  | Pass
  | { readonly kind: "refuse"; readonly operation: HttpOperation; readonly problem: Problem }
  /**
   * The gateway answers this request itself, without calling the API, as when it ignores an MCP cancellation. The
   * request is journalled only if `answer` returns a summary.
   */
  | {
      readonly kind: "respond";
      readonly operation?: HttpOperation;
      answer(): Promise<{ response: Response; summary?: Summary }>;
    };

export interface HttpOperation extends Operation {
  readonly codec: Codec;
}

export interface ParsedWrite extends Intent {
  readonly kind: "write";
  readonly operation: HttpOperation;
  readonly conduct?: Conduct;
}

/** The hooks with which a protocol that has sessions, such as MCP, changes how a write is run. */
export interface Conduct {
  /**
   * Called instead of `Engine.run`, so that the protocol can add its own steps around the engine. `mayProbe` is false
   * under `mode: observe`, where the gateway must send no requests of its own, such as probes.
   */
  run<Value>(
    write: Write,
    execute: Execute<Value>,
    channel: Channel,
    delivery: Delivery,
    mayProbe: boolean,
  ): Promise<Verdict<Value>>;
  /** Returns true if the API put a question to the user during the call ("Confirm?"), and the user declined. */
  declined(): boolean;
  /**
   * `stopped` fires when the caller cancels the write. It is undefined if the route does not allow cancelling. If
   * `stopsByHangingUp` is true, a caller that closes its connection also cancels the write.
   */
  readonly stopped: AbortSignal | undefined;
  readonly stopsByHangingUp: boolean;
}

/** The request goes to the API as if there were no gateway. */
export interface Pass {
  readonly kind: "pass";
  /** For an MCP tool call, the settings of that tool. They apply instead of the settings of the request's route. */
  readonly route?: Route;
  /**
   * Set if the method suggests a write but a built-in rule exempts the request from guarding, such as `read` for a POST
   * that only searches. Such a request is still journalled.
   */
  readonly rule?: Rule;
  /** True if the request is a write, but is too large to guard. */
  readonly unguarded?: boolean;
  /** True if the request is known to only read. */
  readonly reads?: boolean;
  /** True if the request to the API must go on even if its caller hangs up. */
  readonly outlivesCaller?: boolean;
  /** A hook that is called as the request is sent. The answer is not relayed until the hook has finished. */
  onSend?(reply: Reply): Promise<void> | void;
  /**
   * If this hook is set and the API's status is 200, the hook is responsible for sending the answer to the caller. The
   * protocol can then read the body on the way. MCP reads the server's list of tools like this, for example.
   */
  relay?(call: UpstreamCall, head: Head, channel: Channel): Promise<void>;
}

export const PASS: Pass = { kind: "pass" };
export const PASS_AS_READ: Pass = { kind: "pass", reads: true };

/** Turns a caught ProblemError into a refusal of `operation`. Any other error is thrown again. */
export function refused(operation: HttpOperation, error: unknown): Parsed {
  if (!(error instanceof ProblemError)) throw error;
  return { kind: "refuse", operation, problem: error.problem };
}

/** Reads the API's answer to one operation, and puts the gateway's replays and refusals into the protocol's format. */
export interface Codec {
  read(answer: Answer, write: Pick<Write, "resource">): AnswerReading;
  /** Returns the body with the gateway's minted request id added, or undefined to leave the body unchanged. */
  withMintedId(answer: Answer, requestId: string, outcome: Outcome): Uint8Array | undefined;
  /**
   * Builds the replay from the stored answer. Returns undefined if this request cannot use that answer, for example
   * because its Accept header asks for another format. The request is then refused as `self_duplicate`.
   */
  replay(answer: Answer, replay: Replay, request: Request): Response | undefined;
  /**
   * Formats a refusal. `duplicate` is given if the request is refused because it matches its caller's own earlier
   * write.
   */
  refusal(problem: Problem, disclosure: Disclosure, duplicate?: DuplicateRequest): Response;
  /**
   * Lets the protocol store what later requests will need from this answer. For example, a tool call may start a
   * long-running job (an MCP "task"), whose id must be remembered. If this returns a problem, the caller gets that
   * problem instead of the answer.
   */
  learn?(answer: Answer): Promise<Problem | undefined>;
  /**
   * The API may respond with a stream of events, of which only one answers the write. If so, this returns an object
   * that reads the stream and picks that event out. Otherwise it returns undefined.
   */
  streamOf?(call: UpstreamCall, head: Head, channel: Channel): AnswerStream | undefined;
}

export interface AnswerReading extends Reading {
  /**
   * The path of the created record, without the upstream's base path. A caller would use this path to reach the record
   * through the gateway.
   */
  readonly location?: string;
  /** The answer that is stored for replays. */
  readonly keep: Answer;
}

export interface AnswerStream {
  /** The reply that the caller now listens on. It changes if the caller resumes the stream on another connection. */
  readonly reply: Reply | undefined;
  /**
   * Reads the API's event stream until the event with the write's answer arrives, and returns that answer. Earlier
   * events, such as progress notifications, are passed on to `reply`.
   */
  answer(reply: Reply | undefined): Promise<Answer | Failure>;
  /** Formats a body as the event that ends the stream. */
  lastEvent(body: Uint8Array): Uint8Array;
  abort(cause: string): void;
}
