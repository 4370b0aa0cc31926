import { ANY, type Change } from "../entry.ts";
import type { Ms, Policy } from "../policy.ts";
import type { Applied, LatestCallRecord, WriteFacts } from "../record.ts";
import type { CallTraits, Write } from "../write.ts";
import { isMarked, markedAt } from "./answered.ts";
import type { Snapshot } from "./snapshot.ts";
import { planStarted, startedUnder } from "./undo.ts";

// An agent may repeat a tool call on purpose: it runs the tests, edits a file, and runs the tests again. The call in
// between shows that the repeat is deliberate. This file checks whether a caller has made such a call in between.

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
 * Whether a later call may have made the result in `record` out of date. For example, a caller sets a status to "open",
 * then "closed", then "open" again. Replaying the first result would report "open" while the status stays "closed".
 */
export function isOvertaken({ call }: Write, record: WriteFacts & Applied, snapshot: Snapshot): boolean {
  if (call === undefined || !isMarked(record, "answered", snapshot)) return false;
  // The caller has received the result in `record`. That result may be out of date if another of the caller's calls has
  // ended or started since.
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

/** Returns the caller's most recently started call. Calls that were not applied are ignored. */
function startedLast({ agent }: CallTraits, snapshot: Snapshot): WriteFacts[] {
  return startedUnder(agent, snapshot).map(({ record }) => record);
}

/**
 * Returns the start time (`sentAt`) and end time (`at`) of the caller's last call to end. Calls that were not applied
 * are ignored. The result is a list, because the times may be stored under two keys.
 */
function endedLast(
  { agent }: CallTraits,
  record: WriteFacts,
  snapshot: Snapshot,
): Required<LatestCallRecord>[] {
  // Version 0.3 stored the latest call under the connection (`record.session`) instead of the caller (`agent`), so both
  // keys are read.
  return [agent, record.session].flatMap((name) => {
    const times = name && snapshot.value<LatestCallRecord>(`m:${name}`);
    // An entry from version 0.3 has only an end time, which then also serves as the start time.
    return times ? { sentAt: times.at, ...times } : [];
  });
}
