import type { Ms } from "../policy.ts";
import { type Runtime, sleep } from "../runtime.ts";
import { StoreError } from "../store-error.ts";
import type { Receipt, ReceiptTable, TableRow } from "./table.ts";
import { afterCheck, COMMIT_GRACE, type Success, type Trust, voidCounts } from "./trust.ts";
import type { TrustNote } from "./trust-note.ts";

/**
 * What the table of receipts proves about an attempt:
 * - a `Receipt`: it was applied.
 * - `voided`: it was not applied, and can no longer commit.
 * - `no-proof`: it has no valid receipt, but may have had an effect without one. Only an operator or a probe can tell.
 * - `undecided`: nothing is known yet, and asking again later may help.
 */
export type Proof = Receipt | "voided" | "no-proof" | "undecided";

export interface ReceiptsDeps {
  readonly table: ReceiptTable;
  /** Names the table's database, without its password. */
  readonly database: string;
  readonly note: TrustNote;
  readonly runtime: Runtime;
  now(): Ms;
  /** Called after each check, with the stored record of whether the route's handler is trusted (see `trust.ts`). */
  onTrust(trust: Trust): void;
  onFailure(error: StoreError): void;
}

/** The receipts of successful writes are checked in batches. A batch starts this long after its first success. */
const BATCH_PAUSE: Ms = 50;
/**
 * How long to wait before trusting a void. A void proves nothing if the API's handler can succeed without writing a
 * receipt. Another gateway may just have seen that happen, and needs this time to record it.
 */
const NOTING_TIME: Ms = 3 * BATCH_PAUSE;
const OUTAGE_PAUSE: Ms = 1000;
/**
 * At most this many successful attempts are queued to have their receipts checked. While the queue is full, further
 * attempts go unchecked. That is acceptable: if the API's handler fails to write receipts, it will keep failing, and a
 * later check will catch it.
 */
const MAX_UNCHECKED = 2000;

/**
 * Settles one route's attempts by their receipts. It also checks that the API has committed a receipt for each attempt
 * that it answered with a success.
 */
export class Receipts {
  private readonly deps: ReceiptsDeps;
  private readonly attempts = new Set<Promise<unknown>>();
  private unchecked: Success[] = [];
  private checking: Promise<unknown> = Promise.resolve();
  private nextCheck: Promise<Trust> | undefined;
  private isCheckDue = false;
  private isClosed = false;

  constructor(deps: ReceiptsDeps) {
    this.deps = deps;
  }

  /**
   * Reads from the store whether the API is trusted to write receipts on this route. Also finishes any receipt checks
   * that a dead gateway has left behind.
   */
  start(): void {
    this.checkLater(0);
  }

  /**
   * Queues a background check of this attempt's receipt, as evidence of whether the API's handler can be trusted. Call
   * this when the API has answered with a success, or when a receipt has been found.
   */
  expect(id: string): void {
    if (this.unchecked.length < MAX_UNCHECKED) this.unchecked.push({ id, answeredAt: this.deps.now() });
    this.checkLater(BATCH_PAUSE);
  }

  /** Settles an attempt that failed, or got no answer. */
  settleFailure(id: string): Promise<Proof> {
    const { table, database } = this.deps;
    return this.orUndecided(async () => {
      // The attempt is voided only if the API's handler is trusted to write receipts. With an untrusted handler, a void
      // would prove nothing, and could make a slow attempt fail just before it would have succeeded.
      const mayVoid = voidCounts(await this.check(), database, id);
      const proof = this.proofIn(mayVoid ? await table.void(id) : await table.find(id), id);
      return proof === "voided" ? this.confirmVoid(id) : proof;
    });
  }

  /**
   * Settles an attempt that the API has rejected. A service mesh may have sent a second copy of it, so the attempt is
   * voided to keep that copy from committing. If the copy has already committed, its receipt is returned.
   */
  settleRejection(id: string): Promise<Proof> {
    // A void normally counts as proof only if the API is trusted to write receipts. That check is skipped here, because
    // the rejection already shows that the attempt was not applied.
    return this.orUndecided(async () => this.proofIn(await this.deps.table.void(id), id));
  }

