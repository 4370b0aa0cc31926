import { digest } from "../../util/digest.ts";
import type { Entry } from "../entry.ts";
import { flightLimit, type Ms, type Policy } from "../policy.ts";
import {
  type AnswerRecord,
  type Applied,
  matchLastsUntil,
  type WriteFacts,
  type WriteRecord,
} from "../record.ts";
import type { Write } from "../write.ts";
import type { Snapshot } from "./snapshot.ts";

// If a caller has received its answer and then sends the same content again, it intends a new write. These rules track
// whether an answer was delivered. In doubt it counts as undelivered, so that the request is treated as a retry.

/**
 * A gateway is given this long to record that it delivered an answer. After that, other gateways treat the answer as
 * undelivered.
 */
const RECORDING_TIME: Ms = 200;
export const RECORDING_POLL: Ms = 10;

/**
 * Whether a write's window gets shorter once its answer has been delivered. If so, the shorter `answeredWindow` applies
 * from then on.
 */
export function tracksAnswers({ answeredWindow, window }: Policy): boolean {
  return answeredWindow < window;
}

/** A fact about an attempt that is stored after the attempt was sent. */
export type Mark =
  /** The attempt's result has reached the caller. */
  | "answered"
  /** The tool's error has reached the caller. */
  | "failed"
  /** The caller gave up before the result had gone out. */
  | "lost"
  /** The caller's next alike call may run. */
  | "released"
  /**
   * This call had blocked a similar call, and the model overrode that with a ticket. It no longer blocks similar calls.
   */
  | "distinguished"
  /** The call failed, but a later call to another tool has succeeded and may have removed the cause. */
  | "fixed";

/** The suffix of each mark's store key. These must not change, or marks stored by earlier versions would be missed. */
const KEY_ENDINGS: Record<Mark, string> = {
  answered: "",
  failed: ":failed",
  lost: ":lost",
  released: ":lifted",
  distinguished: ":distinguished",
  fixed: ":mended",
};

/**
 * Returns the store key of a mark, which is a fact about an attempt, such as "its answer was delivered". Marks are
 * stored apart from the write's record. Adding one therefore does not rewrite the stored answer, and is possible even
 * while that answer is still streaming.
 */
export function answerKeyOf(claimId: string, mark: Mark = "answered"): string {
  return `a:${claimId}${KEY_ENDINGS[mark]}`;
}

/** Whether the route records that an answer has reached its caller. */
export function notesAnswers(policy: Policy): boolean {
  // A route with tool calls always records delivery, because whether a call may be repeated depends on which results
  // the model has seen.
  return tracksAnswers(policy) || policy.hasToolCalls;
}

export function answerEntry(at: Ms, policy: Policy, revision: string): Entry {
  const expiresAt = at + flightLimit(policy) + policy.window + policy.unknownWindow;
  return { revision, value: JSON.stringify({ at } satisfies AnswerRecord), expiresAt };
}

export function markedAt({ claimId }: WriteFacts, mark: Mark, snapshot: Snapshot): Ms | undefined {
  return snapshot.value<AnswerRecord>(answerKeyOf(claimId, mark))?.at;
}

export function isMarked(record: WriteFacts, mark: Mark, snapshot: Snapshot): boolean {
  return markedAt(record, mark, snapshot) !== undefined;
}

/** Whether the write's first answer is known to be lost, and no replay has been delivered since. */
export function isAnswerLost(record: WriteRecord & Applied, snapshot: Snapshot): boolean {
  const answered = isMarked(record, "answered", snapshot);
  return (record.lost === true || isMarked(record, "lost", snapshot)) && !answered;
}

/**
 * Returns the key of the entry that says when this caller's last failed request with this content arrived. A request
 * has failed if the API rejected it or the gateway could not send it.
 */
export function failureKeyOf({ tenant, caller, contentKey, form, variant }: Write): string {
  return `t:${digest([tenant, caller, form?.key ?? contentKey, variant])}`;
}

/**
 * Whether a failure of this request must be recorded. Suppose that a deliberate repeat gets a 429, and the SDK retries
 * with a header that says so. Without the record, that retry would match the first write and be swallowed.
 */
export function recordsFailure(write: Write): boolean {
  // The record holds the time at which the first try arrived, and a failed retry must not overwrite that time. So
  // `mayRepeat` excludes requests that a header marks as retries.
  return mayRepeat(write) && (write.minted || !write.idMeansNew);
}

/**
 * Whether the request counts as a deliberate repeat rather than a retry, because it arrived at least `answeredWindow`
 * after the earlier write was answered.
 */
export function repeatsAt(write: Write, answeredAt: Ms): boolean {
  return mayRepeat(write) && write.arrivedAt >= answeredAt + write.policy.answeredWindow;
}

/**
 * Whether the request is a deliberate repeat of the write in `record`. The request counts as a repeat if its first try
 * arrived at least `answeredWindow` after that write was answered.
 */
export function repeatsAnswered(write: Write, record: WriteRecord, snapshot: Snapshot): boolean {
  const at = tracksAnswers(write.policy) ? markedAt(record, "answered", snapshot) : undefined;
  if (at === undefined) return false;
  // A header may say that this request is a retry. The wait is then measured up to the last equal request that failed,
  // say with a 429, because that is the request being retried. If none failed, this request is a retry of `record`
  // itself.
  const beganAt = write.saysRetry ? snapshot.value<AnswerRecord>(failureKeyOf(write))?.at : write.arrivedAt;
  return beganAt !== undefined && beganAt >= at + write.policy.answeredWindow;
}

/** Returns the time until which a request with the same content matches this stored write. */
export function matchEndsAt(write: Write, record: WriteRecord, snapshot: Snapshot): Ms {
  const { policy } = write;
  const usual = matchLastsUntil(record, policy);
  if (write.call === undefined || record.state !== "applied") return usual;
  const at = markedAt(record, "answered", snapshot);
  // A model may get a tool's result late or never, so the window of an applied call is extended. It lasts at least
  // `window` from the delivery of the result. Without a delivery, it lasts at least `unknownWindow` from when the call
  // was applied.
  return Math.max(usual, at === undefined ? record.since + policy.unknownWindow : at + policy.window);
}

function mayRepeat(write: Write): boolean {
  return tracksAnswers(write.policy) && !write.saysRetry;
}

/**
 * The write in `record` may be about to get its "answered" mark. Returns when to read the store again for that mark, or
 * undefined if there is no reason to wait.
 */
export function answerExpectedAt(write: Write, record: WriteRecord, snapshot: Snapshot): Ms | undefined {
  if (!mayRepeat(write) || record.state !== "applied") return undefined;
  const { now } = snapshot;
  const cameLater = write.arrivedAt > record.since + write.policy.answeredWindow;
  // A request can count as a deliberate repeat only if the earlier write is marked as answered. Another gateway may
  // have just delivered that answer and still be storing the mark, so wait briefly for it.
  const awaited =
    cameLater && now < record.since + RECORDING_TIME && !snapshot.entry(answerKeyOf(record.claimId));
  return awaited ? now + RECORDING_POLL : undefined;
}
