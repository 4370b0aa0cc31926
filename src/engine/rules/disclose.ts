import type { Outcome } from "../outcome.ts";
import type { Ms } from "../policy.ts";
import { stateOf, type WriteRecord } from "../record.ts";
import type { Identity, Write } from "../write.ts";
import { mayBeSameGuest, mayLearnId } from "./guests.ts";
import type { Answering, Attempt, Duplicate } from "./plan.ts";

// These rules decide what a caller may be told about a write, so that it never learns of another caller's.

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

/** Returns only what the request itself contained. This is for a request that matched no write of its own caller. */
export function discloseNothing(write: Write): Disclosure {
  return { contentKey: write.contentKey, requestId: write.minted ? undefined : write.requestId };
}

/** Returns what the caller of a request that was sent may learn. `outcome` is undefined while the write is in flight. */
export function discloseAttempt(write: Write, attempt: Attempt, outcome: Outcome | undefined): Disclosure {
  const { resends, requestId } = attempt;
  return {
    contentKey: write.contentKey,
    requestId: requestId === write.requestId ? requestId : firstRequestId(write, requestId),
    attempt: attempt.number,
    // If a resend was not applied, the attempt before it still may have been.
    outcome: resends && outcome === "not-applied" ? "unknown" : outcome,
    unguarded: attempt.claimId === undefined,
  };
}

export function discloseDuplicate(write: Write, { kind, by, first, attempt, now }: Duplicate): Disclosure {
  // A call that is only similar may have come from another person with the same credential, so nothing about it is
  // shown.
  if (by === "similar") return discloseNothing(write);
  const state = stateOf(first.record, now);
  return {
    contentKey: write.contentKey,
    requestId: firstRequestId(write, first.record.requestId),
    attempt,
    // A request with other content is a different write, so it is not told the first write's outcome.
    outcome: state === "in-flight" || kind === "request_id_reused" ? undefined : state,
    replayed: kind === "replay" || kind === "self_duplicate",
  };
}

/**
 * Turns a replay into a refusal if the stored answer may belong to another anonymous caller. Two people behind one
 * address may send the same request, and the second must not learn the id of what the first created. So the request
 * must have the write's request id, or seem to come from the same client program. Browsers all look alike, so a browser
 * without the request id gets a replay only if the first answer was lost, as after a double click.
 */
export function withheldFromGuest(write: Write, answering: Answering): Answering {
  const { kind, first, lost } = answering;
  if (kind !== "replay" && kind !== "self_duplicate") return answering;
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

/** Whether the same request, sent again, would be matched to this write while the write is in the given state. */
export function retryMeets(write: Write, state: "in-flight" | "unknown"): boolean {
  return !write.minted || (state === "in-flight" ? write.policy.window : write.policy.unknownWindow) > 0;
}

/**
 * Whether the same request, sent again, may turn an unknown outcome into a known one. `receiptMayTell` is true if the
 * table of receipts could not decide this time, but may next time.
 */
export function retrySettles(write: Write, receiptMayTell: boolean): boolean {
  const hasWay = write.policy.onUnknown === "resend" || write.probeHash !== undefined || receiptMayTell;
  return hasWay && retryMeets(write, "unknown");
}
