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
  /**
   * A hash of the values that a probe takes from the request, such as an order number. When a retry probes for this
   * write, the probe uses the retry's values. So the retry must have the same hash, or the probe would ask about a
   * different order.
   */
  readonly probeHash?: string;
  /**
   * A hash of the request's values for the route's `keyHeaders`, such as If-Match. Two requests with equal content are
   * different writes if these values differ. It is empty if the request had none of those headers.
   */
  readonly variant: string;
  /**
   * If the body is a form, a hash of the parsed fields. Unlike `contentKey`, this hash is equal for two forms that
   * encode the same fields differently.
   */
  readonly form?: string;
  /** Identifies the settings under which the write's keys were computed. */
  readonly keyScheme: string;
  /**
   * True if the first attempt sent its request id in quotes, as in `Idempotency-Key: "abc"`. A later attempt must spell
   * it the same way, or the API might take it for a different id.
   */
  readonly quoted?: true;
  /**
   * True if the request id is short, like "order-1", and the caller was identified by the route's `caller` option. That
   * identity survives a change of credentials. So if two callers' writes have this flag and the same id, the match is a
   * coincidence and not a retry.
   */
  readonly localId?: true;
  /**
   * True if the content may hold a short secret, such as a PIN. Anybody who sees the content key could find that secret
   * by hashing guesses, so the journal hides the key.
   */
  readonly holdsSecret?: true;
  /**
   * Identifies the MCP connection that made the call. Only records from version 0.3 have this field. That version
   * stored the time of the latest tool call for each connection, and the field is needed to look that time up.
   */
  readonly session?: string;
  readonly call?: CallFacts;
  /**
   * For an anonymous caller, a hash of the headers that describe its client program, such as User-Agent. It helps to
   * tell apart people who share an IP address.
   */
  readonly program?: string;
  /** True if an anonymous caller sent an empty body. Anybody could send the same, so it identifies nobody. */
  readonly blank?: true;
  /** True if an earlier attempt of this write ended as unknown, even if that attempt was later found not applied. */
  readonly resent?: true;
  /** The id of the receipt that the API is to commit together with this attempt's effect. */
  readonly receipt?: string;
}

/** The additional facts that are stored for a tool call. */
export interface CallFacts {
  /** The name of the tool's server, for display to operators. */
  readonly server?: string;
  /**
   * Identifies the gateway process that sent the call. Records from version 0.3 have no `gateway`, `user` or `alike`.
   */
  readonly gateway?: string;
  /** A hash of the user that the MCP host works for. It is empty if the host's environment names no user. */
  readonly user?: string;
  /** A hash that is equal for all of one caller's calls that are alike, meaning that they make the same action. */
  readonly alike?: string;
  /**
   * Maps the name of each argument whose wording may vary between retries, such as free text, to a hash of its value. A
   * refusal uses these to tell the model in which arguments two calls differ.
   */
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
   * True if a tool's error reads as final, like "no such folder" and unlike "timed out" or "try again". After the
   * caller receives a final error, a similar call is probably a correction, so it may run.
   */
  readonly definite?: true;
  /**
   * If a tool returned an error, this is the head of that stored answer. The call's outcome is still unknown, because
   * the tool may have acted before it failed.
   */
  readonly response?: object;
  readonly seal?: Seal;
}

export type ToolFailure = Pick<Unknown, "cause" | "error" | "definite">;

export interface Applied {
  readonly state: "applied";
  readonly since: Ms;
  /** The id that the API gave to what the write created. It is JSON text, so that a 64-bit number loses no digits. */
  readonly id: string | undefined;
  /**
   * The paths of what the write created, if they cannot be derived from its id, such as the Location of a 201. Deleting
   * one of these paths undoes the write.
   */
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
  /** True if the answer only identifies a background task, and the task's result is still to come. */
  readonly deferred?: true;
  /** Set if the API's own answer was never stored. It says which other source proved that the write was applied. */
  readonly confirmedBy?: "probe" | "receipt" | "operator";
  /** If the write was unknown before it was confirmed as applied, this is when it became unknown. */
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

/** The stored record of a write. The write's state is kept only here, and index records hold just its key. */
export type WriteRecord = WriteFacts & WriteStatus;
export type WriteStatus = InFlight | Unknown | Applied | NotAppliedStatus;

/**
 * Under `newRequestId: duplicate`, a request with a new id and known content counts as a retry. This record is then
 * stored for the new id, and `of` is the key of the original write.
 */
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
 * Records the latest write of one topic. A topic is a kind of write that can undo earlier writes, such as "Ann deleted
 * branch b" (see `rules/undo.ts`). A write that the API rejected is not recorded.
 */
export type UndoRecord = Pick<WriteFacts, "sentAt" | "contentKey">;

/** When a write's answer first reached its caller. */
export interface AnswerRecord {
  readonly at: Ms;
}

/**
 * When a caller's latest tool call was sent (`sentAt`), and when it ended (`at`). Calls that only read are left out.
 */
export interface LatestCallRecord {
  readonly sentAt?: Ms;
  readonly at: Ms;
}

/** Records which attempt an operator has freed, so that repeating the ruling does not also free a later attempt. */
export interface RuledRecord {
  /** The claim id of the freed attempt. */
  readonly claim: string;
}

/** Returns the id that the API gave to an applied write, as JSON text, or undefined if there is none. */
export function apiIdOf(record: WriteStatus): string | undefined {
  return record.state === "applied" ? record.id : undefined;
}

/**
 * Whether there is anything to replay to a retry. If a probe, a receipt or an operator has confirmed the write, no
 * stored answer is needed, because the gateway can build one from the write's id.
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

/**
 * The longest time for which a write that the API rejected is kept. It is short, because anybody can send requests that
 * get rejected, and could otherwise fill the store with them.
 */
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
 * Returns the time until which retries of the write are recognised. `ifApplied` and `ifUnknown` say how long that lasts
 * for an applied write and for an unknown one.
 */
function lastsUntil(record: WriteStatus, ifApplied: Ms, ifUnknown: Ms): Ms {
  if (isRejection(record)) return settledAt(record) + Math.min(ifApplied, REJECTION_LIFETIME);
  if (record.state !== "applied") return settledAt(record) + ifUnknown;
  const { since, unknownSince } = record;
  // An unknown write may later be confirmed as applied, while its caller is still retrying. So the confirmation must
  // not shorten the time for which retries are recognised.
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
