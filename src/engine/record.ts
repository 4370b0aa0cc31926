import type { Layer, Seal } from "./outcome.ts";
import type { Ms, Policy } from "./policy.ts";

// The shapes of the records in the store. `record-text.ts` defines how a write record is serialised.

export interface WriteFacts {
  readonly requestId: string;
  readonly minted: boolean;
  readonly contentKey: string;
  readonly caller: string;
  readonly operation: string;
  readonly action?: string;
  /** The target as operators see it, with its credentials masked. */
  readonly resource: string;
  readonly route?: string;
  /** Identifies the attempt that was sent last. Only that attempt may record an answer. */
  readonly claimId: string;
  /** The claim id of the first attempt, if this is a later one. The effect key is derived from it. */
  readonly firstClaimId?: string;
  readonly sentAt: Ms;
  /** A hash of the values that the route's probe takes from the request. */
  readonly probeHash?: string;
  /** A hash of what tells writes with equal content apart, such as a version that they expect. It may be empty. */
  readonly variant: string;
  /** For a form, a hash that is computed from its parsed fields. `contentKey` is always computed from its raw bytes. */
  readonly form?: string;
  /** Identifies the settings under which the write's keys were computed. */
  readonly keyScheme: string;
  /** True if the first attempt had its request id in quotes. A resend must spell the id the same way. */
  readonly quoted?: true;
  /**
   * True if the request id is short and a `caller` rule identified the caller. Another such caller may pick the same id
   * by chance, so an equal id and content do not make its request a retry of this write.
   */
  readonly localId?: true;
  /** True if the content may hold a secret that is short enough to guess. The journal then hides the content key. */
  readonly holdsSecret?: true;
  /** The name under which version 0.3 recorded the caller's later tool calls. Newer records do not have it. */
  readonly session?: string;
  readonly call?: CallFacts;
  /**
   * For a caller without credentials, `program` is a hash of its client's description of itself, and `blank` is true if
   * its body was empty. `rules/guests.ts` uses them to tell apart callers that share an address.
   */
  readonly program?: string;
  readonly blank?: true;
  /** True if this attempt resends an earlier one whose outcome stayed unknown. */
  readonly resent?: true;
  /** The id of the receipt that this attempt's effect commits with. */
  readonly receipt?: string;
}

/** The additional facts that are stored for a tool call. */
export interface CallFacts {
  /** The name of the tool's server, for display to operators. */
  readonly server?: string;
  /** Names the gateway process that sent the call. Version 0.3 stored neither this, `user` nor `alike`. */
  readonly gateway?: string;
  /** A hash of the user that the MCP host works for. It is empty if the host's environment names no user. */
  readonly user?: string;
  /** A hash that the caller's alike calls share. */
  readonly alike?: string;
  /** Hashes of the arguments in which an alike or similar call may differ, by their names. */
  readonly wording?: Readonly<Record<string, string>>;
}

/**
 * The status of a claimed write. While it is `reserved`, nothing has been sent, and the entry expires with its lease.
 * Once it is `sending`, the request may have gone out.
 */
export interface InFlight {
  readonly state: "reserved" | "sending";
  readonly leaseUntil: Ms;
}

export interface Unknown {
  readonly state: "unknown";
  readonly since: Ms;
  readonly layer: Layer;
  readonly cause: string;
  /** The beginning of a tool's error, for display to operators. It is left out if it may hold a credential. */
  readonly error?: string;
  /**
   * True if the tool's error mentions neither a retry nor a timeout. Once the caller has received that error, a similar
   * call may run, because the model has probably corrected its arguments.
   */
  readonly definite?: true;
  /** The head of the stored answer, as in `Applied`. An unknown write has one only if a tool returned an error. */
  readonly response?: object;
  readonly seal?: Seal;
}

export type ToolFailure = Pick<Unknown, "cause" | "error" | "definite">;

export interface Applied {
  readonly state: "applied";
  readonly since: Ms;
  /** The API's id as JSON text, which keeps a 64-bit number whole. */
  readonly id: string | undefined;
  /** The targets that the write created, where its id does not show them. Removing one of them undoes the write. */
  readonly created?: readonly string[];
  /**
   * The answer's head: all that a replay needs besides the bytes, which are in the entry's `body`. It is absent if the
   * answer was not kept, or is encrypted.
   */
  readonly response?: object;
  /** The kind of secret that the entry's `body` is encrypted with. An encrypted body includes the answer's head. */
  readonly seal?: Seal;
  /** True if the caller had left, or had been told of a failure, before the write was known to be applied. */
  readonly lost?: true;
  /** True if the answer is only the handle of a task, whose result is still to come. */
  readonly deferred?: true;
  /** What proved that the write was applied, if the API's own answer to it was never stored. */
  readonly confirmedBy?: "probe" | "receipt" | "operator";
  /** When the write had become unknown, if it was confirmed as applied only later. */
  readonly unknownSince?: Ms;
}

