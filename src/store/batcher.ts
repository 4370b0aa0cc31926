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
}

/**
 * Sends all calls from one turn of the event loop to the store together, because a message to the store costs much more
 * than an extra call within that message.
 */
export class Batcher<Call, Result> {
  private readonly carry: Carrier<Call, Result>;
  private readonly schedule: (send: () => void) => void;
  private readonly open = new Map<Ms, Batch<Call, Result>>();

  /** `schedule` is called when a batch gets its first call, and decides when that batch is sent. */
  constructor(carry: Carrier<Call, Result>, schedule = afterTurn) {
    this.carry = carry;
    this.schedule = schedule;
  }

  add(call: Call, exactDeadline: Ms): Promise<Result> {
    const deadline = Math.floor(exactDeadline / DEADLINE_STEP) * DEADLINE_STEP;
    const { calls, callers } = this.open.get(deadline) ?? this.begin(deadline);
    if (calls.push(call) === MAX_BATCH) this.open.delete(deadline);
    return new Promise((resolve, reject) => callers.push({ resolve, reject }));
  }

  private begin(deadline: Ms): Batch<Call, Result> {
    const batch: Batch<Call, Result> = { calls: [], callers: [] };
    this.open.set(deadline, batch);
    this.schedule(async () => {
      if (this.open.get(deadline) === batch) this.open.delete(deadline);
      try {
        const results = await this.carry(batch.calls, deadline);
        for (const [at, caller] of batch.callers.entries()) {
          const result = results[at];
          if (result instanceof StoreError) caller.reject(result);
          else caller.resolve(result);
        }
      } catch (error) {
        for (const caller of batch.callers) caller.reject(error);
      }
    });
    return batch;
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
