import type { Ms } from "./policy.ts";
import type { StoredWrite } from "./rules/snapshot.ts";
import type { Runtime } from "./runtime.ts";
import { STORE_TIMEOUT, type Store } from "./store.ts";

/** How often the store is polled for outcomes that other gateways have stored. One read serves all waiters. */
const POLL_INTERVAL: Ms = 12;

interface WriteWaiter {
  readonly revision: string;
  readonly wake: (displaced?: boolean) => void;
}

/** The requests that are waiting for a write in flight. */
export class Waiters {
  private readonly store: Store;
  private readonly runtime: Runtime;
  private readonly byKey = new Map<string, Set<WriteWaiter>>();
  private readonly byCaller = new Map<string, Set<WriteWaiter>>();
  private readonly maxWaiters: number;
  private polling = false;
  private size = 0;

  constructor(store: Store, runtime: Runtime, maxWaiters: number) {
    this.maxWaiters = maxWaiters;
    this.store = store;
    this.runtime = runtime;
  }

  /**
   * Waits for a write to change. Resolves to true if the request should be judged again: the write has changed, the
   * store has failed, or `timeout` has passed. Resolves to false if the request is turned away because too many
   * requests are waiting.
   */
  change({ key, entry }: StoredWrite, caller: string, timeout: Ms): Promise<boolean> {
    if (this.size >= this.maxWaiters && !this.makePlaceFor(caller)) return Promise.resolve(false);
    return new Promise((resolve) => {
      const wake = (displaced = false): void => {
        if (!leave(this.byKey, key, waiter)) return;
        leave(this.byCaller, caller, waiter);
        this.size--;
        cancel();
        resolve(!displaced);
      };
      const waiter = { revision: entry.revision, wake };
      const cancel = this.runtime.after(timeout, wake);
      join(this.byKey, key, waiter);
      join(this.byCaller, caller, waiter);
      this.size++;
      this.pollSoon();
    });
  }

  wake(key: string): void {
    if (this.size > 0) for (const waiter of this.byKey.get(key) ?? []) waiter.wake();
  }

  /**
   * Tries to make room for `caller` by turning away a request of the caller that has the most requests waiting. This
   * keeps one caller from locking the others out. Returns true if it made room.
   */
  private makePlaceFor(caller: string): boolean {
    const most = [...this.byCaller.values()].reduce((a, b) => (b.size > a.size ? b : a), new Set());
    // The busiest caller must have at least two more requests waiting than `caller`. With a lead of only one, the two
    // callers would just swap positions.
    if (most.size <= (this.byCaller.get(caller)?.size ?? 0) + 1) return false;
    const [oldest] = most;
    oldest.wake(true);
    return true;
  }

  private pollSoon(): void {
    if (this.polling || this.size === 0) return;
    this.polling = true;
    this.runtime.after(POLL_INTERVAL, async () => {
      await this.poll();
      this.polling = false;
      this.pollSoon();
    });
  }

  private async poll(): Promise<void> {
    const { store } = this;
    const keys = [...this.byKey.keys()];
    if (keys.length === 0) return;
    // If the read fails, all waiters are woken, and each finds the failure with its own read.
    const entries = await store.read(keys, store.now() + STORE_TIMEOUT).catch(() => []);
    for (const [index, key] of keys.entries()) {
      for (const waiter of this.byKey.get(key) ?? []) {
        if (waiter.revision !== entries[index]?.revision) waiter.wake();
      }
    }
  }
}

function join(groups: Map<string, Set<WriteWaiter>>, name: string, waiter: WriteWaiter): void {
  groups.set(name, (groups.get(name) ?? new Set<WriteWaiter>()).add(waiter));
}

/** Removes a waiter from its group. Returns false if it had been removed already. */
function leave(groups: Map<string, Set<WriteWaiter>>, name: string, waiter: WriteWaiter): boolean {
  const group = groups.get(name);
  if (!group?.delete(waiter)) return false;
  if (group.size === 0) groups.delete(name);
  return true;
}
