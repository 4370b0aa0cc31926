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

/** Says which requests are writes, and what is in them. What happens to a write is not its affair. */
export interface Protocol {
  /** Whether a request is taken for a write before its body is read. */
  readonly onlyWrites: boolean;
  /** The codec of a request that is refused before it is understood. */
  codecFor(request: Request): Codec;
  /** Lets a request pass by its head alone, if it can. */
  parseHead?(request: Request): Pass | undefined;
  /** May throw a Refusal. */
  parse(request: Request, body: Body, identify: Identify): Promise<Parsed>;
}

/** Gives each route its protocol. */
export interface Protocols {
  of(route: Route): Protocol;
  /** It must be awaited before `of` is asked about one of these routes. */
  loadFor(routes: readonly Route[]): Promise<void>;
  /** Serves a GET that resumes the stream of a guarded call. Undefined if it resumes none, and is to pass. */
  resume(request: Request, channel: Channel): Promise<void> | undefined;
}

/** Who is asking, by these options. Throws a Refusal if that cannot be told. */
export type Identify = (route: Route) => Identity | Promise<Identity>;

export type Parsed =
  | ParsedWrite
  | Pass
  | { readonly kind: "refuse"; readonly operation: HttpOperation; readonly problem: Problem }
  /** The protocol answers by itself. With an `operation`, the request has a line in the journal. */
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

/** What a protocol adds to the way in which a write is run, if its callers keep sessions. */
export interface Conduct {
  /** It takes the place of the engine's `run`. */
  run<Value>(
    write: Write,
    execute: Execute<Value>,
    channel: Channel,
    delivery: Delivery,
    asks: boolean,
  ): Promise<Verdict<Value>>;
  /** Whether its user has turned down something that the API asked on the way. */
  declined(): boolean;
  /** The caller wants the write broken off, and the route allows that. It may also say so by hanging up. */
  readonly stopped: AbortSignal | undefined;
  readonly stopsByHangingUp: boolean;
}

/** The request goes to the API as if there were no gateway. */
export interface Pass {
  readonly kind: "pass";
  /** A tool's own options, in the place of the route's. */
  readonly route?: Route;
  /** Why it is no write, though its method says so. Such a request has a line in the journal. */
  readonly rule?: Rule;
  /** It is a write, but too large to guard. */
  readonly unguarded?: boolean;
  /** It is known not to write. */
  readonly reads?: boolean;
  /** It is not cancelled when its caller hangs up. */
  readonly outlivesCaller?: boolean;
  /** It is called as the request goes out, and awaited before the answer goes on. */
  onSend?(reply: Reply): Promise<void> | void;
  /** Passes on a 200 from which the protocol has something to learn. */
  relay?(call: UpstreamCall, head: Head, channel: Channel): Promise<void>;
}

export const PASS: Pass = { kind: "pass" };
export const PASS_AS_READ: Pass = { kind: "pass", reads: true };

/** For a `catch`: a Refusal is answered and journalled as of this operation. Any other error is thrown again. */
export function refused(operation: HttpOperation, error: unknown): Parsed {
  if (!(error instanceof ProblemError)) throw error;
  return { kind: "refuse", operation, problem: error.problem };
}

/** Reads the API's answer to one operation, and words the gateway's own. */
export interface Codec {
  read(answer: Answer, write: Pick<Write, "resource">): AnswerReading;
  /** The body with the id that the gateway minted. Undefined leaves it as it is. */
  withMintedId(answer: Answer, requestId: string, outcome: Outcome): Uint8Array | undefined;
  /** Undefined if the stored answer cannot serve this request, which is then a `self_duplicate`. */
  replay(answer: Answer, replay: Replay, request: Request): Response | undefined;
  /** `met` is the verdict on a request that has met its caller's own write. */
  refusal(problem: Problem, disclosure: Disclosure, duplicate?: DuplicateRequest): Response;
  /** Notes what later requests must know of an answer. If it returns a problem, the caller gets that instead. */
  learn?(answer: Answer): Promise<Problem | undefined>;
  /** Undefined unless the answer to the write is one event in a stream. */
  streamOf?(call: UpstreamCall, head: Head, channel: Channel): AnswerStream | undefined;
}

export interface AnswerReading extends Reading {
  /** The path of what was made, as a caller of the gateway would write it. */
  readonly location?: string;
  /** What a replay is to be made of. */
  readonly keep: Answer;
}

export interface AnswerStream {
  /** The way to the caller, who may have resumed the stream on another connection. */
  readonly reply: Reply | undefined;
  /** Reads on to the event that answers the write. All before it go to `reply`. */
  answer(reply: Reply | undefined): Promise<Answer | Failure>;
  /** A body as the event that ends the stream. */
  lastEvent(body: Uint8Array): Uint8Array;
  abort(cause: string): void;
}
