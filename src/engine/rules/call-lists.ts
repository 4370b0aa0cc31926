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
  // Claims queue to update an index record. To save time, a call in a long queue skips the record of similar calls.
  if (similarIndex !== undefined && !terms.inLongQueue)
    joins.push(join(similarIndex, openCalls(write, snapshot)));
  // A call in a long queue skips the record of alike calls only if its caller's request id marks it as a new write.
  if (alikeIndex !== undefined && !(terms.inLongQueue && !write.minted && write.idMeansNew)) {
    // Answered calls are dropped from the record of alike calls, because any later call that would match them also
    // matches the new call.
    const kept = listedAlike(write, snapshot).filter(({ record }) => !isMarked(record, "answered", snapshot));
    joins.push(join(alikeIndex, kept));
  }
  return joins;
}
