import type { Change } from "../entry.ts";
import { flightLimit } from "../policy.ts";
import { type IndexRecord, settledAt, type WriteRecord } from "../record.ts";
import type { Write } from "../write.ts";
import { isMarked, matchEndsAt } from "./answered.ts";
import { inFlight, recentMatches, sameCaller } from "./matches.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";

// The two records by which a tool call finds its caller's earlier calls: one lists the alike ones, and one the similar ones.

const MAX_LISTED = 32;

/** The caller's alike calls that still count, the latest first. Those that 0.3 stored are found only if they are equal. */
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

/** The caller's similar calls that have not clearly ended for it, oldest first. */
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
 * The changes that list a new call among its caller's alike and similar ones. Claims take turns at a record, so in a
 * crowd a call stays out of those that can do without it.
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
    // The new call takes the place of those whose results have gone out.
    const kept = listedAlike(write, snapshot).filter(({ record }) => !isMarked(record, "answered", snapshot));
    joins.push(join(alikeIndex, kept));
  }
  return joins;
}
