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
 * Returns the caller's alike calls that are in flight or within their window, the latest first. Version 0.3 kept no
 * list of alike calls, so a call that it stored is found only if its content is equal.
 */
export function alikeCalls(write: Write, snapshot: Snapshot): StoredWrite[] {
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

/** Returns the caller's similar calls for which it has received neither a result nor a definite error, oldest first. */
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

/**
 * Plans the changes that list a new call among its caller's alike and similar calls. Only one claim at a time can
 * update an index record, so under heavy contention a call is left out of the lists that can safely do without it.
 */
export function planCallJoins(
  write: Write,
  snapshot: Snapshot,
  key: string,
  terms: { readonly token: string; readonly crowded: boolean },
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
  if (similarIndex !== undefined && !terms.crowded)
    joins.push(join(similarIndex, openCalls(write, snapshot)));
  if (alikeIndex !== undefined && !(terms.crowded && !write.minted && write.idMeansNew)) {
    // Earlier alike calls whose results the caller has received are dropped from the list. They are no longer needed,
    // because any further alike call will match the new call instead.
    const kept = listedAlike(write, snapshot).filter(({ record }) => !isMarked(record, "answered", snapshot));
    joins.push(join(alikeIndex, kept));
  }
  return joins;
}
