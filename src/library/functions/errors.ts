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

/**
 * Used to tell whether a guarded function threw a NotApplied itself, or only passed it on from a nested call.
 *
 * Guarded functions are numbered as they start. Each time one throws a NotApplied, this map stores the error with the
 * number of the most recently started function. Suppose that a function later throws the same error. If its number is
 * at most the stored one, it was already running at the earlier throw, so it is taken to be passing the error on.
 */
const spentAt = new WeakMap<NotApplied, number>();
let functions = 0;

/**
 * Call this when a guarded function starts. It returns a predicate that is true if an error proves that the function
 * did nothing. The only proof is a NotApplied that the function threw itself. A NotApplied from a nested guarded call
 * is no proof, because the outer function may have done other work before the nested call.
 */
export function watchErrors(): (error: unknown) => boolean {
  const number = ++functions;
  return (error) => {
    if (!(error instanceof NotApplied)) return false;
    const isOwn = (spentAt.get(error) ?? 0) < number;
    spentAt.set(error, functions);
    return isOwn;
  };
}
