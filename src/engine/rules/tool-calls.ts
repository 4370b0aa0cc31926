import type { Ms } from "../policy.ts";
import { settledAt, type WriteRecord } from "../record.ts";
import type { CallTraits, Write } from "../write.ts";
import { isMarked, markedAt, RECORDING_POLL, repeatsAnswered } from "./answered.ts";
import { alikeCalls, openCalls } from "./call-lists.ts";
import { hasMovedOn, isOvertaken } from "./later-calls.ts";
import { inFlight, sameContent } from "./matches.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";
import { isReleased, mayRepeatFreely, type Permission, stillStanding } from "./tickets.ts";

// A model that retries often changes the wording of its arguments, and an MCP host may drop a result without saying so.
// These rules therefore take a second look at a tool call that the general rules would let through. They rest on
// guesses, so they may refuse or delay a call, but never replay a result to it.

/**
 * How two tool calls resemble each other. `alike` calls make the same action, and include equal calls. `similar` calls
 * differ only in their other free text.
 */
export type Likeness = "alike" | "similar";

/** The state of an earlier call, from its caller's point of view, at the moment when the new call arrived. */
export type CallEnding = "running" | "no result" | "error that invites a retry" | "other error" | "result";

/** What a repeated call means after the first result was delivered: a new write, a duplicate, or possibly either. */
export type Repeat = "new" | "duplicate" | "doubtful";

/**
 * Implements the table in `docs/tool-calls.md`. Returns what the refusal's ticket allows, or undefined if the call
 * runs.
 */
export function refusalOf(likeness: Likeness, ending: CallEnding, repeat: Repeat): Permission | undefined {
  if (likeness === "similar")
    return ending === "no result" || ending === "error that invites a retry" ? "similar" : undefined;
  if (ending !== "result" || repeat === "duplicate") return "retry";
  return repeat === "doubtful" ? "repeats" : undefined;
}

/** Another gateway has this long to store that it handed over a response, before the response counts as lost. */
const HANDOVER_TIME: Ms = 1000;

interface CallRefusal {
  readonly kind: "self_duplicate" | "in_progress" | "outcome_unknown";
  readonly first: StoredWrite;
  readonly by: Likeness | "content";
  readonly permission: Permission;
  readonly answered?: boolean;
  readonly overtaken?: boolean;
}

type CallDecision = CallRefusal | { readonly kind: "wait"; readonly on: StoredWrite; readonly until: Ms };

/** Refuses or delays a tool call because of its caller's earlier calls. Returns undefined if the call may run. */
export function decideCall(
  write: Write,
  call: CallTraits,
  snapshot: Snapshot,
  waitUntil: Ms,
): CallDecision | undefined {
  if (!write.minted && write.idMeansNew) return undefined;
  const meet = (likeness: Likeness, first: StoredWrite): CallDecision | undefined => {
    const until = Math.min(clearerAt(likeness, write, first, snapshot) ?? 0, waitUntil);
    if (snapshot.now < until) return { kind: "wait", on: first, until };
    const ending = endingOf(write, first, snapshot);
    const repeat = ending === "result" ? repeatOf(write, call, first.record, snapshot) : "duplicate";
    const permission = refusalOf(likeness, ending, repeat);
    return permission && refusal(write, first, permission, snapshot);
  };

  const alike = alikeCalls(write, snapshot);
  for (const first of stillStanding(alike, write, snapshot)) {
    const decision = meet("alike", first);
    if (decision) return decision;
  }
  // The model has just been allowed this very call, so it is not stopped again for another reason.
  if (alike.length > 0 && isReleased(write, alike[0].record, snapshot)) return undefined;

  for (const first of stillStanding(openCalls(write, snapshot).reverse(), write, snapshot)) {
    // The model was warned about this call and chose to go on. That choice covers the older calls too.
    if (isMarked(first.record, "distinguished", snapshot)) break;
    const decision = meet("similar", first);
    if (decision) return decision;
  }
  return undefined;
}

function refusal(write: Write, first: StoredWrite, permission: Permission, snapshot: Snapshot): CallRefusal {
  const { record } = first;
  // Several people may share a credential, and an access key id is no secret. So a similar call, or a caller that is
  // known only by such an id, learns nothing about the earlier call.
  if (permission === "similar" || write.signed)
    return { kind: "outcome_unknown", first, by: "similar", permission };
  // An equal call matches by content, so that its request id becomes an alias of the earlier call.
  const meeting = { first, by: sameContent(record, write) ? "content" : "alike", permission } as const;
  if (record.state !== "applied")
    return { kind: inFlight(first, snapshot) ? "in_progress" : "outcome_unknown", ...meeting };
  const answered = isMarked(record, "answered", snapshot);
  if (record.deferred && !answered) return { kind: "in_progress", ...meeting };
  return { kind: "self_duplicate", answered, overtaken: isOvertaken(write, record, snapshot), ...meeting };
}

function endingOf(write: Write, found: StoredWrite, snapshot: Snapshot): CallEnding {
  const { record } = found;
  const answeredAt = record.state === "applied" ? markedAt(record, "answered", snapshot) : undefined;
  if (answeredAt !== undefined && answeredAt <= write.arrivedAt) return "result";
  if (record.state === "unknown" && isMarked(record, "failed", snapshot) && record.since <= write.arrivedAt)
    return record.definite ? "other error" : "error that invites a retry";
  if (isMarked(record, "lost", snapshot) || "lost" in record) return "no result";
  if (!("since" in record)) return snapshot.now < overdueAt(write, record) ? "running" : "no result";
  const wasRunning = answeredAt !== undefined || "deferred" in record || record.since > write.arrivedAt;
  return wasRunning ? "running" : "no result";
}

function repeatOf(write: Write, call: CallTraits, record: WriteRecord, snapshot: Snapshot): Repeat {
  if (!repeatsAnswered(write, record, snapshot)) return "duplicate";
  if (!write.policy.stopsNextRepeat || !call.mayWrite || record.state !== "applied") return "new";
  return hasMovedOn(call, record, snapshot) || mayRepeatFreely(call, snapshot) ? "new" : "doubtful";
}

/** Returns when to check again, if the store does not yet show what became of the earlier call. */
function clearerAt(likeness: Likeness, write: Write, found: StoredWrite, snapshot: Snapshot): Ms | undefined {
  const { record } = found;
  if (likeness === "alike" && inFlight(found, snapshot)) return settledAt(record);
  if (isMarked(record, "lost", snapshot) || "lost" in record) return undefined;
  if (!("since" in record)) {
    // The earlier call is in flight, but its gateway may have been killed. Unless that is this gateway, or it has
    // renewed the lease since this call arrived, the call waits to see whether the next renewal is missed.
    const isAlive =
      record.call?.gateway === write.call?.facts.gateway ||
      record.leaseUntil - write.policy.lease > write.arrivedAt;
    return isAlive ? undefined : overdueAt(write, record);
  }
  const isHandedOver =
    record.state === "applied"
      ? record.deferred || isMarked(record, "answered", snapshot)
      : !(record.state === "unknown" && record.definite) || isMarked(record, "failed", snapshot);
  const isRecent = snapshot.now < record.since + HANDOVER_TIME;
  return !isHandedOver && isRecent ? snapshot.now + RECORDING_POLL : undefined;
}

/**
 * Returns the time at which half of the lease has passed. A live gateway renews it after a third, so a lease that gets
 * this old has missed a renewal.
 */
function overdueAt({ policy }: Write, { leaseUntil }: { readonly leaseUntil: Ms }): Ms {
  return leaseUntil - policy.lease / 2;
}
