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

// A caller who has had its answer, and sends the same again, means a new write. Doubt counts as not answered.

/** The gateway that answered a write has this long to store that fact, before another takes it for unanswered. */
const RECORDING_TIME: Ms = 200;
export const RECORDING_POLL: Ms = 10;

export function tracksAnswers({ answeredWindow, window }: Policy): boolean {
  return answeredWindow < window;
}

/**
 * What has happened to an attempt since its outcome:
 * - `answered`: its result has reached the caller. `failed`: the error of its tool has.
 * - `lost`: the caller gave up before the result had gone out.
 * - `released`: the next alike call may run. `distinguished`: calls that differ in their free text may.
 * - `fixed`: another tool has since changed what may have made it fail.
 */
export type Mark = "answered" | "failed" | "lost" | "released" | "distinguished" | "fixed";

/** The endings of the stored keys, which must stay as earlier versions wrote them. */
const KEY_ENDINGS: Record<Mark, string> = {
  answered: "",
  failed: ":failed",
  lost: ":lost",
  released: ":lifted",
  distinguished: ":distinguished",
  fixed: ":mended",
};

/** A mark is stored apart from the write record, so that the answer is not stored twice, and a stream can have one at once. */
export function answerKeyOf(claimId: string, mark: Mark = "answered"): string {
  return `a:${claimId}${KEY_ENDINGS[mark]}`;
}

/** Whether deliveries are recorded. The rules for tool calls need them, whatever the route's windows. */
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
export function isOwedAnswer(record: WriteRecord & Applied, snapshot: Snapshot): boolean {
  const answered = isMarked(record, "answered", snapshot);
  return (record.lost === true || isMarked(record, "lost", snapshot)) && !answered;
}

/** Holds the arrival of the caller's latest first attempt with this content that was turned away. */
export function refusalKeyOf({ tenant, caller, contentKey, form, variant }: Write): string {
  return `t:${digest([tenant, caller, form?.key ?? contentKey, variant])}`;
}

/** Whether a later request that calls itself a retry could mean this one, and be taken for an earlier write's. */
export function notesRefusal(write: Write): boolean {
  return mayRepeat(write) && (write.minted || !write.idMeansNew);
}

/** Whether the request came so long after an answer at that moment that their equal content means nothing. */
export function repeatsAt(write: Write, answeredAt: Ms): boolean {
  return mayRepeat(write) && write.arrivedAt >= answeredAt + write.policy.answeredWindow;
}

export function repeatsAnswered(write: Write, record: WriteRecord, snapshot: Snapshot): boolean {
  const at = tracksAnswers(write.policy) ? markedAt(record, "answered", snapshot) : undefined;
  if (at === undefined) return false;
  // A request that calls itself a retry continues the latest attempt that was turned away, if there is one.
  const beganAt = write.saysRetry ? snapshot.value<AnswerRecord>(refusalKeyOf(write))?.at : write.arrivedAt;
  return beganAt !== undefined && beganAt >= at + write.policy.answeredWindow;
}

/** Until when a write answers to its content. A tool's result waits for its host as long as an unknown outcome does. */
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

/** When to look again, if another gateway may have answered this write a moment ago, and not yet said so. */
export function answerExpectedAt(write: Write, record: WriteRecord, snapshot: Snapshot): Ms | undefined {
  if (!mayRepeat(write) || record.state !== "applied") return undefined;
  const { now } = snapshot;
  const cameLater = write.arrivedAt > record.since + write.policy.answeredWindow;
  const awaited =
    cameLater && now < record.since + RECORDING_TIME && !snapshot.entry(answerKeyOf(record.claimId));
  return awaited ? now + RECORDING_POLL : undefined;
}
