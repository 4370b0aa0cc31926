import type { Ms } from "../engine/policy.ts";
import { StoreError } from "../engine/store-error.ts";
import { afterTurn } from "../util/turn.ts";

/** Deadlines are rounded down to a multiple of this, so that calls with nearly equal deadlines can share a batch. */
const DEADLINE_STEP: Ms = 50;
/** Limits the calls in a batch, so that one batch never blocks the store for long. */
const MAX_BATCH = 256;

/** Runs a batch of calls, and returns a result or a StoreError for each, in the same order. */
export type Carrier<Call, Result> = (
  calls: Call[],
  deadline: Ms,
) => Promise<readonly (Result | StoreError)[]>;

interface Batch<Call, Result> {
  readonly calls: Call[];
  readonly callers: { resolve(result: Result): void; reject(error: unknown): void }[];
  readonly deadline: Ms;
}

/**
 * Sends calls to the store in batches, because a message to the store costs much more than an extra call within that
 * message. A batch is sent at the end of the event loop's turn, or as soon as it has `maxCalls` calls.
 */
export class Batcher<Call, Result> {
  private readonly carry: Carrier<Call, Result>;
  private readonly maxCalls: number;
  private readonly open = new Map<Ms, Batch<Call, Result>>();

  constructor(carry: Carrier<Call, Result>, maxCalls = MAX_BATCH) {
    this.carry = carry;
    this.maxCalls = maxCalls;
  }

  add(call: Call, exactDeadline: Ms): Promise<Result> {
    const deadline = Math.floor(exactDeadline / DEADLINE_STEP) * DEADLINE_STEP;
    const batch = this.open.get(deadline) ?? this.begin(deadline);
    const result = new Promise<Result>((resolve, reject) => batch.callers.push({ resolve, reject }));
    if (batch.calls.push(call) === this.maxCalls) void this.send(batch);
    return result;
  }

  private begin(deadline: Ms): Batch<Call, Result> {
    const batch: Batch<Call, Result> = { calls: [], callers: [], deadline };
    this.open.set(deadline, batch);
    afterTurn(() => {
      if (this.open.get(deadline) === batch) void this.send(batch);
    });
    return batch;
  }

  private async send({ calls, callers, deadline }: Batch<Call, Result>): Promise<void> {
    this.open.delete(deadline);
    try {
      const results = await this.carry(calls, deadline);
      for (const [at, caller] of callers.entries()) {
        const result = results[at];
        if (result instanceof StoreError) caller.reject(result);
        else caller.resolve(result);
      }
    } catch (error) {
      for (const caller of callers) caller.reject(error);
    }
  }
}

/**
 * Turns `carry`, which takes one list of items, into a `Carrier` for a batch of lists. The carrier joins the lists,
 * calls `carry` once, and splits the results into one list per call.
 */
export function flattened<Item, Result>(
  carry: (items: Item[], deadline: Ms) => Promise<Result[]>,
): Carrier<readonly Item[], Result[]> {
  return async (lists, deadline) => {
    const results = await carry(([] as Item[]).concat(...lists), deadline);
    let end = 0;
    return lists.map(({ length }) => {
      end += length;
      return results.slice(end - length, end);
    });
  };
}

/** Rejects if `work` has not settled within `timeout`. The work itself is not cancelled. */
export function within<T>(timeout: Ms, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(
      () => reject(new Error("the store did not answer in time")),
      Math.max(timeout, 0),
    );
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
