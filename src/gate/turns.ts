/**
 * Lets this gateway's requests for one record go one at a time. The store's revisions keep them
 * correct without it, but a crowd would lose the same race over and over.
 */
export class Turns {
  private readonly queues = new Map<string, (() => void)[]>();

  /** `work` learns whether it had to wait, in which case what it read before is stale. */
  async take<T>(key: string, work: (waited: boolean) => Promise<T>): Promise<T> {
    const queue = this.queues.get(key);
    if (queue) await new Promise<void>((resolve) => queue.push(resolve));
    else this.queues.set(key, []);
    try {
      return await work(queue !== undefined);
    } finally {
      const next = this.queues.get(key)?.shift();
      if (next) next();
      else this.queues.delete(key);
    }
  }
}
