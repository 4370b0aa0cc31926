import type { ParsedAnswer } from "./answer.ts";

export type ClientOutcome = "applied" | "collision" | "rejected" | "unknown";

/** What the client can conclude from one answer. */
export interface Finding {
  /** The outcome of the attempt that got this answer. */
  readonly outcome: ClientOutcome;
  /** True if the answer proves that neither this attempt nor any earlier attempt of the write was applied. */
  readonly conclusive: boolean;
  /** True if the gateway guards this route, and so would recognise a retry as the same write. */
  readonly guarded: boolean;
  /** True if sending the request again may get a better answer. This does not say that sending it again is safe. */
  readonly transient: boolean;
}

/**
 * The client normally recognises a guarded route by the header Write-Outcome or Content-Key. These refusals may have
 * neither header, but they still prove that the route is guarded.
 */
const EARLY_REFUSALS = [
  "body_timeout",
  "overloaded",
  "store_unavailable",
  "identity_unavailable",
  "token_expired",
];
/**
 * Refusals that say the request clashes with a different write. The gateway looked for the client's write and found the
 * other one instead. So the client concludes that no earlier attempt was applied.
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
  if (outcome !== "unknown") return false;
  // A retry can clear up an unknown outcome, because the gateway then waits for the first attempt, probes the API for
  // it, or replays its answer.
  if (cut === true || status >= 500) return true;
  // If an unknown write is resent and the API rejects it, say with a 400, the outcome stays unknown. Another retry
  // would be rejected too, so only 408 (timeout) and 499 (connection closed) are retried.
  return status === 408 || status === 499;
}
