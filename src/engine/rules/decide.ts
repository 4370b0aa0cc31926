import type { Ms } from "../policy.ts";
import { hasAnswer, isVoided, settledAt, type WriteRecord } from "../record.ts";
import { mayCollide, type Write } from "../write.ts";
import { answerExpectedAt, isAnswerLost, isMarked, repeatsAnswered } from "./answered.ts";
import { mayBeSameGuest } from "./guests.ts";
import { isFollowed, isOvertaken } from "./later-calls.ts";
import {
  inFlight,
  isKnownById,
  keyedLike,
  mayRetry,
  namedWrite,
  recentMatches,
  sameCaller,
  sameContent,
  sameWriteOfAnother,
} from "./matches.ts";
import { retriedWrite, voidedWriteOfAnother } from "./not-applied.ts";
import { absenceCountsFrom, canProbe, type ProbeRun } from "./probe.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";
import { isReleasedById, type Permission, stillStanding } from "./tickets.ts";
import { decideCall, type Likeness } from "./tool-calls.ts";
import { mayBeUndone, undoingsOf } from "./undone.ts";

/** The state of a request that is kept in memory and not in the store: how long it may wait, and its latest probe. */
export interface RequestProgress {
  /** The time at which the request has used up the route's `wait`. */
  readonly waitUntil: Ms;
  /** The latest probe that this request has made. */
  readonly lastProbe?: ProbeRun | undefined;
}

export type OwnAnswer = "replay" | "request_id_reused" | "in_progress" | "outcome_unknown" | "self_duplicate";

/** A decision about a request that matches `first`, an earlier write of the same caller. */
interface About<Kind> {
  readonly kind: Kind;
  readonly first: StoredWrite;
  /**
   * How the request matched `first`. Only tool calls match as `alike` or `similar`. With `similar`, no details of
   * `first` are shown to the caller, because it may be the call of another person who shares the credential.
   */
  readonly by: "request-id" | "content" | Likeness;
  /** If a tool call is refused with a ticket, this says what the ticket allows. The default is one retry. */
  readonly permission?: Permission;
  /** The time from which a probe may settle the write. Only an `outcome_unknown` decision has it. */
  readonly retryAt?: Ms;
  /**
   * `answered` is true if the earlier tool call's result reached the caller. `overtaken` is true if the caller has also
   * made other calls since, so that the result may be stale.
   */
  readonly answered?: boolean;
  readonly overtaken?: boolean;
  /**
   * True if, since the earlier tool call, the caller has sent another tool call that may write. This holds whether or
   * not the earlier call's result reached the caller.
   */
  readonly followed?: boolean;
  /** True if the write's first answer is known not to have reached its caller. */
  readonly lost?: boolean;
  /**
   * Why the stored answer is not replayed.
   * - `undone`: a later write may have undone the earlier write.
   * - `guest`: the caller is anonymous, and the earlier write may belong to a different anonymous caller.
   */
  readonly withheld?: "undone" | "guest";
}

/** A decision on a request that matches an earlier write by the same caller. */
export type OwnDecision =
  | About<OwnAnswer>
  /** `probe` asks the API about an unknown write. `confirm` stores the outcome that a probe or a receipt has proved. */
  | About<"probe" | "confirm">
  /** The write is unknown or was not applied, and is to be sent again under its first request id. */
  | About<"resend">;

/** A decision to wait, and to judge the request again when the write `on` changes or at the time `until`. */
export interface Wait {
  readonly kind: "wait";
  readonly on: StoredWrite;
  readonly until: Ms;
}

export interface Collision {
  readonly kind: "third_party_collision";
  /** True if the request looks like a retry of the matching write, sent under another identity. */
  readonly callerChanged?: true;
  /** The request id of the matching write. It goes into the journal, and must not be shown to this caller. */
  readonly met: string | undefined;
}

export type Decision = OwnDecision | Wait | Collision | { readonly kind: "forward" };

function collisionWith({ record }: StoredWrite): Collision {
  return { kind: "third_party_collision", met: record.requestId };
}

