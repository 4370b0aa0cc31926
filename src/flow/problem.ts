import type { Layer } from "../engine/outcome.ts";

export type Reason =
  | "invalid_request"
  | "invalid_json"
  | "body_too_deep"
  | "invalid_encoding"
  | "invalid_request_id"
  | "request_id_required"
  | "token_expired"
  | "write_not_found"
  | "body_timeout"
  | "self_duplicate"
  | "third_party_collision"
  | "in_progress"
  | "outcome_unknown"
  | "body_too_large"
  | "request_id_reused"
  | "upstream_unreachable"
  | "upstream_lost"
  | "store_unavailable"
  | "identity_unavailable"
  | "upstream_unavailable"
  | "overloaded"
  | "upstream_timeout";

/** Where the cause of a problem lies, if not in the gateway. */
const LAYERS: Partial<Record<Reason, Layer>> = {
  upstream_unreachable: "network",
  upstream_lost: "network",
  identity_unavailable: "network",
  store_unavailable: "store",
  upstream_unavailable: "upstream",
  upstream_timeout: "upstream",
};

/** An error that the gateway itself returns to a caller, instead of an answer from the API. */
export interface Problem {
  readonly reason: Reason;
  /** Tells the caller what happened, and what to do next. */
  readonly detail: string;
  /** True if the same request, with the same id, may get another answer later. */
  readonly retryable?: boolean;
  readonly retryAfterMs?: number;
  /** Overrides the reason's usual HTTP status, where a more exact one exists. */
  readonly status?: number;
  readonly offset?: number;
  /** The id that the API gave to the earlier write that this request matched, as JSON text. */
  readonly id?: string;
}

/** Thrown while a request is being read, to refuse it before anything is claimed or sent. */
export class ProblemError extends Error {
  readonly problem: Problem;

  constructor(problem: Problem) {
    super(problem.detail);
    this.problem = problem;
  }
}

export function layerOf(reason: Reason): Layer {
  return LAYERS[reason] ?? "gateway";
}

/** Returns the value for Retry-After in whole seconds, at least 1. Returns undefined if a retry would not help. */
export function retryAfterOf({ retryable, retryAfterMs = 0 }: Problem): number | undefined {
  return retryable ? Math.max(1, Math.ceil(retryAfterMs / 1000)) : undefined;
}

export function overloaded(cause: string, limit?: string): Problem {
  const detail = `${cause} Nothing was sent. Try again.${limit ? setting(`a larger ${limit}`) : ""}`;
  return { reason: "overloaded", detail, retryable: true };
}

/** Returns the last sentence of a `detail`, which names the settings that would let such a request through. */
export function setting(options: string): string {
  return ` (Gateway setting to allow this: ${options}.)`;
}
