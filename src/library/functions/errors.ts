import type { Problem, Reason } from "../../flow/problem.ts";
import { retryAfterOf } from "../../flow/problem.ts";

/**
 * Throw this from a guarded function that has done nothing, so that a retry runs the function again. Outside a
 * transaction, any other error leaves the outcome unknown.
 */
export class NotApplied extends Error {
  override readonly name = "NotApplied";
}

/** Thrown by `once` when the guard refuses a call, and so has not run the function. */
export class WriteRefused extends Error {
  override readonly name = "WriteRefused";
  readonly reason: Reason;
  /** True if the same call may get a different answer when it is repeated after `retryAfterMs`. */
  readonly retryable: boolean;
  readonly retryAfterMs: number | undefined;
  /** The request id of the caller's earlier write that this call matched, if any. */
  readonly requestId: string | undefined;
  /** The `id` member of the value that the earlier write returned, if it had one. */
  readonly id: unknown;

  constructor(problem: Problem, requestId?: string) {
    super(problem.detail);
    const seconds = retryAfterOf(problem);
    this.reason = problem.reason;
    this.retryable = seconds !== undefined;
    this.retryAfterMs = seconds && seconds * 1000;
    this.requestId = requestId;
    this.id = problem.id && JSON.parse(problem.id);
  }
}

/** For each NotApplied error, the value of the counter `functions` when a guarded function last threw that error. */
const spentAt = new WeakMap<NotApplied, number>();
/** How many guarded functions have started so far. */
let functions = 0;

/**
 * Call this when a guarded function starts. It returns a predicate that is true if an error proves that the function
 * did nothing. The only proof is a NotApplied that the function threw itself.
 */
export function watchErrors(): (error: unknown) => boolean {
  const number = ++functions;
  return (error) => {
    if (!(error instanceof NotApplied)) return false;
    // Another guarded function may have thrown this same error while this function was running. The error is then
    // assumed to come from a nested call, and does not prove that this outer function did nothing.
    const isOwn = (spentAt.get(error) ?? 0) < number;
    spentAt.set(error, functions);
    return isOwn;
  };
}