/** Decides what happens to a request. This follows the table of verdicts in `spec/protocol.md`, row by row. */
export function decide(write: Write, snapshot: Snapshot, progress: RequestProgress): Decision {
  const decision = decideAs(write, snapshot, progress);
  if (decision.kind !== "forward") return decision;
  for (const former of write.formerIdentities) {
    const before = decideAs(judgedLike(write, former), snapshot, { waitUntil: progress.waitUntil });
    if (before.kind === "wait") return before;
    if (before.kind !== "forward" && before.kind !== "request_id_reused")
      return { ...("first" in before ? collisionWith(before.first) : before), callerChanged: true };
  }
  const asCall = write.call && decideCall(write, write.call, snapshot, progress.waitUntil);
  return asCall ?? meetNotApplied(write, snapshot) ?? decision;
}

/** Decides on a request that matches a write which was not applied. Returns undefined if it matches none. */
function meetNotApplied(write: Write, snapshot: Snapshot): Decision | undefined {
  const retried = retriedWrite(write, snapshot);
  if (retried === undefined) {
    const another = voidedWriteOfAnother(write, snapshot);
    return another && { ...collisionWith(another), callerChanged: true };
  }
  const { record } = retried.first;
  if (retried.by === "content" && !(provesOwnership(write, record) && mayBeSameGuest(write, record)))
    return isVoided(record) ? { ...collisionWith(retried.first), callerChanged: true } : undefined;
  const isMismatch = !sameContent(record, write) && write.policy.onMismatch === "reject";
  return isMismatch ? { kind: "request_id_reused", ...retried } : { kind: "resend", ...retried };
}

/**
 * `former` is the same request under a former identity. Returns a copy of `former` that uses the current request's
 * options.
 */
function judgedLike({ policy, idMeansNew, localId, saysRetry }: Write, former: Write): Write {
  // Only the former identity's own writes matter here. Setting `others: "allow"` keeps another caller's write from
  // blocking the request merely because it has the same content.
  return { ...former, idMeansNew, localId, saysRetry, policy: { ...policy, others: "allow" } };
}

function decideAs(write: Write, snapshot: Snapshot, progress: RequestProgress): Decision {
  const waitFor = (found: StoredWrite): Wait | undefined => {
    if (snapshot.now >= progress.waitUntil || !inFlight(found, snapshot)) return undefined;
    return { kind: "wait", on: found, until: Math.min(settledAt(found.record), progress.waitUntil) };
  };

  // A request that has probed a write stays matched to it. A new search by content could miss that write, because its
  // window may have ended during the probe.
  const named = progress.lastProbe
    ? snapshot.write(progress.lastProbe.about.key)
    : namedWrite(write, snapshot);
  if (named && isKnownById(named, write, snapshot) && !isReleasedById(write, named.record, snapshot)) {
    return waitFor(named) ?? meetOwn(write, snapshot, progress, { first: named, by: "request-id" });
  }
  const another = sameWriteOfAnother(write, snapshot);
  if (another) return waitFor(another) ?? { ...collisionWith(another), callerChanged: true };

  const latestFirst = recentMatches(write, snapshot).reverse();
  if (latestFirst.length === 0) return { kind: "forward" };
  const retried = latestFirst.filter(({ record }) => sameCaller(record, write) && mayRetry(write, record));
  const own = stillStanding(retried, write, snapshot);
  const others = mayCollide(write) ? latestFirst.filter(({ record }) => !sameCaller(record, write)) : [];

  for (const match of [...own, ...others]) {
    if (repeatsAnswered(write, match.record, snapshot)) continue;
    const undoings = undoingsOf(match, write, snapshot);
    if (undoings.length === 0) {
      const until = answerExpectedAt(write, match.record, snapshot);
      if (until !== undefined && until <= progress.waitUntil) return { kind: "wait", on: match, until };
      if (own.includes(match) && provesOwnership(write, match.record))
        return waitFor(match) ?? meetOwn(write, snapshot, progress, { first: match, by: "content" });
      return waitFor(match) ?? collisionWith(match);
    }
    // Suppose that the request matches a POST, and a DELETE that would undo the POST is still in flight. The request
    // waits, because it is a duplicate after all if the API rejects the DELETE.
    const waits = undoings.map((undoing) => undoing.write && waitFor(undoing.write));
    // If there are several DELETEs, the request waits only if all are still in flight. A DELETE that is applied or
    // unknown already counts as undoing the POST.
    if (waits[0] && waits.every(Boolean)) return waits[0];
  }
  return { kind: "forward" };
}

