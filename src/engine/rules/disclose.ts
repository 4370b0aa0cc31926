import type { Outcome } from "../outcome.ts";
import type { Ms } from "../policy.ts";
import { stateOf, type WriteRecord } from "../record.ts";
import type { Identity, Write } from "../write.ts";
import { mayBeSameGuest, mayLearnId } from "./guests.ts";
import type { Answering, Attempt, Duplicate } from "./plan.ts";

// These rules decide what a caller may be told about a write. One caller must never learn of another caller's writes.

/** What the gateway tells a caller about a write. */
export interface Disclosure {
  readonly contentKey?: string;
  readonly requestId?: string;
  readonly attempt?: number;
  readonly outcome?: Outcome;
  readonly replayed?: boolean;
  /** True if the write was sent without a claim, so that nothing stops a duplicate of it. */
  readonly unguarded?: boolean;
}

/**
 * Tells the caller only what it knows from its own request: the content key, and the request id if the caller sent one.
 * This is used when the request matched no earlier write that the caller may learn about.
 */
export function discloseNothing(write: Write): Disclosure {
  return { contentKey: write.contentKey, requestId: write.minted ? undefined : write.requestId };
}

/**
 * Returns what a caller may be told once its request has been sent to the API. `outcome` is undefined while the write
 * is in flight.
 */
export function discloseAttempt(write: Write, attempt: Attempt, outcome: Outcome | undefined): Disclosure {
  const { resends, requestId } = attempt;
  return {
    contentKey: write.contentKey,
    requestId: requestId === write.requestId ? requestId : firstRequestId(write, requestId),
    attempt: attempt.number,
    // This attempt may be a resend of an unknown write. Even if the resend was not applied, the earlier attempt may
    // have been applied, so the caller is told `unknown`.
    outcome: resends && outcome === "not-applied" ? "unknown" : outcome,
    unguarded: attempt.claimId === undefined,
  };
}

export function discloseDuplicate(write: Write, { kind, by, first, attempt, now }: Duplicate): Disclosure {
  // If the earlier tool call is only similar to this one, it may have come from another person with the same
  // credential. So the caller is told nothing about the earlier call.
  if (by === "similar") return discloseNothing(write);
  const state = stateOf(first.record, now);
  return {
    contentKey: write.contentKey,
    requestId: firstRequestId(write, first.record.requestId),
    attempt,
    // A request that reuses a request id with different content is a different write, so it is not told the first
    // write's outcome.
    outcome: state === "in-flight" || kind === "request_id_reused" ? undefined : state,
    replayed: kind === "replay" || kind === "self_duplicate",
  };
}

/**
 * Turns an anonymous caller's replay into a refusal, unless the caller seems to be the person who made the write.
 * Somebody else behind the same IP address must not learn the id of what that person created.
 */
export function withheldFromGuest(write: Write, answering: Answering): Answering {
  const { kind, first, lost } = answering;
  if (kind !== "replay" && kind !== "self_duplicate") return answering;
  // A matching browser is normally too weak a proof of identity, because two people's browsers can look alike. It is
  // enough if the first answer was lost, because that suggests one person's double click.
  const isDoubleClick = kind === "replay" && lost === true;
  const mayKnow = isDoubleClick ? mayBeSameGuest(write, first.record) : mayLearnId(write, first.record);
  return mayKnow ? answering : { ...answering, kind: "self_duplicate", withheld: "guest" };
}

/** Returns what a caller may learn when it looks one of its own writes up. */
export function discloseLookup(
  caller: Identity,
  record: WriteRecord,
  now: Ms,
): Disclosure & { inProgress?: boolean } {
  const state = stateOf(record, now);
  const requestId = caller.anonymous ? undefined : record.requestId;
  if (state === "applied") return { outcome: state, requestId };
  return { outcome: "unknown", inProgress: state === "in-flight", requestId };
}

/**
 * Returns the request id to show for the earlier write. An anonymous caller is known only by its address, so that write
 * may be someone else's. Such a caller is therefore shown only the id that it has just sent, if any.
 */
function firstRequestId(write: Write, requestId: string): string | undefined {
  return write.anonymous ? discloseNothing(write).requestId : requestId;
}

/**
 * Whether a retry would be recognised while this write is in `state`. With the caller's own request id, it would.
 * Without one, the route needs a nonzero window to match the retry by content.
 */
export function retryMeets(write: Write, state: "in-flight" | "unknown"): boolean {
  return !write.minted || (state === "in-flight" ? write.policy.window : write.policy.unknownWindow) > 0;
}

/**
 * Whether sending the same request again may turn the write's unknown outcome into a known one. `receiptMayTell` is
 * true if a receipt may still show the outcome.
 */
export function retrySettles(write: Write, receiptMayTell: boolean): boolean {
  const hasWay = write.policy.onUnknown === "resend" || write.probeHash !== undefined || receiptMayTell;
  return hasWay && retryMeets(write, "unknown");
}
