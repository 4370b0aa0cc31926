import type { Problem, Reason } from "../../flow/problem.ts";
import { retryAfterOf } from "../../flow/problem.ts";

/** Throw this from a guarded function that has done nothing, so that its next call runs. */
export class NotApplied extends Error {
  override readonly name = "NotApplied";
}

/** The guard did not call the function. */
export class WriteRefused extends Error {
  override readonly name = "WriteRefused";
  readonly reason: Reason;
  /** The same call may get another answer, after `retryAfterMs`. */
  readonly retryable: boolean;
  readonly retryAfterMs: number | undefined;
  /** The request id of the caller's first write. */
  readonly requestId: string | undefined;
  /** The `id` in the value of that write. */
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

/** For each NotApplied that has left a guarded function, how many functions had begun by then. */
const spentAt = new WeakMap<NotApplied, number>();
let functions = 0;

/**
 * Call it as a function begins. The result says whether an error of that function frees its call. A NotApplied that an
 * inner call has passed on does not, because the outer function may have done other work.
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
