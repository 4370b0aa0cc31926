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
 * For each NotApplied error, how many guarded functions had started when it was last thrown. This is used to detect an
 * error that was passed up from a nested call.
 */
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
    // A NotApplied may have bubbled up from a nested guarded call, and then proves nothing about the outer function. So
    // the error is ignored if any guarded function has already thrown it since this one started.
    const isOwn = (spentAt.get(error) ?? 0) < number;
    spentAt.set(error, functions);
    return isOwn;
  };
}
