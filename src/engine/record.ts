import type { Layer, Seal } from "./outcome.ts";
import type { Ms, Policy } from "./policy.ts";

// What the store holds. `record-text.ts` says how these shapes are written.

export interface WriteFacts {
  readonly requestId: string;
  readonly minted: boolean;
  readonly contentKey: string;
  readonly caller: string;
  readonly operation: string;
  readonly action?: string;
  /** For people: credentials are masked. */
  readonly resource: string;
  readonly route?: string;
  /** Names the attempt that was last sent. Only that attempt may record an answer. */
  readonly claimId: string;
  /** The claim of the first attempt, if this is a later one. The effect key is made from it. */
  readonly firstClaimId?: string;
  readonly sentAt: Ms;
  /** A hash of what a probe takes from the request. */
  readonly probeHash?: string;
  /** A hash of what tells writes with equal content apart. It is empty if the request had nothing of that kind. */
  readonly variant: string;
  /** The key of a form's fields. `contentKey` is always that of its bytes. */
  readonly form?: string;
  /** Names the settings by which the write was keyed. */
  readonly keyScheme: string;
  /** The first attempt had its request id in quotes, and a resend must spell it the same. */
  readonly quoted?: true;
  /** Its request id is short, and a `caller` rule named its caller. Another person may pick the same id. */
  readonly localId?: true;
  /** Its content may hold a secret that is short enough to guess, so the journal does not show its key. */
  readonly holdsSecret?: true;
  /** Only in tool calls that 0.3 stored: the name under which it noted the caller's later calls. */
  readonly session?: string;
  readonly call?: CallFacts;
  /** For a caller without credentials: a hash of what its client says of itself, and whether its body was empty. */
  readonly program?: string;
  readonly blank?: true;
  /** An earlier attempt was sent, and its outcome stayed unknown. */
  readonly resent?: true;
  /** The id of the receipt that this attempt's effect commits with. */
  readonly receipt?: string;
}

/** What else is kept of a tool call. */
export interface CallFacts {
  /** For people: the server that has the tool. */
  readonly server?: string;
  /** Names the gateway process that sent the call. Version 0.3 stored neither this, `user` nor `alike`. */
  readonly gateway?: string;
  /** A hash of the person for whom the host works, where its environment names one. Otherwise it is empty. */
  readonly user?: string;
  /** A hash that the caller's alike calls share. */
  readonly alike?: string;
  /** Hashes of the arguments in which an alike or similar call may differ, by their names. */
  readonly wording?: Readonly<Record<string, string>>;
}

/** `reserved`: nothing was sent, and the entry expires with its lease. `sending`: something may have been. */
export interface InFlight {
  readonly state: "reserved" | "sending";
  readonly leaseUntil: Ms;
}

export interface Unknown {
  readonly state: "unknown";
  readonly since: Ms;
  readonly layer: Layer;
  readonly cause: string;
  /** For people: how the error of a tool begins, unless it may hold a credential. */
  readonly error?: string;
  /** The error neither says to try again nor tells of a timeout, so a call in other words is a correction. */
  readonly definite?: true;
  /** As for an applied write. Only the error of a tool is kept. */
  readonly response?: object;
  readonly seal?: Seal;
}

export type ToolFailure = Pick<Unknown, "cause" | "error" | "definite">;

export interface Applied {
  readonly state: "applied";
  readonly since: Ms;
  /** The API's id as JSON text, which keeps a 64-bit number whole. */
  readonly id: string | undefined;
  /** The targets that it has created, where its id does not show them. Removing one undoes the write. */
  readonly created?: readonly string[];
  /** The head of the answer, whose bytes are the entry's `body`. It is absent if the answer was not kept, or is sealed. */
  readonly response?: object;
  /** What opens the entry's `body`, which then has the head too. */
  readonly seal?: Seal;
  /** Its caller had gone, or had been told of a failure, by the time that this was known. */
  readonly lost?: true;
  /** The answer is only the handle of a task, whose result is still to come. */
  readonly deferred?: true;
  /** Who found the write applied after its answer was lost. */
  readonly confirmedBy?: "probe" | "receipt" | "operator";
  /** When a write that was confirmed had become unknown. */
  readonly unknownSince?: Ms;
}

/** The write may be sent again. Its record stays so that the retry gets the same effect key: see `rules/not-applied.ts`. */
export interface NotAppliedStatus {
  readonly state: "not-applied";
  readonly since: Ms;
  /** `refusal`: the API or the function said so itself. */
  readonly provedBy: "rejection" | "void" | "probe" | "operator";
}

