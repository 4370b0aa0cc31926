import { plainText } from "../../json/text.ts";
import { asBuffer, NO_BYTES } from "../../util/bytes.ts";
import { digest } from "../../util/digest.ts";
import { ANY, type Change } from "../entry.ts";
import type { KeptAnswer } from "../outcome.ts";
import type { Ms, Policy } from "../policy.ts";
import { type RuledRecord, stateOf, type Unknown, type WriteRecord } from "../record.ts";
import { type Confirmation, confirmedAs, freedAs } from "./settle.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";

// The rules for what an operator may do to a write. An operator cannot free a write that has been sent again since they
// looked at it, because the newer attempt may have been applied.

/** Identifies the attempt that a ruling is about. */
export interface Subject {
  /**
   * The send time of the attempt that the operator saw. The ruling is refused if the stored write has a different send
   * time. Fractions of a millisecond are ignored in that comparison.
   */
  readonly sentAt?: Ms;
  /** True if the operator chose the write by its content key. */
  readonly byContent?: boolean;
}

export type Resolution = Subject &
  (
    | /** `id` is JSON text. If `correct` is true, it may replace an id that an operator gave earlier. */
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

/** Returns where, why and when a write became unknown, or undefined if the write is not unknown. */
export function unknownCauseOf(record: WriteRecord, now: Ms): UnknownCause | undefined {
  if (record.state === "unknown") return { layer: record.layer, cause: record.cause, since: record.since };
  if ("since" in record || stateOf(record, now) !== "unknown") return undefined;
  const cause = "its lease ran out: the gateway stopped, or lost the store, before it recorded an answer";
  return { layer: "gateway", cause, since: record.leaseUntil };
}

/**
 * Returns why a ruling cannot be carried out, or undefined if it can. For example, an operator cannot rule on a write
 * in flight, because the API may still answer it. Nor can an operator overrule a success that the API has reported.
 */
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

/**
 * An operator may correct a write's id without supplying a new answer. Returns true if the stored answer may then still
 * contain the old id, which retries would get in their replay. An encrypted answer cannot be searched, so it is assumed
 * to contain the old id.
 */
function leavesOldIdInAnswer({ id, response }: GivenResult, { record, entry }: StoredWrite): boolean {
  if (record.state !== "applied" || record.id === undefined || record.id === id || response) return false;
  return (
    record.seal !== undefined || Boolean(entry.body && asBuffer(entry.body).includes(plainText(record.id)))
  );
}

/**
 * Combines a ruling with what an earlier one stored. An operator may supply the write's id in one ruling and its answer
 * in another, and the second must not erase the first.
 */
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
  // Suppose that an operator frees a write by its content key, and the caller retries with a new request id. That retry
  // counts as resent too. Otherwise an operator who ran the same command twice would also free the retry, without
  // having checked it.
  return resent === true || followsFreed(byHandle) || (byContent === true && followsFreed(ofContent));
}

/**
 * Returns the keys of the two entries that remember which attempt an operator has freed. One is found by the write's
 * key. The other is found by caller and content, because a retry may have a new request id.
 */
function freedKeysOf({ key, record }: StoredWrite): string[] {
  return [[key], [record.caller, record.contentKey]].map((names) => `r:${digest(names)}`);
}

/**
 * Plans the changes for a ruling. The ruling decides what happens to the write's next retry:
 * - `applied`: the retry is not sent.
 * - `not-applied`: the retry is sent as another attempt of the same write.
 * - `forgotten`: the write's record is deleted, so the retry is sent as a new write.
 */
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
  // The freed attempt's claim id is saved, in case the operator repeats the ruling by mistake after the caller has
  // resent the write. The new attempt has a different claim id, so it is recognised as a resend and is not freed.
  const freed = freedKeysOf(write).map((each) => ({ key: each, expected: ANY, next }));
  const after =
    ruling.outcome === "forgotten" ? undefined : freedAs(write, "operator", policy, now, revision);
  // The order matters, because a store may fail partway through these changes. If the write were freed before its claim
  // id was saved, a repeated ruling could free the next attempt too.
  return [...freed, { key, expected: entry.revision, next: after?.entry }];
}

/**
 * Returns the ruling for one write in a list that an operator settles at once. `seenAt` is when the operator reviewed
 * the list. Returns undefined if the write is not unknown, or became unknown only after the review.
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
  // Without `seenAt`, nothing shows which attempt the operator reviewed, so the ruling names none. It is then refused
  // if an earlier attempt of the write was also unknown, because the operator may have reviewed that one.
  return { outcome, sentAt: seenAt === undefined ? undefined : record.sentAt };
}
