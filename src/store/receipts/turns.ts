import { AsyncLocalStorage } from "node:async_hooks";

// The savepoints of one transaction form a stack, so the calls in it must run one at a time. Only a call that is made
// inside another call's function may run before that one has ended.

/**
 * Limits how many transactions have a queue in memory. This code cannot see when a transaction ends, so at the limit
 * the oldest idle queues are dropped.
 */
const KEPT_QUEUES = 1000;

/**
 * Calls that run one after another: either the outermost calls of one transaction, or the nested calls of one function.
 */
class Queue {
  /** Resolves when all calls so far have ended. */
  drained: Promise<unknown> = Promise.resolve();
  length = 0;
  lastEndedAt: number | undefined;
}

const queues = new Map<string, Queue>();
const currentTurn = new AsyncLocalStorage<TransactionTurn>();

/** One call of `once` in a transaction. It waits in a queue until the earlier calls in that transaction have ended. */
export class TransactionTurn {
  /** The call on the same transaction inside whose function this call was made, if any. */
  readonly outer: TransactionTurn | undefined;
  /** True if no other call has used this transaction before. */
  readonly isFirst: boolean;
  /**
   * True if another call may have used the transaction since this one arrived. This call must then read its rows again.
   */
  readonly wasOvertaken: boolean;
  /** A hook that runs before a nested call reads the transaction. */
  beforeInnerCall: (() => Promise<void>) | undefined;
  readonly transaction: string;
  /** The innermost call inside whose function this call was made, whichever transaction it is on. */
  private readonly enclosing: TransactionTurn | undefined;
  private readonly queue: Queue;
  private readonly inner = new Queue();
  private isInFunction = false;

  /** `arrivedAt` is a time from `performance.now()`. */
  constructor(transaction: string, arrivedAt: number) {
    const running: TransactionTurn[] = [];
    for (let turn = currentTurn.getStore(); turn; turn = turn.enclosing)
      if (turn.isInFunction) running.push(turn);
    const outer = running.find((turn) => turn.transaction === transaction);
    this.enclosing = running[0];
    this.transaction = transaction;
    this.outer = outer;
    this.queue = outer?.inner ?? queueOf(transaction);
    const { length, lastEndedAt } = this.queue;
    this.wasOvertaken = outer !== undefined || length > 0 || (lastEndedAt ?? 0) >= arrivedAt;
    this.isFirst = !this.wasOvertaken && lastEndedAt === undefined;
  }

  /** Runs the call once those before it have ended. */
  take<Value>(call: () => Promise<Value>): Promise<Value> {
    const { queue } = this;
    const end = (): void => {
      queue.length--;
      queue.lastEndedAt = performance.now();
    };
    queue.length++;
    const result = queue.drained.then(call);
    queue.drained = result.then(end, end);
    return result;
  }

  /** Resolves when the calls that are waiting for their turn now have ended. */
  async othersEnded(): Promise<void> {
    await this.queue.drained;
  }

  /** Runs the call's function, and waits for the calls that it has made, since they use its savepoint. */
  async runFunction<Value>(work: () => Promise<Value>): Promise<Value> {
    this.isInFunction = true;
    try {
      return await currentTurn.run(this, work);
    } finally {
      this.isInFunction = false;
      await this.inner.drained;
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