/** The only authority on the state of a write. */
export type WriteRecord = WriteFacts & WriteStatus;
export type WriteStatus = InFlight | Unknown | Applied | NotAppliedStatus;

/** A second request id for a write, under `newRequestId: duplicate`. */
export interface AliasRecord {
  readonly state: "alias";
  readonly of: string;
  readonly contentKey: string;
}

/** The keys of the writes with one content, request id or target, oldest first. Some may be gone. */
export interface IndexRecord {
  readonly writes: readonly string[];
}

/** The latest write under a topic that was not refused: see `undo.ts`. */
export type UndoRecord = Pick<WriteFacts, "sentAt" | "contentKey">;

/** When a write's answer first reached its caller. */
export interface AnswerRecord {
  readonly at: Ms;
}

/** When a caller's latest tool call that may write was sent, and when it ended. */
export interface LatestCallRecord {
  readonly sentAt?: Ms;
  readonly at: Ms;
}

/** The latest attempt that an operator has freed, under a write's handle or its content. */
export interface RuledRecord {
  /** The id of that attempt's claim. */
  readonly claim: string;
}

/** The API's id as JSON text, if the write was applied and has one. */
export function apiIdOf(record: WriteStatus): string | undefined {
  return record.state === "applied" ? record.id : undefined;
}

/** Whether a retry can be given an answer. A write that was confirmed has its id to show, if nothing else. */
export function hasAnswer({ response, seal, confirmedBy }: Applied): boolean {
  return response !== undefined || seal !== undefined || confirmedBy !== undefined;
}

export function isVoided(record: WriteStatus): boolean {
  return record.state === "not-applied" && record.provedBy === "void";
}

export function isRejection(record: WriteStatus): boolean {
  return record.state === "not-applied" && record.provedBy === "rejection";
}

/** Whether the outcome is known, so that no operator needs to settle the write. */
export function isFinal({ state }: WriteStatus): boolean {
  return state === "applied" || state === "not-applied";
}

export type WriteState = "in-flight" | "unknown" | "applied" | "not-applied";

/** An expired lease is unknown, never free: the gateway may have died after sending. */
export function stateOf(record: WriteRecord, now: Ms): WriteState {
  if ("since" in record) return record.state;
  return record.state === "sending" && record.leaseUntil <= now ? "unknown" : "in-flight";
}

/** When the write's outcome became what it is, or will become unknown if nothing is heard. */
export function settledAt(record: WriteStatus): Ms {
  return "since" in record ? record.since : record.leaseUntil;
}

/** Anybody can make the API refuse a write, even without credentials, so refusals must not fill the store. */
const REJECTION_LIFETIME: Ms = 15 * 60_000;

/** Until when the write answers to its request id. */
export function idLastsUntil(record: WriteStatus, policy: Policy): Ms {
  return lastsUntil(record, policy.retention, policy.unknownRetention);
}

/** Until when the write answers to its content, unless it is undone. */
export function matchLastsUntil(record: WriteStatus, policy: Policy): Ms {
  return lastsUntil(record, policy.window, policy.unknownWindow);
}

/** The caller of a write that was confirmed late has still not heard, so it may retry as late as before. */
function lastsUntil(record: WriteStatus, ifApplied: Ms, ifUnknown: Ms): Ms {
  if (isRejection(record)) return settledAt(record) + Math.min(ifApplied, REJECTION_LIFETIME);
  if (record.state !== "applied") return settledAt(record) + ifUnknown;
  const { since, unknownSince } = record;
  return Math.max(since + ifApplied, unknownSince === undefined ? 0 : unknownSince + ifUnknown);
}

/** Until when anything may still depend on the record. */
export function expiryOf(record: WriteStatus, policy: Policy): Ms {
  if (record.state === "reserved") return record.leaseUntil;
  const asWrite = Math.max(idLastsUntil(record, policy), matchLastsUntil(record, policy));
  if (record.state === "not-applied") return asWrite;
  const asUndoing = policy.changesTarget ? policy.undoWindow : 0;
  const unanswered = policy.hasToolCalls ? policy.unknownWindow + policy.window : 0;
  const asCall = settledAt(record) + Math.max(asUndoing, unanswered);
  return Math.max(asWrite, asCall);
}
