import type { Route } from "../config/routes.ts";
import type { Disclosure } from "../core/disclose.ts";
import type { Evidence, Failure, Outcome } from "../core/outcome.ts";
import type { Ms } from "../core/policy.ts";
import type { Rule } from "../core/recognize.ts";
import type { Applied, Unknown } from "../core/records.ts";
import type { Redeemed } from "../core/tickets.ts";
import type { Identity, Write } from "../core/write.ts";
import type { JsonDocument } from "../json/document.ts";
import type { Answer } from "../message/answer.ts";
import type { Channel, Head, Reply, Request, Response, UpstreamCall } from "../message/channel.ts";
import { type Problem, Refusal } from "../message/problems.ts";
import type { Body, Content } from "./inspect/content.ts";

/** Says which requests are writes, and what is in them. What happens to a write is not its affair. */
export interface Protocol {
  /** Whether a request is taken for a write before its body is read. */
  readonly onlyWrites: boolean;
  /** For a request that is refused before it is understood. */
  codecFor(request: Request): Codec;
  /** For a request that needs no more than its head to pass. */
  parseHead?(request: Request): Pass | undefined;
  /** May throw a Refusal. */
  parse(request: Request, body: Body, identify: Identify): Promise<Parsed>;
}

/** Who is asking, by these options. Throws a Refusal if that cannot be told. */
export type Identify = (route: Route) => Identity | Promise<Identity>;

export type Parsed =
  | ParsedWrite
  | Pass
  | ParsedAllow
  | { readonly kind: "refuse"; readonly operation: Operation; readonly problem: Problem }
  | { readonly kind: "respond"; readonly response: Response };

/** What a request asks for. */
export interface Operation {
  /** What the journal calls it: the method, the tool or the mutation. */
  readonly name: string;
  /** The options in force, which may be a tool's own. */
  readonly route: Route;
  readonly codec: Codec;
  readonly rule?: Rule;
  /** What the journal shows of the body, as JSON text. */
  readonly arguments?: string;
}

export interface ParsedWrite {
  readonly kind: "write";
  readonly operation: Operation;
  readonly identity: Identity;
  readonly content: Content;
  readonly idIsNewKind?: boolean;
  readonly action?: Write["action"];
  readonly idSpansActions?: Write["idSpansActions"];
  /** For what must hold for as long as the write is under way. */
  around?<T>(run: () => Promise<T>): Promise<T>;
  /** Whether the caller has said that it no longer waits for the answer. */
  readonly cancelled?: () => Promise<boolean>;
  /** Whether its user has turned down something that the API asked on the way. */
  readonly declined?: () => boolean;
  /** The caller wants the write broken off, and the route allows that. It may also say so by hanging up. */
  readonly stopped?: AbortSignal;
  readonly stopsByHangingUp?: boolean;
  readonly call?: Pick<Write, "session" | "call" | "gist">;
  /** Told of the attempt that is about to be sent. */
  onClaim?(attempt: AttemptName): void;
}

/** Where one attempt of a write is stored. */
export interface AttemptName {
  readonly key: string;
  readonly claim: string;
}

/** A model hands back the ticket of a refusal. */
export interface ParsedAllow {
  readonly kind: "allow";
  readonly operation: Operation;
  readonly identity: Identity;
  readonly ticket: string;
  answer(result: Redeemed["result"]): Response;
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
  /** It is a tool call that may change something, in this session. */
  readonly changesSession?: Write["session"];
  /** It is not cancelled when its caller hangs up. */
  readonly outlivesCaller?: boolean;
  /** Called as the request goes out. */
  onSend?(channel: Channel): void;
  /** Passes on a 200 from which the protocol has something to learn. */
  relay?(call: UpstreamCall, head: Head, channel: Channel): Promise<void>;
}

export const PASS: Pass = { kind: "pass" };
export const PASS_AS_READ: Pass = { kind: "pass", reads: true };

/** For a `catch`: a Refusal is answered and journalled as of this operation. Any other error is thrown again. */
export function refused(operation: Operation, error: unknown): Parsed {
  if (!(error instanceof Refusal)) throw error;
  return { kind: "refuse", operation, problem: error.problem };
}

/** Reads the API's answer to one operation, and words the gateway's own. */
export interface Codec {
  read(answer: Answer, write: Write): Reading;
  /** The body with the id that the gateway minted. Undefined leaves it as it is. */
  withMintedId(answer: Answer, requestId: string, outcome: Outcome): Uint8Array | undefined;
  /** Undefined if the stored answer cannot serve this request, which is then a `self_duplicate`. */
  replay(stored: Stored, request: Request): Response | undefined;
  refusal(problem: Problem, disclosure: Disclosure, met?: Met): Response;
  /** Asks the API about the work that a stored answer only promised. Undefined unless that has failed or is lost. */
  failureOf?(stored: Answer, channel: Channel): Promise<Pick<Unknown, "cause" | "error"> | undefined>;
  /** For a probe. Gives the response and the data in it, or nothing if the tool fails. `json` has the arguments. */
  callTool?(channel: Channel, name: string, json: string): Promise<JsonDocument[]>;
  /** Notes what later requests must know of an answer. If it returns a problem, the caller gets that instead. */
  learn?(answer: Answer): Promise<Problem | undefined>;
  /** Undefined unless the answer to the write is one event in a stream. */
  streamOf?(call: UpstreamCall, head: Head, channel: Channel): AnswerStream | undefined;
}

/** What an answer shows. `core/outcome.ts` says what that means. */
export interface Reading extends Evidence {
  /** As JSON text, from where this protocol usually has it. */
  readonly id: string | undefined;
  /** The path of what was made, as a caller of the gateway would write it. */
  readonly location?: string;
  /** What a replay is to be made of. */
  readonly keep: Answer;
  /** The error of a tool, cut short, for a later refusal to repeat. */
  readonly error?: Answer;
  /** Its beginning, for the owner's list. */
  readonly errorText?: string;
  /** The answer is only the handle of a task. */
  readonly deferred?: boolean;
}

/** The earlier write for whose sake a request is held back. */
export interface Met {
  readonly answer: Answer | undefined;
  readonly age: Ms;
  /** Why its outcome is unknown, if it is. */
  readonly cause: string | undefined;
  /** How its error began, where that is not in `answer`. */
  readonly error: string | undefined;
  /** For a near match: the arguments in which the request differs. */
  readonly differences: readonly string[] | undefined;
  /** Its caller has had its result, and other calls have come since. */
  readonly overtaken: boolean;
  readonly ticket: string | undefined;
}

export interface Stored {
  readonly answer: Answer;
  readonly record: Applied;
  /** The first write's id, if the gateway minted it and this caller may learn it. */
  readonly mintedId: string | undefined;
  readonly byContent: boolean;
  /** The caller has had this answer before. */
  readonly answered: boolean;
  readonly ticket: string | undefined;
  readonly now: Ms;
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

/** What one gateway has learned of the API, kept for the others and for after a restart. */
export interface Cache {
  /** Undefined if the store fails. */
  read(subject: readonly string[]): Promise<{ value: unknown } | undefined>;
  /** False if the store fails. */
  write(subject: readonly string[], value: unknown, lifetime: Ms): Promise<boolean>;
}
