/**
 * Lets this gateway's requests for one record go one at a time. The store's revisions keep them
 * correct without it, but a crowd would lose the same race over and over.
 */
export class KeyedMutex {
  private readonly waiters = new Map<string, ((succeeded: boolean) => void)[]>();

  /** How many wait for the key. Undefined if it is not locked. */
  waiting(key: string): number | undefined {
    return this.waiters.get(key)?.length;
  }

  /** The key must not be locked. */
  lock(key: string): void {
    this.waiters.set(key, []);
  }

  /** All waiters are woken, because after the holder's change most of them no longer need the lock. */
  unlock(key: string, succeeded: boolean): void {
    const waiters = this.waiters.get(key) ?? [];
    this.waiters.delete(key);
    for (const wake of waiters) wake(succeeded);
  }

  /** Waits for a key that is locked, and says whether the holder's work succeeded. What was read before is stale by then. */
  unlocked(key: string): Promise<boolean> {
    return new Promise((resolve) => this.waiters.get(key)?.push(resolve));
  }
}
