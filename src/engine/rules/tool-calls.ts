import type { Ms } from "../policy.ts";
import { settledAt, type WriteRecord } from "../record.ts";
import type { CallTraits, Write } from "../write.ts";
import { isMarked, markedAt, RECORDING_POLL, repeatsAnswered } from "./answered.ts";
import { alikeCalls, openCalls } from "./call-lists.ts";
import { hasMovedOn, isOvertaken } from "./later-calls.ts";
import { inFlight, sameContent } from "./matches.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";
import { isReleased, mayRepeatFreely, type Permission, stillStanding } from "./tickets.ts";

// A model that retries often rewords its arguments, and an MCP host may drop a result without saying so. These rules
// catch such retries among the tool calls that the general rules would let through.

/**
 * How two tool calls resemble each other. `alike` calls do the same thing: their arguments are equal, or differ only in
 * a detail such as a `reason` or a spelled-out default. `similar` calls also differ in other free text, such as the
 * wording of a message.
 */
export type Likeness = "alike" | "similar";

/** The state of an earlier call, from its caller's point of view, at the moment when the new call arrived. */
export type CallEnding = "running" | "no result" | "error that invites a retry" | "other error" | "result";

/** What a repeated call means after the first result was delivered: a new write, a duplicate, or possibly either. */
export type Repeat = "new" | "duplicate" | "doubtful";

/**
 * Decides whether an earlier call blocks a new one, following the table in `docs/tool-calls.md`. Returns undefined if
 * the new call may run. Otherwise the call is refused, and the result says what the ticket in that refusal allows.
 */
export function refusalOf(likeness: Likeness, ending: CallEnding, repeat: Repeat): Permission | undefined {
  if (likeness === "similar")
    return ending === "no result" || ending === "error that invites a retry" ? "similar" : undefined;
  if (ending !== "result" || repeat === "duplicate") return "retry";
  return repeat === "doubtful" ? "repeats" : undefined;
}

/**
 * A gateway records the delivery of a tool's response a moment after it has stored the call's outcome. A new call that
 * arrives in between waits for that record, until this long after the outcome. If there is still no record, the
 * response counts as undelivered.
 */
const HANDOVER_TIME: Ms = 1000;

interface CallRefusal {
  readonly kind: "self_duplicate" | "in_progress" | "outcome_unknown";
  readonly first: StoredWrite;
  readonly by: Likeness | "content";
  readonly permission: Permission;
  readonly answered?: boolean;
  readonly overtaken?: boolean;
}

/**
 * A call is refused or delayed, but never answered with a replay. These rules only guess that a call is a retry, and
 * after a wrong guess a replay would swallow a real write.
 */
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
  // If the latest alike call is marked `released`, the model has usually just used a ticket to let the new call run.
  // The check for similar calls is then skipped, because it could refuse the new call a second time.
  if (alike.length > 0 && isReleased(write, alike[0].record, snapshot)) return undefined;

  for (const first of stillStanding(openCalls(write, snapshot).reverse(), write, snapshot)) {
    // The `distinguished` mark means that the model has used a ticket to say that its new call is not a retry of
    // `first`. The ticket also covers all older calls, so the loop can stop.
    if (isMarked(first.record, "distinguished", snapshot)) break;
    const decision = meet("similar", first);
    if (decision) return decision;
  }
  return undefined;
}

function refusal(write: Write, first: StoredWrite, permission: Permission, snapshot: Snapshot): CallRefusal {
  const { record } = first;
  // In two cases the earlier call may be someone else's, so the refusal reveals none of its details:
  // - The calls are only similar. They may come from two people who share a credential.
  // - The caller is known only by the access key id in an unverified signature, which anybody could send.
  if (permission === "similar" || write.signed)
    return { kind: "outcome_unknown", first, by: "similar", permission };
  // A call with exactly the same arguments must be reported as a match by `content`, not `alike`. Only then is its
  // request id saved as an alias, so that retries with that id find the earlier call.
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

/**
 * Returns when to read the store again to learn how the earlier call `found` ended. Returns undefined if the new call
 * gains nothing by waiting.
 */
function clearerAt(likeness: Likeness, write: Write, found: StoredWrite, snapshot: Snapshot): Ms | undefined {
  const { record } = found;
  if (likeness === "alike" && inFlight(found, snapshot)) return settledAt(record);
  if (isMarked(record, "lost", snapshot) || "lost" in record) return undefined;
  if (!("since" in record)) {
    // The earlier call looks in flight, but its gateway may have been killed. That gateway is known to be alive if it
    // is also handling the new call, or if it has renewed the lease since the new call arrived.
    const isAlive =
      record.call?.gateway === write.call?.facts.gateway ||
      record.leaseUntil - write.policy.lease > write.arrivedAt;
    // If the earlier call's gateway may be dead, wait to see whether it renews the lease on time.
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
 * Returns the time at which the lease's renewal is overdue, which is halfway through the lease. A gateway that is alive
 * renews the lease earlier, a third of the way through.
 */
function overdueAt({ policy }: Write, { leaseUntil }: { readonly leaseUntil: Ms }): Ms {
  return leaseUntil - policy.lease / 2;
}
