import type { ParsedAnswer } from "./answer.ts";

export type ClientOutcome = "applied" | "collision" | "rejected" | "unknown";

/** What the client can conclude from one answer. */
export interface Finding {
  /** The outcome of the attempt that got this answer. */
  readonly outcome: ClientOutcome;
  /**
   * True if the gateway has looked the request id up in its store, so that the outcome holds for earlier attempts too.
   */
  readonly conclusive: boolean;
  /** True if the gateway guards this route, and so would recognise a retry as the same write. */
  readonly guarded: boolean;
  /** True if sending the request again may get a better answer. This does not say that sending it again is safe. */
  readonly transient: boolean;
}

/** Refusals that the gateway may make before it sets its usual headers. They still prove that it guards the route. */
const EARLY_REFUSALS = [
  "body_timeout",
  "overloaded",
  "store_unavailable",
  "identity_unavailable",
  "token_expired",
];
/**
 * Refusals that are caused by a different write. They have no Write-Outcome header, but the gateway has searched its
 * store, so they show that no earlier attempt of this write was applied.
 */
const NOT_THIS_WRITE = ["request_id_reused", "third_party_collision"];

export function findingOf(answer: ParsedAnswer): Finding {
  const { headers } = answer.response;
  const { reason = "" } = answer;
  const marked = headers.has("write-outcome") || headers.has("content-key");
  const guarded = (marked || EARLY_REFUSALS.includes(reason)) && !headers.has("write-unguarded");
  const outcome = outcomeOf(answer);
  return {
    outcome,
    conclusive:
      guarded && (headers.get("write-outcome") === "not-applied" || NOT_THIS_WRITE.includes(reason)),
    guarded,
    transient: isTransient(answer, outcome),
  };
}

function outcomeOf({ response: { headers, status, ok }, reason, cut }: ParsedAnswer): ClientOutcome {
  const told = headers.get("write-outcome");
  if (told === "applied") return "applied";
  if (told === "not-applied") return "rejected";
  if (told !== null || reason === "in_progress") return "unknown";
  if (reason === "third_party_collision") return "collision";
  if (reason === "upstream_unreachable" || EARLY_REFUSALS.includes(reason ?? "")) return "rejected";
  // Only the status is left to go by. A 301, 302 or 303 is unknown, since it may mean either a success or a login page.
  if (ok) return "applied";
  const refused =
    [307, 308].includes(status) || (status >= 400 && status < 500 && ![408, 499].includes(status));
  // An answer whose body broke off is unknown, because it may have been the gateway's 409 in_progress.
  return refused && !cut ? "rejected" : "unknown";
}

function isTransient(
  { response: { headers, status }, members, reason, cut }: ParsedAnswer,
  outcome: ClientOutcome,
): boolean {
  if (reason !== undefined) return members.retryable === true;
  if (outcome === "applied") return cut === true;
  if (headers.has("retry-after")) return true;
  // After a broken answer or one of these statuses, a retry is useful: the gateway will wait for the first attempt,
  // probe for it or replay it. Any other 4xx with an unknown outcome means that the API rejected a resend, and would do
  // so again.
  return outcome === "unknown" && (cut === true || status >= 500 || status === 408 || status === 499);
}
