import { ANY, type Change } from "../entry.ts";
import type { Ms, Policy } from "../policy.ts";
import type { Applied, LatestCallRecord, WriteFacts } from "../record.ts";
import type { CallTraits, Write } from "../write.ts";
import { isMarked, markedAt } from "./answered.ts";
import type { Snapshot } from "./snapshot.ts";
import { planStarted } from "./undo.ts";

// An agent works in loops, so what it has called since a result says what the same call means now. Two records for each
// caller keep track: one points at the call that started last, and one has the times of the call that ended last. A call
// that is refused leaves neither behind.

/** The change that goes with the claim of a call that may write. */
export function planCallStarted({ call, policy }: Write, key: string, now: Ms, revision: string): Change[] {
  return call?.mayWrite ? planStarted([call.agent], key, policy, now, revision) : [];
}

/** The change that goes with the outcome of such a call, unless it was not applied. */
export function planCallEnded(
  agent: string,
  times: LatestCallRecord,
  policy: Policy,
  revision: string,
): Change {
  const next = { revision, value: JSON.stringify(times), expiresAt: times.at + policy.undoWindow };
  return { key: `m:${agent}`, expected: ANY, next };
}

/** Whether the caller has started a call that may write since it was given this result. */
export function hasMovedOn(call: CallTraits, record: WriteFacts & Applied, snapshot: Snapshot): boolean {
  // A result goes out as it is stored, unless it had to wait for a retry or for a task.
  const cameLate = record.lost || record.deferred || isMarked(record, "lost", snapshot);
  const resultAt = Math.max(record.since, (cameLate && markedAt(record, "answered", snapshot)) || 0);
  return [...startedLast(call, snapshot), ...endedLast(call, record, snapshot)].some(
    ({ sentAt }) => sentAt > resultAt,
  );
}

/** Whether the caller has had this result, and another call may have changed things since. A replay could then be a lie. */
export function isOvertaken({ call }: Write, record: WriteFacts & Applied, snapshot: Snapshot): boolean {
  if (call === undefined || !isMarked(record, "answered", snapshot)) return false;
  const endedSince = endedLast(call, record, snapshot).some(({ at }) => at > record.since);
  return endedSince || hasMovedOn(call, record, snapshot);
}

/** Whether the caller has started a call that may write since it sent this one, whose effect may then no longer hold. */
export function isFollowed({ call }: Write, record: WriteFacts, snapshot: Snapshot): boolean {
  if (call === undefined) return false;
  return [...startedLast(call, snapshot), ...endedLast(call, record, snapshot)].some(
    ({ sentAt }) => sentAt > record.sentAt,
  );
}

function startedLast({ agent }: CallTraits, snapshot: Snapshot): WriteFacts[] {
  return snapshot.indexed(`s:${agent}`).map(({ record }) => record);
}

/** Version 0.3 kept this record for each connection, named it in the write, and noted only the time of the end. */
function endedLast(
  { agent }: CallTraits,
  record: WriteFacts,
  snapshot: Snapshot,
): Required<LatestCallRecord>[] {
  return [agent, record.session].flatMap((name) => {
    const times = name && snapshot.value<LatestCallRecord>(`m:${name}`);
    return times ? { sentAt: times.at, ...times } : [];
  });
}
