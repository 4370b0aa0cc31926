import { AsyncLocalStorage } from "node:async_hooks";

// This file makes the calls of `once` in one transaction run one at a time. Each call sets a savepoint, and rolling
// back to it would also undo the work of any call that ran beside it.

/**
 * Each transaction has a queue of calls in memory. The application commits or rolls back without telling this code, so
 * a queue cannot be dropped when its transaction ends. Instead, the oldest empty queues are dropped when the number of
 * queues reaches this limit.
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
  /** If calls of `once` are nested, this is the innermost enclosing call that uses the same transaction. */
  readonly outer: TransactionTurn | undefined;
  /** True if no other call has used this transaction before. */
  readonly isFirst: boolean;
  /**
   * Stores this call's claim, if it is not stored yet. A nested call of `once` runs this hook before reading the
   * database, so that the read finds the claim.
   */
  beforeInnerCall: (() => Promise<void>) | undefined;
  readonly transaction: string;
  /**
   * The nearest call of `once` in which this call is nested. Unlike `outer`, it may belong to a different transaction.
   */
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
    // Calls of `once` in one transaction wait in a queue. A nested call would deadlock there, because it would wait
    // behind the outer call that is waiting for it. So each call has a separate queue for its nested calls.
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

  /** Resolves when all the calls of `once` that are now in this queue have ended. */
  async othersEnded(): Promise<void> {
    await this.queue.drained;
  }

  /** Runs the function that was passed to `once`, and waits for any nested calls of `once` that it did not await. */
  async runFunction<Value>(work: () => Promise<Value>): Promise<Value> {
    this.isInFunction = true;
    try {
      return await currentTurn.run(this, work);
    } finally {
      this.isInFunction = false;
      // Nested calls run inside this call's savepoint, so they must end before it is released or rolled back.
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
