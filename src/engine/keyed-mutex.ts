/**
 * Makes this gateway's requests update a record one at a time. The store's revisions keep them correct without it, but
 * many concurrent requests would conflict and retry over and over.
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

  /** Releases the lock and wakes all waiters, because after the holder's change most of them no longer need it. */
  unlock(key: string, succeeded: boolean): void {
    const waiters = this.waiters.get(key) ?? [];
    this.waiters.delete(key);
    for (const wake of waiters) wake(succeeded);
  }

  /** Waits until a locked key is released, and says whether the holder succeeded. Earlier reads are stale by then. */
  unlocked(key: string): Promise<boolean> {
    return new Promise((resolve) => this.waiters.get(key)?.push(resolve));
  }
}
