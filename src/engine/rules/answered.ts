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

/** How long a gateway has to record that it delivered an answer, before other gateways treat it as undelivered. */
const RECORDING_TIME: Ms = 200;
export const RECORDING_POLL: Ms = 10;

export function tracksAnswers({ answeredWindow, window }: Policy): boolean {
  return answeredWindow < window;
}

/**
 * A fact that is recorded about an attempt after it was sent:
 * - `answered`: its result has reached the caller.
 * - `failed`: its tool's error has reached the caller.
 * - `lost`: the caller gave up before the result had gone out.
 * - `released`: the caller's next alike call may run.
 * - `distinguished`: calls that differ from it in their free text may run.
 * - `fixed`: it failed, and a later call to another tool has succeeded, which may have removed the cause.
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

/**
 * Returns the store key of a mark. Marks are separate from the write record, so that adding one does not rewrite the
 * stored answer, and a stream can be marked before it has ended.
 */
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
export function isAnswerLost(record: WriteRecord & Applied, snapshot: Snapshot): boolean {
  const answered = isMarked(record, "answered", snapshot);
  return (record.lost === true || isMarked(record, "lost", snapshot)) && !answered;
}

/**
 * Returns the key under which the arrival time of the caller's latest failed request with this content is stored. A
 * request counts as failed if the API rejected it or the gateway could not send it. One that declared itself a retry is
 * not recorded.
 */
export function refusalKeyOf({ tenant, caller, contentKey, form, variant }: Write): string {
  return `t:${digest([tenant, caller, form?.key ?? contentKey, variant])}`;
}

/**
 * Whether a failure of this request must be recorded. Without that record, a declared retry of it would be mistaken for
 * a retry of an earlier write with the same content.
 */
export function notesRefusal(write: Write): boolean {
  return mayRepeat(write) && (write.minted || !write.idMeansNew);
}

/** Whether the request arrived so long after `answeredAt` that it is a deliberate repeat, and no retry. */
export function repeatsAt(write: Write, answeredAt: Ms): boolean {
  return mayRepeat(write) && write.arrivedAt >= answeredAt + write.policy.answeredWindow;
}

export function repeatsAnswered(write: Write, record: WriteRecord, snapshot: Snapshot): boolean {
  const at = tracksAnswers(write.policy) ? markedAt(record, "answered", snapshot) : undefined;
  if (at === undefined) return false;
  // A request that says it is a retry is judged by when the failed request before it arrived. If no such failure was
  // recorded, it counts as a retry of the answered write.
  const beganAt = write.saysRetry ? snapshot.value<AnswerRecord>(refusalKeyOf(write))?.at : write.arrivedAt;
  return beganAt !== undefined && beganAt >= at + write.policy.answeredWindow;
}

/**
 * Returns the time until which a write matches by content. A tool call whose result has not been delivered matches for
 * as long as an unknown write does, and after delivery for one more `window`.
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
 * Returns when to check again, if another gateway may have just delivered this write's answer without recording it yet.
 */
export function answerExpectedAt(write: Write, record: WriteRecord, snapshot: Snapshot): Ms | undefined {
  if (!mayRepeat(write) || record.state !== "applied") return undefined;
  const { now } = snapshot;
  const cameLater = write.arrivedAt > record.since + write.policy.answeredWindow;
  const awaited =
    cameLater && now < record.since + RECORDING_TIME && !snapshot.entry(answerKeyOf(record.claimId));
  return awaited ? now + RECORDING_POLL : undefined;
}