  /**
   * Tracks an attempt in flight, so that `drain` waits for it. This keeps a reload of the settings from closing the
   * table of receipts while the attempt still needs it.
   */
  hold<Value>(attempt: Promise<Value>): Promise<Value> {
    this.attempts.add(attempt);
    return attempt.finally(() => this.attempts.delete(attempt));
  }

  /** Resolves when the attempts that are in flight now have ended. */
  async drain(): Promise<void> {
    await Promise.allSettled(this.attempts);
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await this.orUndecided(() => (this.unchecked.length > 0 ? this.check() : this.checking));
  }

  private proofIn(row: TableRow, id: string): Proof {
    if (row === "held") return "undecided";
    if (row === "missing") return "no-proof";
    if (row === "voided") return row;
    // Queue the receipt for a background check of the API's handler. If the row is `alone`, the handler did not commit
    // the effect in the receipt's transaction, and the check will stop trusting that handler.
    this.expect(id);
    return row === "alone" ? "no-proof" : row;
  }

  /**
   * Decides whether a void proves that this attempt was not applied. The proof holds only if the API's handler commits
   * a receipt with every effect.
   */
  private async confirmVoid(id: string): Promise<Proof> {
    const { runtime, database, now } = this.deps;
    await sleep(runtime, NOTING_TIME);
    const askedAt = now();
    do {
      const trust = await this.check();
      // The void proves nothing unless the API's handler has been trusted to write receipts since this attempt began.
      // An untrusted handler may have committed the effect without a receipt.
      if (!voidCounts(trust, database, id)) return "no-proof";
      // The gateways may still be looking for the receipts of recent successful writes. If one is missing, the handler
      // loses trust and this void proves nothing. So wait until every success up to `askedAt` has been checked.
      if (trust.awaited.every(({ answeredAt }) => answeredAt > askedAt)) return "voided";
      await sleep(runtime, BATCH_PAUSE);
    } while (now() < askedAt + COMMIT_GRACE + OUTAGE_PAUSE);
    return "undecided";
  }

  private checkLater(pause: Ms): void {
    if (this.isCheckDue || this.isClosed) return;
    this.isCheckDue = true;
    const check = async (): Promise<void> => {
      if (this.isClosed) return;
      const trust = await this.orUndecided(() => this.check());
      this.isCheckDue = false;
      if (trust === "undecided") this.checkLater(OUTAGE_PAUSE);
      else if (this.unchecked.length + trust.awaited.length > 0) this.checkLater(BATCH_PAUSE);
    };
    this.deps.runtime.after(pause, () => void check(), true);
  }

  /**
   * Checks that the attempts which the API reported as successful have receipts. Returns the updated record of whether
   * the API's handler is trusted.
   */
  private check(): Promise<Trust> {
    // Only one check runs at a time. All calls that come during a check share a single check that runs afterwards.
    this.nextCheck ??= this.checking.then(() => {
      const trust = this.checkBatch();
      this.checking = trust.catch(() => undefined);
      this.nextCheck = undefined;
      return trust;
    });
    return this.nextCheck;
  }

  private async checkBatch(): Promise<Trust> {
    const { table, database, note, now, onTrust } = this.deps;
    const fresh = this.unchecked.splice(0);
    try {
      const before = await note.readOrStart(database);
      const successes = [...before.awaited, ...fresh];
      const askedAt = now();
      const mistakes = await table.mistakesAmong(successes.map(({ id }) => id));
      const next = (trust: Trust): Trust => afterCheck(trust, { database, askedAt, successes, mistakes });
      const isNews = JSON.stringify(next(before)) !== JSON.stringify(before);
      const trust = isNews ? await note.change(next) : before;
      onTrust(trust);
      return trust;
    } catch (error) {
      this.unchecked = [...fresh, ...this.unchecked].slice(0, MAX_UNCHECKED);
      throw error;
    }
  }

  private async orUndecided<Found>(look: () => Promise<Found>): Promise<Found | "undecided"> {
    try {
      return await look();
    } catch (error) {
      if (!(error instanceof StoreError)) throw error;
      this.deps.onFailure(error);
      return "undecided";
    }
  }
}
