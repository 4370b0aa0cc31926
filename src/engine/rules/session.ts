import { ANY, type Change } from "../entry.ts";
import type { Ms, Policy } from "../policy.ts";
import type { AnswerRecord, WriteRecord } from "../record.ts";
import type { Write } from "../write.ts";
import { isMarked, markedAt, repeatsAt } from "./answered.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";

// An agent works in loops, so what its session has done since a call says what an equal call means.

/** Notes that the session has made a call that may have changed something. */
export function sessionChange(session: string, policy: Policy, now: Ms, revision: string): Change {
  const value = JSON.stringify({ at: now } satisfies AnswerRecord);
  const expiresAt = now + Math.max(policy.window, policy.unknownWindow);
  return { key: `m:${session}`, expected: ANY, next: { revision, value, expiresAt } };
}

function calledSince(session: string | undefined, moment: Ms, snapshot: Snapshot): boolean {
  return session !== undefined && (snapshot.value<AnswerRecord>(`m:${session}`)?.at ?? 0) > moment;
}

/** The caller has had this result, and other calls have come since. To replay it as a success could be a lie. */
export function isOvertaken(write: Write, record: WriteRecord, snapshot: Snapshot): boolean {
  if (record.state !== "applied" || !wasAnswered(write, record, snapshot)) return false;
  return [write.session, record.session].some((session) => calledSince(session, record.since, snapshot));
}

export function wasAnswered(write: Write, record: WriteRecord, snapshot: Snapshot): boolean {
  return write.session !== undefined && isMarked(record, "answered", snapshot);
}

/** The caller's next equal call may run, whatever became of this one. */
export function isLifted(write: Write, record: WriteRecord, snapshot: Snapshot): boolean {
  return write.session !== undefined && isMarked(record, "lifted", snapshot);
}

/** Those of a caller's matches, the latest first, that still stand in the way of its call. */
export function stillStanding(
  own: readonly StoredWrite[],
  write: Write,
  snapshot: Snapshot,
): readonly StoredWrite[] {
  if (write.session === undefined) return own;
  const lifted = own.findIndex(({ record }) => isLifted(write, record, snapshot));
  return (lifted === -1 ? own : own.slice(0, lifted)).filter(
    ({ record }) => !isMended(write, record, snapshot),
  );
}

/** The caller has seen the tool fail, and has since changed what it depends on. A probe knows better, if there is one. */
export function isMended(write: Write, record: WriteRecord, snapshot: Snapshot): boolean {
  if (record.state !== "unknown" || write.clues !== undefined) return false;
  const seenAt = markedAt(record, "failed", snapshot);
  return seenAt !== undefined && repeatsAt(write, seenAt) && isMarked(record, "mended", snapshot);
}
