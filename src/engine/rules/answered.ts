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

export function tracksAnswers({ answeredWindow, window }: Policy): boolean {
  return answeredWindow < window;
}

/**
 * A mark is a small record that states one fact about an attempt, and is stored after the attempt was sent:
 * - `answered`: its result has reached the caller.
 * - `failed`: its tool's error has reached the caller.
 * - `lost`: the caller gave up before the result had gone out.
 * - `released`: the caller's next alike call may run.
 * - `distinguished`: calls that differ from it in their free text may run.
 * - `fixed`: it failed, and a later call to another tool has succeeded, which may have removed the cause.
 */
export type Mark = "answered" | "failed" | "lost" | "released" | "distinguished" | "fixed";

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

/**
 * Whether the gateway records that an answer has reached its caller. Two kinds of route need this:
 * - A route whose `answeredWindow` is shorter than its `window`. There, an equal request counts as a new write sooner
 *   if the first answer was delivered.
 * - A route with tool calls. Whether a tool call may be repeated depends on which results the model has seen.
 */
export function notesAnswers(policy: Policy): boolean {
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
 * Returns the key of the entry that holds the arrival time of this caller's last failed request with this content. A
 * request has failed if the API rejected it or the gateway could not send it.
 * A failure is not recorded if a header says that the request is a retry. So after several failed retries, the entry
 * still shows when the original request arrived.
 */
export function failureKeyOf({ tenant, caller, contentKey, form, variant }: Write): string {
  return `t:${digest([tenant, caller, form?.key ?? contentKey, variant])}`;
}

/**
 * Whether a failure of this request has to be recorded.
 * Suppose that a write succeeds, the caller repeats it on purpose, and the repeat gets a 429. The caller's SDK then
 * sends the repeat again, with a header that marks it as a retry. If the failure was not recorded, the gateway knows
 * only of the first write. It would replay that write's answer, and the repeat would be swallowed.
 */
export function recordsFailure(write: Write): boolean {
  return mayRepeat(write) && (write.minted || !write.idMeansNew);
}

/**
 * Whether the request counts as a deliberate repeat rather than a retry, because it arrived at least `answeredWindow`
 * after the earlier write was answered.
 */
export function repeatsAt(write: Write, answeredAt: Ms): boolean {
  return mayRepeat(write) && write.arrivedAt >= answeredAt + write.policy.answeredWindow;
}

export function repeatsAnswered(write: Write, record: WriteRecord, snapshot: Snapshot): boolean {
  const at = tracksAnswers(write.policy) ? markedAt(record, "answered", snapshot) : undefined;
  if (at === undefined) return false;
  // A request is a deliberate repeat if it arrived at least `answeredWindow` after the stored write was answered. But
  // if a header marks the request as a retry, what matters is which request it retries:
  // - If an equal request is recorded as failed, for example with a 429, this request is taken for a retry of the
  //   failed one. The failed request's arrival time then decides.
  // - Otherwise this request is taken for a retry of the stored write, so it is not a repeat.
  const beganAt = write.saysRetry ? snapshot.value<AnswerRecord>(failureKeyOf(write))?.at : write.arrivedAt;
  return beganAt !== undefined && beganAt >= at + write.policy.answeredWindow;
}

/**
 * Returns the time until which a request with the same content matches this stored write.
 * For an applied tool call the usual time may be extended, because the model may get the result late or never:
 * - If the result has not been delivered, the call matches for `unknownWindow` after it was applied.
 * - If the result has been delivered, the call matches for `window` after the delivery.
 */
export function matchEndsAt(write: Write, record: WriteRecord, snapshot: Snapshot): Ms {
  const { policy } = write;
  const usual = matchLastsUntil(record, policy);
  if (write.call === undefined || record.state !== "applied") return usual;
  const at = markedAt(record, "answered", snapshot);
  return Math.max(usual, at === undefined ? record.since + policy.unknownWindow : at + policy.window);
}

function mayRepeat(write: Write): boolean {
  return tracksAnswers(write.policy) && !write.saysRetry;
}

/**
 * Returns the time at which to read the store again, or undefined if there is no reason to wait.
 * A request can count as a deliberate repeat once the store shows that the earlier write's answer was delivered.
 * Another gateway may have just delivered that answer, but not recorded the delivery yet. Without a short wait for that
 * record, the repeat would be mistaken for a retry.
 */
export function answerExpectedAt(write: Write, record: WriteRecord, snapshot: Snapshot): Ms | undefined {
  if (!mayRepeat(write) || record.state !== "applied") return undefined;
  const { now } = snapshot;
  const cameLater = write.arrivedAt > record.since + write.policy.answeredWindow;
  const awaited =
    cameLater && now < record.since + RECORDING_TIME && !snapshot.entry(answerKeyOf(record.claimId));
  return awaited ? now + RECORDING_POLL : undefined;
}
