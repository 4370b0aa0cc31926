import { ANY, type Change, type Entry } from "./entry.ts";
import type { Ms, Policy } from "./policy.ts";
import { answerEntry, answerKeyOf, type Mark, notesRefusal, refusalKeyOf } from "./rules/answered.ts";
import { logStoreError, type Runtime, sleep } from "./runtime.ts";
import { STORE_TIMEOUT, type Store } from "./store.ts";
import type { Write } from "./write.ts";

/**
 * Limits the marks that wait to be saved. Further marks are dropped. At worst, a deliberate repeat is then taken for a
 * retry and stopped.
 */
const MAX_UNSAVED = 10_000;
/** During a store outage every write is refused, and the records of those refusals must leave room for other marks. */
const MAX_UNSAVED_REFUSALS = MAX_UNSAVED / 2;
const SAVE_RETRY: Ms = 500;

interface Unsaved extends Pick<Change, "expected"> {
  readonly entry: Promise<Entry | undefined>;
}

/**
 * Saves marks in the background. A mark is a small record of what happened after a request, such as "this answer was
 * delivered". `read` reads from the store, and also returns the marks that are not saved yet.
 */
export class Marks {
  private readonly store: Store;
  private readonly runtime: Runtime;
  private readonly unsaved = new Map<string, Unsaved>();
  private closed = false;

  constructor(store: Store, runtime: Runtime) {
    this.store = store;
    this.runtime = runtime;
  }

  now(): Ms {
    return this.store.now();
  }

  read(keys: readonly string[], deadline: Ms): Promise<(Entry | undefined)[]> {
    const stored = this.store.read(keys, deadline);
    if (this.unsaved.size === 0) return stored;
    // The unsaved marks are collected before the read returns. A mark that is saved while the read is under way could
    // otherwise be missing from both the read's result and the map.
    const own = keys.map((key) => this.unsaved.get(key));
    const latest = (entry: Entry | undefined, at: number): Entry | Unsaved["entry"] | undefined =>
      own[at]?.expected === ANY ? own[at].entry : (entry ?? own[at]?.entry);
    return stored.then((entries) => Promise.all(entries.map(latest)));
  }

  /** Records a mark for an attempt. Only the first mark of each kind counts, so a later one changes nothing. */
  add(claimId: string, policy: Policy, at: Ms, cancelled?: Promise<boolean>, mark: Mark = "answered"): void {
    if (this.unsaved.size >= MAX_UNSAVED) return;
    const next = answerEntry(at, policy, this.runtime.token());
    const entry = Promise.resolve(cancelled).then((isCancelled) => (isCancelled ? undefined : next));
    this.keep(answerKeyOf(claimId, mark), { expected: undefined, entry });
  }

  /** Records that a request was refused or rejected, so that its retry is not mistaken for an earlier write's. */
  addRefusal(write: Write): void {
    if (!notesRefusal(write) || this.unsaved.size >= MAX_UNSAVED_REFUSALS) return;
    const entry = Promise.resolve(answerEntry(write.arrivedAt, write.policy, this.runtime.token()));
    this.keep(refusalKeyOf(write), { expected: ANY, entry });
  }

  /** Stops retrying, and waits briefly for the marks that are still being saved. */
  async close(): Promise<void> {
    this.closed = true;
    for (let waited = 0; this.unsaved.size > 0 && waited < STORE_TIMEOUT; waited += 10)
      await sleep(this.runtime, 10);
  }

  private keep(key: string, unsaved: Unsaved): void {
    const { expected, entry } = unsaved;
    if (this.closed || (expected !== ANY && this.unsaved.has(key))) return;
    this.unsaved.set(key, unsaved);
    const isLatest = (): boolean => this.unsaved.get(key) === unsaved;
    void entry
      .then((next) => next && this.save({ key, expected, next }, next.expiresAt, isLatest))
      .finally(() => isLatest() && this.unsaved.delete(key));
  }

  /**
   * Saves a mark, and retries until it expires. Retrying for just one `window` would not do: the window starts when the
   * write's outcome is stored, and an outage delays that too.
   */
  private async save(change: Change, until: Ms, isLatest: () => boolean): Promise<void> {
    const { store, runtime } = this;
    do {
      try {
        await store.swap([change], store.now() + STORE_TIMEOUT);
        return;
      } catch (error) {
        logStoreError(runtime, error);
      }
      await sleep(runtime, SAVE_RETRY, true);
    } while (!this.closed && isLatest() && store.now() < until);
  }
}
