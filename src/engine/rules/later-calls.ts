import { ANY, type Change } from "../entry.ts";
import type { Ms, Policy } from "../policy.ts";
import type { Applied, LatestCallRecord, WriteFacts } from "../record.ts";
import type { CallTraits, Write } from "../write.ts";
import { isMarked, markedAt } from "./answered.ts";
import type { Snapshot } from "./snapshot.ts";
import { planStarted, startedUnder } from "./undo.ts";

// An agent may repeat a tool call on purpose: it runs the tests, edits a file, and runs the tests again. What shows the
// purpose is the other call, made between the first result and the repeat. To detect calls in between, two records are
// kept for each caller:
// - which of its calls started last;
// - the start and end times of the call that ended last.
// Both records ignore calls that were not applied.

/**
 * Returns the change that records this tool call as its caller's most recently started call. A read-only call is not
 * recorded.
 */
export function planCallStarted({ call, policy }: Write, key: string, now: Ms, revision: string): Change[] {
  return call?.mayWrite ? planStarted([call.agent], key, policy, now, revision) : [];
}

/**
 * The store keeps the start and end times of each caller's most recently ended call. This returns the change that sets
 * those times.
 */
export function planCallEnded(
  agent: string,
  times: LatestCallRecord,
  policy: Policy,
  revision: string,
): Change {
  const next = { revision, value: JSON.stringify(times), expiresAt: times.at + policy.undoWindow };
  return { key: `m:${agent}`, expected: ANY, next };
}

/** Whether the caller, after receiving the result in `record`, has started another call that may be a write. */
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
 * Whether the stored result in `record` may be too old to replay. That is so if the caller has already received the
 * result, and another of its calls has started or ended since. For example, a caller sets a status to "open", then to
 * "closed", then to "open" again. Replaying the first result would report "open" while the status stays "closed".
 */
export function isOvertaken({ call }: Write, record: WriteFacts & Applied, snapshot: Snapshot): boolean {
  if (call === undefined || !isMarked(record, "answered", snapshot)) return false;
  const endedSince = endedLast(call, record, snapshot).some(({ at }) => at > record.since);
  return endedSince || hasMovedOn(call, record, snapshot);
}

/**
 * Whether the caller, after sending the call in `record`, has started another call that may be a write. The later call
 * may have changed what the earlier one did.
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
 * Returns when the caller's most recently ended call started and ended. The result has up to two items:
 * - The times that the store keeps for this caller.
 * - The time that version 0.3 kept for the connection in `record.session`. That version stored only when a call ended,
 *   so the end time also serves as the start time.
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
