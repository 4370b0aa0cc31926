import type { ParsedAnswer } from "./answer.ts";

export type ClientOutcome = "applied" | "collision" | "rejected" | "unknown";

/** What the client can conclude from one answer. */
export interface Finding {
  /** The outcome of the attempt that got this answer. */
  readonly outcome: ClientOutcome;
  /**
   * True if the answer also rules out that an earlier attempt of this write was applied. The gateway can tell, because
   * it has looked up the write's request id in its store.
   */
  readonly conclusive: boolean;
  /** True if the gateway guards this route, and so would recognise a retry as the same write. */
  readonly guarded: boolean;
  /** True if sending the request again may get a better answer. This does not say that sending it again is safe. */
  readonly transient: boolean;
}

/**
 * Refusals that the gateway may send without the headers Write-Outcome and Content-Key. Those headers are normally how
 * the client knows that the gateway guards a route. A refusal in this list also proves that the route is guarded.
 */
const EARLY_REFUSALS = [
  "body_timeout",
  "overloaded",
  "store_unavailable",
  "identity_unavailable",
  "token_expired",
];
/**
 * These refusals say that the request clashes with a different write in the gateway's store. If an earlier attempt of
 * the client's own write had been applied, the gateway would have matched the request to that attempt instead. So these
 * refusals prove that no earlier attempt was applied.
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
  // The gateway has not stated an outcome, so the HTTP status decides. A 301, 302 or 303 counts as unknown, because it
  // may lead either to the result of a successful write or to a login page.
  if (ok) return "applied";
  const refused =
    [307, 308].includes(status) || (status >= 400 && status < 500 && ![408, 499].includes(status));
  // If the body was cut off, even a 4xx counts as unknown. The missing body may have been the gateway's 409
  // `in_progress`, which means that an earlier attempt is still running.
  return refused && !cut ? "rejected" : "unknown";
}

function isTransient(
  { response: { headers, status }, members, reason, cut }: ParsedAnswer,
  outcome: ClientOutcome,
): boolean {
  if (reason !== undefined) return members.retryable === true;
  if (outcome === "applied") return cut === true;
  if (headers.has("retry-after")) return true;
  // The outcome is unknown in two kinds of case:
  // - After a cut-off body, a 5xx, a 408 or a 499. A retry can help, because the gateway will wait for the first
  //   attempt, probe the API for it, or replay its answer.
  // - After a 4xx other than those two. The gateway has already resent the write and the API rejected it, so another
  //   retry would end the same way.
  return outcome === "unknown" && (cut === true || status >= 500 || status === 408 || status === 499);
}
