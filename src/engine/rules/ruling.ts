import { plainText } from "../../json/text.ts";
import { asBuffer, NO_BYTES } from "../../util/bytes.ts";
import { digest } from "../../util/digest.ts";
import { ANY, type Change } from "../entry.ts";
import type { KeptAnswer } from "../outcome.ts";
import type { Ms, Policy } from "../policy.ts";
import { type RuledRecord, stateOf, type Unknown, type WriteRecord } from "../record.ts";
import { type Confirmation, confirmedAs, freedAs } from "./settle.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";

// What an operator may do to a write. A ruling never frees an attempt that its operator has not seen.

/** What shows which attempt a ruling is about. */
export interface Subject {
  /** When the attempt was sent. Only whole milliseconds count. */
  readonly sentAt?: Ms;
  /** The operator named the write by its content, which a retry under another request id shares. */
  readonly byContent?: boolean;
}

export type Resolution = Subject &
  (
    | /** `id` is JSON text. With `correct` it may replace one that an operator gave. */
    {
        readonly outcome: "applied";
        readonly id: string | undefined;
        readonly response?: KeptAnswer;
        readonly correct?: boolean;
      }
    | { readonly outcome: "not-applied" }
  );

export type Ruling = Resolution | (Subject & { readonly outcome: "forgotten" });

type GivenResult = Pick<Confirmation, "id" | "response">;

export type Obstacle = "in-flight" | "applied" | "attempt-changed" | "answer-has-id";

export type UnknownCause = Pick<Unknown, "since" | "layer" | "cause">;

/** Which layer lost a write's outcome, and how. Undefined unless the write is unknown. */
export function unknownCauseOf(record: WriteRecord, now: Ms): UnknownCause | undefined {
  if (record.state === "unknown") return { layer: record.layer, cause: record.cause, since: record.since };
  if ("since" in record || stateOf(record, now) !== "unknown") return undefined;
  const cause = "its lease ran out: the gateway stopped, or lost the store, before it recorded an answer";
  return { layer: "gateway", cause, since: record.leaseUntil };
}

/** An answer may yet come for a write in flight, and one that has come is not overruled. */
export function obstacleTo(ruling: Ruling, write: StoredWrite, snapshot: Snapshot): Obstacle | undefined {
  const { record } = write;
  const { outcome, sentAt } = ruling;
  if (sentAt !== undefined && Math.floor(sentAt) !== Math.floor(record.sentAt)) return "attempt-changed";
  const state = stateOf(record, snapshot.now);
  if (state === "in-flight") return state;
  if (state === "applied" && outcome !== "forgotten" && !correctsId(ruling, record)) return state;
  if (ruling.outcome === "applied" && leavesOldIdInAnswer(ruling, write)) return "answer-has-id";
  const mayMeanEarlier = sentAt === undefined && outcome !== "applied" && wasResent(ruling, write, snapshot);
  return mayMeanEarlier ? "attempt-changed" : undefined;
}

function correctsId(ruling: Ruling, record: WriteRecord): boolean {
  if (ruling.outcome !== "applied" || record.state !== "applied" || record.confirmedBy !== "operator")
    return false;
  const addsAnswer =
    ruling.response !== undefined &&
    !record.response &&
    !record.seal &&
    (ruling.id ?? record.id) === record.id;
  return ruling.correct === true || addsAnswer || (record.id === undefined && ruling.id !== undefined);
}

/** A stored answer that names the id which is being corrected would go on giving that id to retries. */
function leavesOldIdInAnswer({ id, response }: GivenResult, { record, entry }: StoredWrite): boolean {
  if (record.state !== "applied" || record.id === undefined || record.id === id || response) return false;
  return (
    record.seal !== undefined || Boolean(entry.body && asBuffer(entry.body).includes(plainText(record.id)))
  );
}

/** An operator may give a write's id and its answer in two rulings, so the later one keeps what it does not replace. */
function withEarlierResult(given: GivenResult, { record, entry }: StoredWrite): GivenResult {
  if (record.state !== "applied") return given;
  if (given.response) return { id: given.id ?? record.id, response: given.response };
  const { response: head, seal } = record;
  return { id: given.id, response: (head || seal) && { head, seal, body: entry.body ?? NO_BYTES } };
}

function wasResent({ byContent }: Subject, write: StoredWrite, snapshot: Snapshot): boolean {
  const { resent, claimId } = write.record;
  const [byHandle, ofContent] = freedKeysOf(write);
  const followsFreed = (key: string): boolean =>
    (snapshot.value<RuledRecord>(key)?.claim ?? claimId) !== claimId;
  return resent === true || followsFreed(byHandle) || (byContent === true && followsFreed(ofContent));
}

/** The note that a write was freed has keys of its own. Under the write's key, other rules would take it for a write. */
function freedKeysOf({ key, record }: StoredWrite): string[] {
  return [[key], [record.caller, record.contentKey]].map((names) => `r:${digest(names)}`);
}

/** Unless the write is ruled applied, its next retry is sent. After it has been forgotten, that retry is a new write. */
export function planRuling(
  ruling: Ruling,
  write: StoredWrite,
  policy: Policy,
  now: Ms,
  revision: string,
): Change[] {
  const { key, entry, record } = write;
  if (ruling.outcome === "applied") {
    const confirmation = { ...withEarlierResult(ruling, write), confirmedBy: "operator" } as const;
    const after = confirmedAs(write, confirmation, policy, now, revision);
    return [{ key, expected: entry.revision, next: after.entry }];
  }
  const value = JSON.stringify({ claim: record.claimId } satisfies RuledRecord);
  const next = { revision, value, expiresAt: Math.max(entry.expiresAt, now + policy.unknownRetention) };
  // These go first, because a store may apply the changes one by one.
  const freed = freedKeysOf(write).map((each) => ({ key: each, expected: ANY, next }));
  const after =
    ruling.outcome === "forgotten" ? undefined : freedAs(write, "operator", policy, now, revision);
  return [...freed, { key, expected: entry.revision, next: after?.entry }];
}

/**
 * The ruling on one of many unknown writes, which were reviewed at `seenAt`. Without a review it names no
 * attempt. Undefined for a write that became unknown too late to have been among them.
 */
export function rulingOnOneOf(
  outcome: Resolution["outcome"],
  record: WriteRecord,
  seenAt: Ms | undefined,
  now: Ms,
): Resolution | undefined {
  const since = unknownCauseOf(record, now)?.since;
  if (since === undefined || Math.floor(since) > (seenAt ?? now)) return undefined;
  if (outcome === "applied") return { outcome, id: undefined, sentAt: record.sentAt };
  return { outcome, sentAt: seenAt === undefined ? undefined : record.sentAt };
}
