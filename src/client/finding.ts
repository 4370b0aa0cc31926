import type { ParsedAnswer } from "./answer.ts";

export type ClientOutcome = "applied" | "collision" | "rejected" | "unknown";

/** What the client can conclude from one answer. */
export interface Finding {
  /** The outcome of the attempt that got this answer. */
  readonly outcome: ClientOutcome;
  /**
   * True if the answer proves that no attempt of this write was applied, neither this attempt nor an earlier one. The
   * gateway knows about earlier attempts because it looks up the write's request id in its store.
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
  // An unknown outcome is worth a retry after a cut-off body, a 5xx, a 408 or a 499. On the retry, the gateway will
  // wait for the first attempt, probe the API for it, or replay its answer.
  // Any other 4xx can also come with an unknown outcome: the gateway has resent an unknown write, and the API has
  // rejected the second attempt. That is not worth a retry, because the API would reject it again.
  return outcome === "unknown" && (cut === true || status >= 500 || status === 408 || status === 499);
}