/** Whether the request identifies its caller reliably enough to count as a retry of `record` on equal content alone. */
function provesOwnership(write: Write, record: WriteRecord): boolean {
  // The gateway cannot verify a signature. It only reads the access key id, which anybody could send. So a caller known
  // only by its signature must also send the write's request id.
  return (
    !write.signed ||
    keyedLike(record, write).some(({ signed, caller }) => !signed && caller === record.caller)
  );
}

type Meeting = Pick<OwnDecision, "first" | "by">;

function meetOwn(
  write: Write,
  snapshot: Snapshot,
  progress: RequestProgress,
  meeting: Meeting,
): OwnDecision | Wait {
  const { policy } = write;
  const { record } = meeting.first;
  if (!sameContent(record, write) && policy.onMismatch === "reject") {
    return { kind: "request_id_reused", ...meeting };
  }
  if (record.state === "applied") {
    const byContent = meeting.by === "content";
    if (byContent && mayBeUndone(meeting.first, write, snapshot))
      return { kind: "self_duplicate", withheld: "undone", ...meeting };
    const answered = byContent && write.call !== undefined && isMarked(record, "answered", snapshot);
    const overtaken = byContent && isOvertaken(write, record, snapshot);
    const lost = byContent ? isAnswerLost(record, snapshot) : record.lost === true;
    const wantsReplay =
      !byContent || (lost && policy.replaysLost) || (policy.onDuplicate === "replay" && !overtaken);
    return {
      kind: wantsReplay && hasAnswer(record) ? "replay" : "self_duplicate",
      answered,
      overtaken,
      followed: byContent && isFollowed(write, record, snapshot),
      lost,
      ...meeting,
    };
  }
  if (inFlight(meeting.first, snapshot)) return { kind: "in_progress", ...meeting };
  return meetUnknown(write, snapshot, progress, meeting);
}

function meetUnknown(
  write: Write,
  snapshot: Snapshot,
  { lastProbe, waitUntil }: RequestProgress,
  meeting: Meeting,
): OwnDecision | Wait {
  const { first } = meeting;
  const unsettled = (retryAt?: Ms): OwnDecision =>
    write.policy.onUnknown === "resend" && mayBeSameGuest(write, first.record)
      ? { kind: "resend", ...meeting }
      : { kind: "outcome_unknown", retryAt, ...meeting };

  if (!canProbe(write, first.record) && !(write.receipt && first.record.receipt)) return unsettled();
  if (lastProbe === undefined) return { kind: "probe", ...meeting };
  if (lastProbe.about.entry.revision !== first.entry.revision) {
    return snapshot.now < waitUntil ? { kind: "probe", ...meeting } : unsettled(snapshot.now);
  }
  if (lastProbe.result.saw === "write" || lastProbe.result.saw === "void")
    return { kind: "confirm", ...meeting };
  if (lastProbe.result.saw === "no-proof") return unsettled();
  if (lastProbe.result.saw === "nothing") return unsettled(snapshot.now);

  const countsFrom = absenceCountsFrom(first.record, write.policy);
  if (lastProbe.askedAt >= countsFrom) return { kind: "resend", ...meeting };
  if (countsFrom > waitUntil) return unsettled(countsFrom);
  return snapshot.now < countsFrom
    ? { kind: "wait", on: first, until: countsFrom }
    : { kind: "probe", ...meeting };
}
