import { type CallFacts, settledAt } from "../record.ts";
import type { Write } from "../write.ts";
import { DOUBLE_DISPATCH, isMarked, isOwedAnswer } from "./answered.ts";
import { inFlight } from "./matches.ts";
import { isLifted, isMended } from "./session.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";

// A model that retries rewords its call. So a call is compared by its gist with those that have ended badly for its caller.

/** Bounds a gist record. Only calls that overlap can fill it, because any other is refused. */
const MAX_OPEN_CALLS = 32;

export interface NearMatch {
  readonly first: StoredWrite;
  /** The call only overlaps this one if the other's gateway is alive, which its next renewal will show. */
  readonly inDoubt: boolean;
}

/** The latest of the caller's calls with this gist that has failed, or has ended for it without its result. */
export function nearMatchOf(write: Write, snapshot: Snapshot): NearMatch | undefined {
  if (!write.minted && write.idMeansNew) return undefined;
  for (const first of openCalls(write, snapshot).reverse()) {
    const { record } = first;
    // The model has been told of this call, and has gone on. That answers for the earlier ones too.
    if (isLifted(write, record, snapshot) || isMarked(record, "distinguished", snapshot)) return undefined;
    if (hasEndedBadly(write, first, snapshot)) return { first, inDoubt: false };
    const renewedAt = settledAt(record) - write.policy.lease;
    if (inFlight(first, snapshot) && record.session !== write.session && renewedAt <= write.arrivedAt)
      return { first, inDoubt: true };
  }
  return undefined;
}

/** The calls with this gist whose results have not reached their caller, oldest first. */
export function openCalls(write: Write, snapshot: Snapshot): StoredWrite[] {
  return snapshot
    .indexed(write.gistIndex)
    .filter(({ record }) => snapshot.now < settledAt(record) + write.policy.unknownWindow)
    .filter(({ record }) => record.state !== "applied" || !isMarked(record, "answered", snapshot))
    .slice(-MAX_OPEN_CALLS);
}

function hasEndedBadly(write: Write, found: StoredWrite, snapshot: Snapshot): boolean {
  const { record } = found;
  if (record.state === "unknown")
    return record.since <= write.arrivedAt && !isMended(write, record, snapshot);
  if (record.state !== "applied") return !inFlight(found, snapshot) || isMarked(record, "lost", snapshot);
  if (isOwedAnswer(record, snapshot)) return true;
  // A gateway that is killed between storing a result and handing it over leaves no mark.
  const isAwaited = record.deferred === true && record.session === write.session;
  return !isAwaited && write.arrivedAt > record.since + DOUBLE_DISPATCH;
}

/** The names of the arguments in which two calls with one gist differ. */
export function differences(first: CallFacts | undefined, second: CallFacts | undefined): string[] {
  const [a, b] = [first, second].map((call) => new Map(Object.entries(call?.wording ?? {})));
  return [...new Set([...b.keys(), ...a.keys()])].filter((name) => a.get(name) !== b.get(name));
}
