import type { Ms, Policy } from "./policy.ts";

// These shapes are stored as JSON, and are part of the format that `docs/store.md` describes.

/** The part of the path to the API that produced a failure. */
export type Layer = "gateway" | "store" | "network" | "upstream";

export interface WriteFacts {
  readonly requestId: string;
  readonly minted: boolean;
  readonly contentKey: string;
  readonly caller: string;
  readonly operation: string;
  readonly action: string | undefined;
  /** For people: credentials are masked. */
  readonly resource: string;
  readonly route: string | undefined;
  /** Names the attempt that was last sent. Only that attempt may record an answer. */
  readonly claim: string;
  readonly sentAt: Ms;
  /** A hash of what a probe takes from the request. */
  readonly clues: string | undefined;
  /** A hash of the request's `keyHeaders`, empty if it had none. Absent if an earlier version stored the write. */
  readonly headers?: string;
  /** The key of a form's fields. `contentKey` is always that of its bytes. */
  readonly form?: string;
  /** Names the settings by which the write was keyed. Absent if an earlier version stored it. */
  readonly rules?: string;
  /** The first attempt had its request id in quotes, and a resend must spell it the same. */
  readonly quoted?: true;
  /** Its request id is short, and a `caller` rule named its caller. Another person may pick the same id. */
  readonly localId?: true;
  /** Its content may hold a secret that is short enough to guess, so the journal does not show its key. */
  readonly holdsSecret?: true;
  /** For a tool call: a hash of its caller and its session. */
  readonly session?: string;
  readonly call?: CallFacts;
  /** An earlier attempt was sent, and its outcome stayed unknown. */
  readonly resent?: true;
}

/** What else is kept of a tool call. */
export interface CallFacts {
  /** For people: the server that has the tool. */
  readonly server?: string;
  /** Where the server has no sessions: a hash of the JSON-RPC id, which one client does not use twice. */
  readonly dispatch?: string;
  /** Hashes of the arguments in which a near match may differ, by their names. */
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
  /** As for an applied write. Only the error of a tool is kept. */
  readonly response?: StoredHead;
  readonly seal?: Seal;
}

export interface Applied {
  readonly state: "applied";
  readonly since: Ms;
  /** The API's id as JSON text, which keeps a 64-bit number whole. */
  readonly id: string | undefined;
  /** The paths of what this write created. A DELETE of one undoes it. */
  readonly created: readonly string[];
  /** Absent if the answer was not kept, or is sealed. Its bytes are the entry's `body`. */
  readonly response: StoredHead | undefined;
  /** What opens the entry's `body`, which then has the head too. A version that knows no seals sees no answer. */
  readonly seal?: Seal;
  /** Its caller had gone, or had been told of a failure, by the time that this was known. */
  readonly lost?: true;
  /** The answer is only the handle of a task, whose result is still to come. */
  readonly deferred?: true;
  /** Who found the write applied after its answer was lost. `response` then only stands in for that answer. */
  readonly confirmedBy?: "probe" | "operator";
  /** When a write that was confirmed had become unknown. */
  readonly unknownSince?: Ms;
}

export type Seal = "storeKey" | "caller" | "request";

export interface StoredHead {
  readonly status: number;
  /** Names and values in turn. */
  readonly headers: readonly string[];
}

/** The only authority on the state of a write. */
export type WriteRecord = WriteFacts & WriteStatus;
export type WriteStatus = InFlight | Unknown | Applied;

/** As much of a record as it takes to list and find the write. */
export type Findable = Pick<WriteFacts, "requestId" | "contentKey" | "sentAt"> & WriteStatus;

/** A key that stands for a write: under `newRequestId: duplicate`, or for a version that names its caller otherwise. */
export interface AliasRecord {
  readonly state: "alias";
  readonly of: string;
  readonly contentKey: string;
}

/** A content or path record: the keys of writes, oldest first. Some may be gone. */
export interface IndexRecord {
  readonly writes: readonly string[];
}

/** The latest write under a topic that was not refused: see `undo.ts`. */
export type UndoRecord = Pick<WriteFacts, "sentAt" | "contentKey">;

/** When a write's answer first reached its caller. */
export interface AnswerRecord {
  readonly at: Ms;
}

/** The latest attempt that an operator has freed, under a write's handle or its content. */
export type FreedRecord = Pick<WriteFacts, "claim">;

export function factsOf(record: WriteRecord): WriteFacts {
  const { requestId, minted, contentKey, caller, operation, action, resource, route, claim, sentAt, clues } =
    record;
  const { headers, form, rules, quoted, localId, holdsSecret, session, call, resent } = record;
  return {
    requestId,
    minted,
    contentKey,
    caller,
    operation,
    action,
    resource,
    route,
    claim,
    sentAt,
    clues,
    headers,
    form,
    rules,
    quoted,
    localId,
    holdsSecret,
    session,
    call,
    resent,
  };
}

/** The API's id as JSON text, if the write was applied and has one. */
export function apiIdOf(record: WriteStatus): string | undefined {
  return record.state === "applied" ? record.id : undefined;
}

export type WriteState = "in-flight" | "unknown" | "applied";

/** An expired lease is unknown, never free: the gateway may have died after sending. */
export function stateOf(record: WriteRecord, now: Ms): WriteState {
  if (record.state === "applied" || record.state === "unknown") return record.state;
  return record.state === "sending" && record.leaseUntil <= now ? "unknown" : "in-flight";
}

/** When the write's outcome became what it is, or will become unknown if nothing is heard. */
export function settledAt(record: WriteStatus): Ms {
  return "since" in record ? record.since : record.leaseUntil;
}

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
  if (record.state !== "applied") return settledAt(record) + ifUnknown;
  const { since, unknownSince } = record;
  return Math.max(since + ifApplied, unknownSince === undefined ? 0 : unknownSince + ifUnknown);
}

export function modifiesPath(operation: string): boolean {
  return operation !== "POST";
}

/** Until when anything may still depend on the record. */
export function expiryOf(record: WriteStatus, policy: Policy, operation: string): Ms {
  if (record.state === "reserved") return record.leaseUntil;
  const asUndoing = settledAt(record) + (modifiesPath(operation) ? policy.undoWindow : 0);
  const unanswered =
    settledAt(record) + (policy.protocol === "mcp" ? policy.unknownWindow + policy.window : 0);
  return Math.max(idLastsUntil(record, policy), matchLastsUntil(record, policy), asUndoing, unanswered);
}
