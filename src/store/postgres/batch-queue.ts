import type { Ms } from "../../engine/policy.ts";
import { StoreError } from "../../engine/store-error.ts";
import { type Carrier, within } from "../batcher.ts";

/**
 * The most keys that a batch may have. Each key takes a lock, and by default Postgres has room for 64 locks per
 * connection.
 */
export const MAX_BATCH_SIZE = 64;
const MAX_WAITING = 10_000;

interface Waiting<Call, Result> {
  readonly call: Call;
  readonly size: number;
  readonly deadline: Ms;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

/**
 * Runs a few batches at a time. Calls that arrive meanwhile form the next batch, so slow commits make batches larger.
 */
export class BatchQueue<Call, Result> {
  private readonly now: () => Ms;
  private readonly carry: Carrier<Call, Result>;
  private readonly waiting: Waiting<Call, Result>[] = [];
  private freeSlots: number;
  private scheduled = false;

  constructor(now: () => Ms, concurrency: number, carry: Carrier<Call, Result>) {
    this.now = now;
    this.freeSlots = concurrency;
    this.carry = carry;
  }

  /** Queues a call. One whose `size` exceeds the limit of a batch runs in a batch of its own. */
  add(call: Call, size: number, deadline: Ms): Promise<Result> {
    if (this.waiting.length >= MAX_WAITING)
      return Promise.reject(new StoreError("too many calls are waiting for the store"));
    const result = new Promise<Result>((resolve, reject) => {
      this.waiting.push({ call, size, deadline, resolve, reject });
    });
    this.schedule();
    return within(deadline - this.now(), result).catch((error: Error) => {
      throw error instanceof StoreError ? error : new StoreError(error.message, { cause: error });
    });
  }

  private schedule(): void {
    if (this.scheduled) return;
    this.scheduled = true;
    setImmediate(() => {
      this.scheduled = false;
      while (this.freeSlots > 0 && this.waiting.length > 0) void this.run(this.takeBatch());
    });
  }

  /**
   * Takes the next batch from the queue. Calls that are past their deadline are dropped, since their own timers reject
   * them.
   */
  private takeBatch(): Waiting<Call, Result>[] {
    const now = this.now();
    let [taken, total] = [0, 0];
    for (const { size, deadline } of this.waiting) {
      if (deadline > now) {
        if (total > 0 && total + size > MAX_BATCH_SIZE) break;
        total += size;
      }
      taken++;
    }
    return this.waiting.splice(0, taken).filter(({ deadline }) => deadline > now);
  }

  private async run(batch: Waiting<Call, Result>[]): Promise<void> {
    if (batch.length === 0) return;
    this.freeSlots--;
    try {
      const calls = batch.map(({ call }) => call);
      const results = await this.carry(calls, Math.max(...batch.map(({ deadline }) => deadline)));
      for (const [at, { resolve, reject }] of batch.entries()) {
        const result = results[at];
        if (result instanceof StoreError) reject(result);
        else resolve(result);
      }
    } catch (error) {
      for (const { reject } of batch) reject(error);
    }
    this.freeSlots++;
    this.schedule();
  }
}
