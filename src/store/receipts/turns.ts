import { AsyncLocalStorage } from "node:async_hooks";

// This file makes the calls of `once` in one transaction run one at a time. Each call sets a savepoint, and rolling
// back to it would also undo the work of any call that ran beside it. Only a nested call, where the function passed to
// `once` calls `once` again, may start before the outer call has ended.

/**
 * Limits how many transactions have a queue of calls in memory. The caller commits or rolls back without telling this
 * code, so a queue cannot be dropped when its transaction ends. Instead, the oldest empty queues go at this limit.
 */
const KEPT_QUEUES = 1000;

/**
 * A queue of calls of `once` that run one after another. Each transaction has a queue for its top-level calls, and each
 * call has one for the calls that are nested in its function.
 */
class Queue {
  /** Resolves when all calls so far have ended. */
  drained: Promise<unknown> = Promise.resolve();
  length = 0;
  isUnused = true;
}

const queues = new Map<string, Queue>();
const currentTurn = new AsyncLocalStorage<TransactionTurn>();

/** One call of `once` in a transaction. It waits in a queue until the earlier calls in that transaction have ended. */
export class TransactionTurn {
  /** If this call is nested in the function of another call in the same transaction, this is that other call. */
  readonly outer: TransactionTurn | undefined;
  /** True if no other call has used this transaction before. */
  readonly isFirst: boolean;
  /** Runs before a call that is nested in this one reads its rows. It stores this call's claim for that call to see. */
  beforeInnerCall: (() => Promise<void>) | undefined;
  readonly transaction: string;
  /** Like `outer`, the nearest call in which this one is nested, except that it may be in another transaction. */
  private readonly enclosing: TransactionTurn | undefined;
  private readonly queue: Queue;
  private readonly inner = new Queue();
  private isInFunction = false;

  constructor(transaction: string) {
    const running: TransactionTurn[] = [];
    for (let turn = currentTurn.getStore(); turn; turn = turn.enclosing)
      if (turn.isInFunction) running.push(turn);
    const outer = running.find((turn) => turn.transaction === transaction);
    this.enclosing = running[0];
    this.transaction = transaction;
    this.outer = outer;
    this.queue = outer?.inner ?? queueOf(transaction);
    this.isFirst = outer === undefined && this.queue.isUnused;
  }

  /** Runs the call once those before it have ended. */
  take<Value>(call: () => Promise<Value>): Promise<Value> {
    const { queue } = this;
    const end = (): void => {
      queue.length--;
    };
    const mustWait = queue.length++ > 0;
    queue.isUnused = false;
    const result = mustWait ? queue.drained.then(call) : call();
    queue.drained = result.then(end, end);
    return result;
  }

  /** Resolves when all the calls that are in this call's queue at this moment have ended. */
  async othersEnded(): Promise<void> {
    await this.queue.drained;
  }

  /**
   * Runs the function that was passed to `once`. It then waits for any nested calls that the function has not awaited,
   * because they run inside this call's savepoint, and must end before that is released or rolled back.
   */
  async runFunction<Value>(work: () => Promise<Value>): Promise<Value> {
    this.isInFunction = true;
    try {
      return await currentTurn.run(this, work);
    } finally {
      this.isInFunction = false;
      if (this.inner.length > 0) await this.inner.drained;
    }
  }
}

function queueOf(transaction: string): Queue {
  for (const [name, { length }] of queues) {
    if (queues.size < KEPT_QUEUES) break;
    if (length === 0 && name !== transaction) queues.delete(name);
  }
  const queue = queues.get(transaction) ?? new Queue();
  queues.set(transaction, queue);
  return queue;
}
