import type { Change, Entry } from "./entry.ts";
import type { Outcome, Result } from "./outcome.ts";
import { NOT_APPLIED, outcomeOfFailure, TIMEOUT } from "./outcome.ts";
import type { Ms } from "./policy.ts";
import { runLimitOf } from "./policy.ts";
import type { Claim } from "./rules/claim.ts";
import { effectKeyOf } from "./rules/effect-key.ts";
import type { Attempt } from "./rules/plan.ts";
import { cleanupOf, mayRecord, maySend, renewed, settled, undoRecordsOf } from "./rules/settle.ts";
import type { StoredWrite } from "./rules/snapshot.ts";
import { logStoreError, type Runtime, sleep } from "./runtime.ts";
import { type Conflict, STORE_TIMEOUT, type Store, type WriteEvent } from "./store.ts";
import type { Waiters } from "./waiters.ts";

export const SAVE_RETRY: Ms = 100;
/** The most claims that may be waiting to be rolled back after a store error. */
const MAX_FAILED_CLAIMS = 1000;

const PAST_LIMIT: Result = outcomeOfFailure({ sent: true, cause: TIMEOUT });
/** When an attempt reaches its time limit, it gets this long to return a result before it is stored as unknown. */
const LIMIT_GRACE: Ms = 100;

/** What the leases of one engine share. */
export interface LeaseDeps {
  readonly store: Store;
  readonly runtime: Runtime;
  readonly waiters: Waiters;
  readonly leases: {
    /** The number of claims whose outcome is not saved yet. */
    open: number;
    /** The number of open claims that are being rolled back after a store error. */
    failed: number;
    /** True once the engine has closed. From then on, a failure to save an outcome is not retried. */
    abandoned: boolean;
  };
}

/**
 * The extra arguments of `replace` when it stores an outcome. They are left out when `replace` only renews the lease.
 */
interface Settling {
  readonly outcome?: Outcome;
  readonly undoRecords?: readonly Change[];
  /** Optional changes that only free space in the store. If the swap conflicts, it is retried without them. */
  readonly cleanup?: readonly Change[];
  readonly event?: WriteEvent;
}

/** An attempt in progress. The engine passes this object to the function that sends the write. */
export interface LiveAttempt extends Attempt {
  /**
   * The id of the receipt that the API commits with the effect. Only a claimed write on a route with receipts has one.
   */
  readonly receipt: string | undefined;
  /** Returns the idempotency key for effects in other systems, which all attempts of one write share. */
  effectKey(): string;
  /** Call this right before the first byte goes out. If it returns false, send nothing and report `not-applied`. */
  maySend(): boolean;
  /**
   * Called when the attempt reaches its time limit. If the attempt has no result after a short grace period, the write
   * is stored as unknown.
   */
  onLimit: (() => void) | undefined;
  /**
   * Called if the lease has run out or the claim has been taken away. A retry may then be let through, so work that is
   * still running should stop.
   */
  onClaimEnded: (() => void) | undefined;
}

/** One claim, from the moment it is offered to the store until its outcome is saved. */
export class Lease implements LiveAttempt {
  readonly key: string;
  readonly requestId: string;
  readonly minted: boolean;
  readonly resends: StoredWrite | undefined;
  readonly claimId: string;
  readonly receipt: string | undefined;
  number = 1;
  onLimit: (() => void) | undefined;
  onClaimEnded: (() => void) | undefined;
  readonly planned: Claim;
  private readonly deps: LeaseDeps;
  private revision: string;
  private revisions = 0;
  private open = true;
  private leaseUntil: Ms;
  /** The result that is to be saved. A late answer replaces the `unknown` that was set at the time limit. */
  private result: Result | undefined;
  private stopTimer: (() => void) | undefined;

  constructor(deps: LeaseDeps, planned: Claim) {
    const { facts, policy } = planned;
    this.key = planned.key;
    this.requestId = facts.requestId;
    this.minted = facts.minted;
    this.resends = planned.resends;
    this.claimId = facts.claimId;
    this.receipt = facts.receipt;
    this.planned = planned;
    this.deps = deps;
    this.revision = facts.claimId;
    this.leaseUntil = facts.sentAt + policy.lease;
    deps.leases.open++;
  }

  /**
   * Stores the claim. Returns undefined if the write may now be sent, or the conflict if another request came first.
   * After a conflict or a store failure, the claim is rolled back.
   */
  async acquire(deadline: Ms): Promise<Conflict | undefined> {
    const { store, leases } = this.deps;
    const { changes, key, facts } = this.planned;
    try {
      const conflict = await store.swap(changes, deadline, { kind: "claim", key, attempt: facts });
      if (conflict === undefined) this.wakeLater(facts.sentAt);
      else {
        if (!store.atomic) await this.save(NOT_APPLIED, deadline);
        this.end();
      }
      return conflict;
    } catch (error) {
      // If many failed claims already await a rollback, the store has been down for a while. It probably never got this
      // claim, so the rollback is skipped. At worst, the write's outcome becomes unknown.
      if (leases.failed >= MAX_FAILED_CLAIMS) this.end();
      // Despite the error, the store may have saved the claim, or may still do so until the deadline. So the claim is
      // rolled back in the background.
      else void this.takeBack(deadline + SAVE_RETRY);
      throw error;
    }
  }

