import { ANY, type Change, type Entry } from "./entry.ts";
import type { Ms, Policy } from "./policy.ts";
import { answerEntry, answerKeyOf, failureKeyOf, type Mark, recordsFailure } from "./rules/answered.ts";
import { logStoreError, type Runtime, sleep } from "./runtime.ts";
import { STORE_TIMEOUT, type Store } from "./store.ts";
import type { Write } from "./write.ts";

/**
 * How many marks may wait in memory to be saved (see `Marks`). Further marks are dropped. At worst, the gateway then
 * does not know that an answer was delivered, and stops a deliberate repeat as if it were a retry.
 */
const MAX_UNSAVED = 10_000;
/**
 * During a store outage every write is refused, and each refusal may add a failure mark. Failure marks stop at half of
 * `MAX_UNSAVED`, to leave room for other marks, such as those of delivered answers.
 */
const MAX_UNSAVED_FAILURES = MAX_UNSAVED / 2;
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
    // Look in `unsaved` now, before the store's read returns. A mark could be saved while the read is under way, too
    // late to be in the read's result. Saving also removes the mark from `unsaved`, so a later look would miss it in
    // both places.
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

  /** Records that a request failed: the gateway refused it, or it was sent and not applied. */
  addFailure(write: Write): void {
    if (!recordsFailure(write) || this.unsaved.size >= MAX_UNSAVED_FAILURES) return;
    const entry = Promise.resolve(answerEntry(write.arrivedAt, write.policy, this.runtime.token()));
    // The failed request may have been a deliberate repeat. Without this record, its retry could be taken for a retry
    // of the first write, and be swallowed.
    this.keep(failureKeyOf(write), { expected: ANY, entry });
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

  /** Saves a mark. If the store fails, this keeps retrying until the mark expires at `until`. */
  private async save(change: Change, until: Ms, isLatest: () => boolean): Promise<void> {
    const { store, runtime } = this;
    // Saving is retried even for longer than `window`. A write's window starts only once its outcome is saved, so after
    // a long store outage the window may be just starting, and the mark is still needed.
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