/**
 * The status of a write that was not applied, and so may be sent again. Its record stays, so that the retry gets the
 * same effect key (see `rules/not-applied.ts`).
 */
export interface NotAppliedStatus {
  readonly state: "not-applied";
  readonly since: Ms;
  /** What proved that the write was not applied. `rejection` means that the API or the function said so itself. */
  readonly provedBy: "rejection" | "void" | "probe" | "operator";
}

/** The stored record of a write. It alone decides the write's state, and index records only point at it. */
export type WriteRecord = WriteFacts & WriteStatus;
export type WriteStatus = InFlight | Unknown | Applied | NotAppliedStatus;

/** Maps a second request id to an existing write, under `newRequestId: duplicate`. */
export interface AliasRecord {
  readonly state: "alias";
  readonly of: string;
  readonly contentKey: string;
}

/**
 * Lists the keys of the writes that share a content, request id or target, oldest first. A listed write may have
 * expired or been deleted since.
 */
export interface IndexRecord {
  readonly writes: readonly string[];
}

/**
 * Describes the latest write of one kind that may undo others, such as "Ann deleted branch b", and that the API did not
 * reject. `rules/undo.ts` calls such a kind a topic.
 */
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

/**
 * Records the latest attempt that an operator has freed. It is stored once by the write's key, and once by its content.
 */
export interface RuledRecord {
  /** The claim id of the freed attempt. */
  readonly claim: string;
}

/** The API's id as JSON text, if the write was applied and has one. */
export function apiIdOf(record: WriteStatus): string | undefined {
  return record.state === "applied" ? record.id : undefined;
}

/**
 * Whether there is anything to replay to a retry. A write that a probe, a receipt or an operator has confirmed counts
 * even without a stored answer, because the replay can then be made from its id.
 */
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

/**
 * Returns the write's state. If its lease has run out, the write is unknown rather than free to be sent again, because
 * its gateway may have died after sending it.
 */
export function stateOf(record: WriteRecord, now: Ms): WriteState {
  if ("since" in record) return record.state;
  return record.state === "sending" && record.leaseUntil <= now ? "unknown" : "in-flight";
}

/** Returns when the write got its outcome or, for a write in flight, when its lease runs out. */
export function settledAt(record: WriteStatus): Ms {
  return "since" in record ? record.since : record.leaseUntil;
}

/** Rejected writes are kept only briefly, because anybody can cause a rejection and could fill the store with them. */
const REJECTION_LIFETIME: Ms = 15 * 60_000;

/** Returns the time until which a retry is recognised by the write's request id. */
export function idLastsUntil(record: WriteStatus, policy: Policy): Ms {
  return lastsUntil(record, policy.retention, policy.unknownRetention);
}

/** Returns the time until which a retry is recognised by the write's content, unless the write is undone. */
export function matchLastsUntil(record: WriteStatus, policy: Policy): Ms {
  return lastsUntil(record, policy.window, policy.unknownWindow);
}

/**
 * Returns when the write stops being recognised. An unknown write that was later confirmed as applied lasts at least as
 * long as if it had stayed unknown, because its caller may still be retrying.
 */
function lastsUntil(record: WriteStatus, ifApplied: Ms, ifUnknown: Ms): Ms {
  if (isRejection(record)) return settledAt(record) + Math.min(ifApplied, REJECTION_LIFETIME);
  if (record.state !== "applied") return settledAt(record) + ifUnknown;
  const { since, unknownSince } = record;
  return Math.max(since + ifApplied, unknownSince === undefined ? 0 : unknownSince + ifUnknown);
}

/** Returns when the record may be deleted, because no rule depends on it any longer. */
export function expiryOf(record: WriteStatus, policy: Policy): Ms {
  if (record.state === "reserved") return record.leaseUntil;
  const asWrite = Math.max(idLastsUntil(record, policy), matchLastsUntil(record, policy));
  if (record.state === "not-applied") return asWrite;
  const asUndoing = policy.changesTarget ? policy.undoWindow : 0;
  const unanswered = policy.hasToolCalls ? policy.unknownWindow + policy.window : 0;
  const asCall = settledAt(record) + Math.max(asUndoing, unanswered);
  return Math.max(asWrite, asCall);
}