  effectKey(): string {
    return effectKeyOf(this.planned.facts);
  }

  maySend(): boolean {
    return maySend(this.leaseUntil, this.deps.store.now());
  }

  /** Saves the result, and resolves after the first try. If that fails, saving is retried in the background. */
  async settle(result: Result): Promise<void> {
    const { store, runtime } = this.deps;
    this.stopTimer?.();
    this.result = result;
    try {
      await this.save(result, store.now() + STORE_TIMEOUT);
      if (this.result === result) this.end();
    } catch (error) {
      logStoreError(runtime, error);
      runtime.after(SAVE_RETRY, () => void this.keepSaving(result, 0));
    }
  }

  private async takeBack(mayLandUntil: Ms): Promise<void> {
    this.deps.leases.failed++;
    this.result = NOT_APPLIED;
    await this.keepSaving(NOT_APPLIED, mayLandUntil);
    this.deps.leases.failed--;
  }

  /**
   * Keeps trying to save the result.
   * `mayLandUntil` is 0 except when rolling back a claim that failed with a store error. That claim may still reach the
   * store until `mayLandUntil`, so the rollback is repeated until then, even if it finds no claim.
   */
  private async keepSaving(result: Result, mayLandUntil: Ms): Promise<void> {
    const { store, runtime, leases } = this.deps;
    while (this.result === result && !leases.abandoned && store.now() < this.planned.lastsUntil) {
      const now = store.now();
      try {
        if ((await this.save(result, now + STORE_TIMEOUT)) || now > mayLandUntil) break;
      } catch (error) {
        logStoreError(runtime, error);
      }
      // A rollback that still fails after `mayLandUntil` is probably not needed, because the claim most likely never
      // reached the store. From then on, this sleep lets the process exit.
      await sleep(runtime, SAVE_RETRY, mayLandUntil > 0 && now > mayLandUntil);
    }
    if (this.result === result) this.end();
  }

  private save(result: Result, deadline: Ms): Promise<boolean> {
    const { planned } = this;
    const now = this.deps.store.now();
    const revision = this.nextRevision();
    return this.replace(settled(planned, result, now, revision), deadline, {
      outcome: result.outcome,
      undoRecords: undoRecordsOf(planned, result, now, revision),
      cleanup: cleanupOf(planned, result, now, revision),
      event: { kind: "outcome", key: planned.key, attempt: planned.facts },
    });
  }

  /**
   * Sets the timer for the lease's next renewal, or for the attempt's time limit if that comes first. A lease is
   * renewed after each third of its time, so that a failed renewal does not end it.
   */
  private wakeLater(now: Ms): void {
    const delay = Math.min(this.planned.policy.lease / 3, Math.ceil(this.limitAt() - now));
    this.stopTimer = this.deps.runtime.after(delay, () => void this.wake());
  }

  private async wake(): Promise<void> {
    const { planned } = this;
    const { store, runtime } = this.deps;
    const now = store.now();
    if (now >= this.limitAt()) {
      this.stopTimer = runtime.after(LIMIT_GRACE, () => void this.settle(PAST_LIMIT));
      this.onLimit?.();
      return;
    }
    this.wakeLater(now);
    if (now >= this.leaseUntil) this.onClaimEnded?.();
    const held = await this.replace(renewed(planned, now, this.nextRevision()), now + STORE_TIMEOUT).catch(
      (error: unknown) => logStoreError(runtime, error),
    );
    if (held) this.leaseUntil = Math.max(this.leaseUntil, now + planned.policy.lease);
    else if (held === false && this.result === undefined) this.onClaimEnded?.();
  }

  private limitAt(): Ms {
    return this.planned.facts.sentAt + runLimitOf(this.planned.policy);
  }

  /** Replaces the write record, provided that this claim still holds it. Returns false if it does not. */
  private async replace(
    next: Entry | undefined,
    deadline: Ms,
    { outcome, undoRecords = [], cleanup = [], event }: Settling = {},
  ): Promise<boolean> {
    const { store } = this.deps;
    const { key } = this.planned;
    let expected: string | undefined = this.revision;
    let conflict = await store.swap([{ key, expected, next }, ...undoRecords, ...cleanup], deadline, event);
    while (conflict) {
      if (conflict.key === key) {
        // An unexpected revision need not mean that another attempt has taken over the record. It may come from this
        // lease's own renewal, or from an earlier save whose reply was lost.
        if (!mayRecord(this.planned, outcome, conflict.entry)) return false;
        expected = conflict.entry?.revision;
      } else if (!store.atomic) expected = next?.revision;
      conflict = await store.swap([{ key, expected, next }, ...undoRecords], deadline, event);
    }
    if (next) this.revision = next.revision;
    return true;
  }

  private end(): void {
    if (this.open) this.deps.leases.open--;
    this.open = false;
    this.deps.waiters.wake(this.planned.key);
  }

  private nextRevision(): string {
    return `${this.claimId}.${++this.revisions}`;
  }
}
