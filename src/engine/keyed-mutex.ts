/**
 * Makes this gateway's requests take turns to update a store record. It is needed only for speed: without it,
 * concurrent updates would conflict in the store and be retried over and over.
 */
export class KeyedMutex {
  private readonly waiters = new Map<string, ((succeeded: boolean) => void)[]>();

  /** Returns how many requests wait for the key, or undefined if it is not locked. */
  waiting(key: string): number | undefined {
    return this.waiters.get(key)?.length;
  }

  /** Takes the lock. The caller must first check with `waiting` that the key is not locked. */
  lock(key: string): void {
    this.waiters.set(key, []);
  }

  /**
   * Releases the lock and wakes all waiters at once. There is no need to pass the lock from one waiter to the next:
   * most waiters are duplicates of the holder's write, and once they see that write they no longer need the lock.
   */
  unlock(key: string, succeeded: boolean): void {
    const waiters = this.waiters.get(key) ?? [];
    this.waiters.delete(key);
    for (const wake of waiters) wake(succeeded);
  }

  /**
   * Waits until a locked key is released, and returns whether its holder succeeded. It does not take the lock. The
   * holder may have changed the record, so the caller must read it again.
   */
  unlocked(key: string): Promise<boolean> {
    return new Promise((resolve) => this.waiters.get(key)?.push(resolve));
  }
}
