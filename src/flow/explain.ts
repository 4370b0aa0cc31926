import { MAX_SPOOLED_BODY, type Route } from "../config/route.ts";
import { lacksStoreKey } from "../config/store-keys.ts";
import type { Stopped } from "../engine/admission.ts";
import type { Failure } from "../engine/outcome.ts";
import { TIMEOUT } from "../engine/outcome.ts";
import { apiIdOf, settledAt, type WriteRecord } from "../engine/record.ts";
import { retryMeets, retrySettles } from "../engine/rules/disclose.ts";
import type { Duplicate } from "../engine/rules/plan.ts";
import type { Write } from "../engine/write.ts";
import { overloaded, type Problem, setting } from "./problem.ts";

// The messages that explain each refusal to the caller.

export const REFUSALS = {
  third_party_collision: {
    reason: "third_party_collision",
    detail: `Another caller has just made this same write, so yours was not sent. Read the current state before you act again. If your credentials have changed since your last attempt, that caller may be you.${setting("others: allow")}`,
  },
  store_unavailable: {
    reason: "store_unavailable",
    detail: `The gateway cannot use its store, so nothing was sent. Try again.${setting("onStoreDown: forward")}`,
    retryable: true,
  },
  overloaded: overloaded("Too many requests are waiting at the gateway.", "maxWaiters"),
} satisfies Record<string, Problem>;

/**
 * The phrases with which a refusal tells the caller how to make a new write on purpose. They differ for each way in.
 * For example, `newId` is "send a new Idempotency-Key" over HTTP, and "pass a new requestId" for `once`.
 */
export interface Dialect {
  readonly newId: string;
  /**
   * Extra advice that follows the `newId` phrase when a new request id is not enough to make a new write. Over HTTP,
   * the two together read "send a new Idempotency-Key and Write-Repeat: true".
   */
  readonly insist: string;
  /**
   * Advice on how to find out whether an unknown write was applied. If it is absent, the refusal names the gateway
   * settings that would help.
   */
  readonly settle?: string;
}

/**
 * The advice for a write that is still unknown although its route uses receipts. It must not suggest a new request id.
 * That would change the effect key, so a payment provider could charge twice.
 */
const ASK_OPERATOR =
  "Its receipt cannot settle that, and neither can a retry. An operator can, with: writegate writes resolve REQUEST_ID --applied or --not-applied";

export const NO_ROOM = overloaded("The gateway holds too many writes at once.", "maxBuffered");
const BEHIND = overloaded("The gateway has more writes at once than it can keep up with.");
export const NO_DISK = overloaded("The gateway holds too many large bodies at once.");
export const SHUTTING_DOWN = overloaded("This gateway is shutting down.");

/** Returns the problem that tells a caller why the engine did not let its write through. */
export function explain(write: Write, verdict: Stopped, dialect: Dialect): Problem {
  if ("first" in verdict) return explainDuplicate(write, verdict, dialect);
  if (!("callerChanged" in verdict)) return "behind" in verdict ? BEHIND : REFUSALS[verdict.kind];
  return {
    reason: "third_party_collision",
    detail:
      "This same write was already sent by what looks like another caller, so yours was not sent. If this is a retry " +
      `whose credentials have changed, check with the API: the write may be done. If it is a new write, ${dialect.newId}.` +
      setting("caller, to name what stays the same when credentials change"),
  };
}

function explainDuplicate(
  write: Write,
  { kind, first, now, retryAt, withheld }: Duplicate,
  { newId, insist, settle }: Dialect,
): Problem {
  const { record } = first;
  const id = apiIdOf(record);
  const repeat = write.idMeansNew ? newId : newId + insist;
  switch (kind) {
    case "request_id_reused":
      return {
        reason: kind,
        id,
        detail: `This request id belongs to a write with other content. Send that content to retry it, or a new id to make a new write.${setting("onMismatch: replay, or ignore")}`,
      };
    case "in_progress":
      return {
        reason: kind,
        retryable: true,
        detail: `Your first attempt is still in progress. Send the same request again to learn its outcome.${setting("a longer wait")}`,
      };
    case "outcome_unknown":
      if (retryAt !== undefined) {
        const detail = `You sent this write ${ago(now - record.sentAt)}, and the API does not show yet whether it was applied. Send the same request again to settle it.`;
        return { reason: kind, detail, retryable: true, retryAfterMs: retryAt - now };
      }
      return {
        reason: kind,
        detail: `You sent this write ${ago(now - record.sentAt)}, and it may have been applied. ${
          write.receipt
            ? ASK_OPERATOR
            : `Check with the API. If it was not, ${repeat}.${settle ?? setting("probe, notApplied or onUnknown: resend")}`
        }`,
      };
    default:
      if (withheld === "undone")
        return {
          reason: "self_duplicate",
          id,
          detail: `You made this write ${ago(now - settledAt(record))}, and its answer did not reach you. A later request may have undone it, so check with the API. To make it again, ${repeat}.${setting("undoneBy, to name what undoes it")}`,
        };
      if (withheld === "guest")
        return {
          reason: "self_duplicate",
          id,
          detail: `This same write came from your address ${ago(now - settledAt(record))}, and may have been another person's, so its id is not shown. To make a new write, ${repeat}.${setting("caller, or preset: transparent")}`,
        };
      // The cast is safe, because `writeOf` sets each write's policy to its route.
      if (kind === "replay" && lacksStoreKey(first, write.policy as Route))
        return {
          reason: "self_duplicate",
          id,
          detail: `This write was applied ${ago(now - settledAt(record))}, so do not make it again. Its answer cannot be replayed, because it is sealed with a storeKey that this gateway does not have.${setting("that key in formerStoreKeys")}`,
        };
      return {
        reason: "self_duplicate",
        id,
        detail: `You made this write ${ago(now - settledAt(record))}. To repeat it on purpose, ${repeat}.${setting(duplicateSetting(write, kind, record))}`,
      };
  }
}

