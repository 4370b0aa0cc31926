import type { Change } from "../entry.ts";
import { flightLimit } from "../policy.ts";
import { type IndexRecord, settledAt, type WriteRecord } from "../record.ts";
import type { Write } from "../write.ts";
import { isMarked, matchEndsAt } from "./answered.ts";
import { inFlight, recentMatches, sameCaller } from "./matches.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";

// A tool call finds its caller's earlier calls through two index records: one of alike calls, and one of similar calls.

const MAX_LISTED = 32;

/**
 * Returns the caller's calls that are alike to the new call `write`, the latest first. Only calls that are in flight or
 * within their window count.
 */
export function alikeCalls(write: Write, snapshot: Snapshot): StoredWrite[] {
  // Calls stored by version 0.3 are missing from the index of alike calls, so they are looked up by equal content.
  const equal = recentMatches(write, snapshot).filter(({ record }) => sameCaller(record, write));
  const byKey = new Map([...equal, ...listedAlike(write, snapshot)].map((found) => [found.key, found]));
  return [...byKey.values()].sort((a, b) => b.record.sentAt - a.record.sentAt);
}

function listedAlike(write: Write, snapshot: Snapshot): StoredWrite[] {
  return snapshot
    .indexed(write.alikeIndex)
    .filter(({ record }) => record.call?.alike === write.call?.facts.alike)
    .filter(
      (found) => inFlight(found, snapshot) || snapshot.now < matchEndsAt(write, found.record, snapshot),
    );
}

/**
 * Returns the caller's calls that are similar to `write` and still open, oldest first. A call is open until the caller
 * has received its result or a definite error.
 */
export function openCalls(write: Write, snapshot: Snapshot): StoredWrite[] {
  const hasEnded = (record: WriteRecord): boolean =>
    record.state === "applied"
      ? isMarked(record, "answered", snapshot)
      : "definite" in record && isMarked(record, "failed", snapshot);
  return snapshot
    .indexed(write.similarIndex)
    .filter(
      ({ record }) => snapshot.now < settledAt(record) + write.policy.unknownWindow && !hasEnded(record),
    );
}

/** Plans the changes that add a new tool call to its caller's index records of alike calls and of similar calls. */
export function planCallJoins(
  write: Write,
  snapshot: Snapshot,
  key: string,
  terms: { readonly token: string; readonly inLongQueue: boolean },
): Change[] {
  const { alikeIndex, similarIndex, policy } = write;
  const expiresAt = snapshot.now + flightLimit(policy) + policy.unknownWindow + policy.window;
  const join = (index: string, kept: readonly StoredWrite[]): Change => {
    const others = kept.map((found) => found.key).filter((other) => other !== key);
    const value = JSON.stringify({ writes: [...others, key].slice(-MAX_LISTED) } satisfies IndexRecord);
    const next = { revision: terms.token, value, expiresAt };
    return { key: index, expected: snapshot.entry(index)?.revision, next };
  };
  const joins: Change[] = [];
  // If many claims are waiting to update an index record, this call is left out of the index of similar calls. The
  // cost is that a reworded retry of this call may go undetected.
  if (similarIndex !== undefined && !terms.inLongQueue)
    joins.push(join(similarIndex, openCalls(write, snapshot)));
  // The call adds itself to the index record of alike calls. It skips this only if many claims are queuing for an index
  // record, and the caller's own request id shows that the call is a new write.
  if (alikeIndex !== undefined && !(terms.inLongQueue && !write.minted && write.idMeansNew)) {
    // The new call replaces the answered calls in this index record. All of these calls are alike, so the new call is
    // enough to detect a later duplicate.
    const kept = listedAlike(write, snapshot).filter(({ record }) => !isMarked(record, "answered", snapshot));
    joins.push(join(alikeIndex, kept));
  }
  return joins;
}
