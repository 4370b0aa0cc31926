import { ANY, type Change } from "../entry.ts";
import type { Ms, Policy } from "../policy.ts";
import type { Applied, LatestCallRecord, WriteFacts } from "../record.ts";
import type { CallTraits, Write } from "../write.ts";
import { isMarked, markedAt } from "./answered.ts";
import type { Snapshot } from "./snapshot.ts";
import { planStarted, startedUnder } from "./undo.ts";

// An agent may repeat a tool call on purpose, as when it runs the tests, edits a file and runs them again. The sign of
// this is that it made other calls after the first result. So two records are kept for each caller: one names the call
// that started last, and one holds the start and end times of the call that ended last. Both ignore calls that were not
// applied.

/** Returns the change that records a call as the one that its caller started last. A read-only call is not recorded. */
export function planCallStarted({ call, policy }: Write, key: string, now: Ms, revision: string): Change[] {
  return call?.mayWrite ? planStarted([call.agent], key, policy, now, revision) : [];
}

/** Returns the change that records the times of the call that its caller ended last. */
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
  // A result normally reaches the caller at about the time it is stored. It arrives later if the first answer was lost,
  // or if the tool ran in the background and the caller fetched the result afterwards. In those cases the recorded time
  // of delivery is used.
  const cameLate = record.lost || record.deferred || isMarked(record, "lost", snapshot);
  const resultAt = Math.max(record.since, (cameLate && markedAt(record, "answered", snapshot)) || 0);
  return [...startedLast(call, snapshot), ...endedLast(call, record, snapshot)].some(
    ({ sentAt }) => sentAt > resultAt,
  );
}

/**
 * Whether the caller has received this result, and another call may have changed things since. A replay may then be
 * stale.
 */
export function isOvertaken({ call }: Write, record: WriteFacts & Applied, snapshot: Snapshot): boolean {
  if (call === undefined || !isMarked(record, "answered", snapshot)) return false;
  const endedSince = endedLast(call, record, snapshot).some(({ at }) => at > record.since);
  return endedSince || hasMovedOn(call, record, snapshot);
}

/**
 * Whether the caller has started a call that may write since it sent the call in `record`. The later call may have
 * changed what the earlier one did.
 */
export function isFollowed({ call }: Write, record: WriteFacts, snapshot: Snapshot): boolean {
  if (call === undefined) return false;
  return [...startedLast(call, snapshot), ...endedLast(call, record, snapshot)].some(
    ({ sentAt }) => sentAt > record.sentAt,
  );
}

function startedLast({ agent }: CallTraits, snapshot: Snapshot): WriteFacts[] {
  return startedUnder(agent, snapshot).map(({ record }) => record);
}

/**
 * Returns the start and end times of the caller's most recently ended call. Version 0.3 kept one such record for each
 * connection, so the record for the connection in `record.session` is read too. Those older records have only an end
 * time, which is also used as the start time.
 */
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