function duplicateSetting(
  { policy, minted, requestId }: Write,
  kind: Duplicate["kind"],
  record: WriteRecord,
): string {
  const wantedReplay = policy.onDuplicate === "replay" || (!minted && requestId === record.requestId);
  if (wantedReplay && record.state === "applied" && record.seal) return "one storeKey on all gateways";
  if (wantedReplay && kind !== "replay") return "a larger maxStoredResponse";
  return "preset: transparent, answeredWindow: 0 or window: 0; onDuplicate: replay returns the first answer";
}

export function tooLarge(limit: number, when = ""): Problem {
  const options = limit === MAX_SPOOLED_BODY ? "mode: off" : "a larger maxBody, or onOversize: forward";
  return {
    reason: "body_too_large",
    detail: `The body is over the limit of ${limit} bytes${when}. Send less.${setting(options)}`,
  };
}

function unreachable(cause: string): Problem {
  return {
    reason: "upstream_unreachable",
    retryable: true,
    detail: `The API could not be reached (${cause}), so nothing was sent. Try again.`,
  };
}

export function unavailable(retryAfterMs: number): Problem {
  return {
    reason: "upstream_unavailable",
    retryable: true,
    retryAfterMs,
    detail: `The API is failing, so this request was not sent. Try again.${setting("breaker: false")}`,
  };
}

/** Returns the problem for a sent request whose answer never came. `write` is undefined if it was not guarded. */
export function upstreamLost(cause: string, write: Write | undefined, receiptMayTell = false): Problem {
  const retryable = write !== undefined && retrySettles(write, receiptMayTell);
  const advice = retryable
    ? "Send the same request again to settle it."
    : write?.receipt
      ? ASK_OPERATOR
      : "Check with the API before you send it again.";
  return {
    reason: "upstream_lost",
    retryable,
    detail: `The request was sent, but its answer was lost (${cause}). It may have been applied. ${advice}`,
  };
}

export function voided(cause: string): Problem {
  return {
    reason: cause === TIMEOUT ? "upstream_timeout" : "upstream_lost",
    retryable: true,
    detail: `The API gave no answer (${cause}). The write was not applied, and this attempt can no longer be. Try again.`,
  };
}

export function timedOut(write: Write | undefined): Problem {
  const retryable = write !== undefined && retryMeets(write, "in-flight");
  const advice = !write
    ? "Check with the API before you send it again."
    : `Send the same request again${retryable ? "" : ", with this request_id as its Idempotency-Key,"} to learn its outcome.`;
  return {
    reason: "upstream_timeout",
    retryable,
    detail: `The API has not answered yet, and may still apply the request. ${advice}`,
  };
}

/** Returns the problem for an attempt that got no answer. `write` is undefined if it was sent without a claim. */
export function explainFailure(
  { sent, cause }: Failure,
  write: Write | undefined,
  receiptMayTell = false,
): Problem {
  return sent ? upstreamLost(cause, write, receiptMayTell) : unreachable(cause);
}

export function unguardedProblem(onlyReads: boolean, { sent, cause }: Failure): Problem {
  if (!sent) return unreachable(cause);
  const problem = cause === TIMEOUT ? timedOut(undefined) : upstreamLost(cause, undefined);
  if (!onlyReads) return problem;
  return { reason: problem.reason, detail: `The API gave no answer (${cause}). Try again.`, retryable: true };
}

export function ago(ms: number): string {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 120) return `${seconds} s ago`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min ago` : `${Math.round(seconds / 3600)} h ago`;
}
