import type { KeyedMutex } from "./keyed-mutex.ts";
import { Lease, type LeaseDeps, SAVE_RETRY } from "./lease.ts";
import type { Marks } from "./marks.ts";
import type { ProbeResult } from "./outcome.ts";
import { type Ms, matchesContent } from "./policy.ts";
import type { RecentContents } from "./recent-contents.ts";
import type { WriteFacts } from "./record.ts";
import { type Claim, planClaim } from "./rules/claim.ts";
import type { Collision, RequestProgress, Wait } from "./rules/decide.ts";
import { withheldFromGuest } from "./rules/disclose.ts";
import type { ClaimTerms } from "./rules/indexes.ts";
import { type Answering, type Duplicate, type Plan, plan } from "./rules/plan.ts";
import { canProbe, confirmed, type ProbeRun } from "./rules/probe.ts";
import { Snapshot, type StoredWrite } from "./rules/snapshot.ts";
import { logStoreError } from "./runtime.ts";
import { type Conflict, readUntilComplete, STORE_TIMEOUT } from "./store.ts";
import { StoreError } from "./store-error.ts";
import type { Write } from "./write.ts";

export interface EngineDeps extends LeaseDeps {
  /** When the store last accepted a claim from this engine. */
  readonly lastClaim: { at: Ms };
  readonly mutex: KeyedMutex;
  readonly marks: Marks;
  readonly recent: RecentContents;
}

/** Asks the API about an unknown write. */
export type Prober = (first: WriteFacts) => Promise<ProbeResult>;

export type Stopped =
  | Duplicate
  | Collision
  /** `behind` is true if the gateway could not keep up with its work. Otherwise too many requests were waiting. */
  | { readonly kind: "overloaded"; readonly behind?: true }
  /** `suspect` is true if the store, before it failed, showed a write that this request may duplicate. */
  | { readonly kind: "store_unavailable"; readonly suspect: boolean };

/** A lease allows the request to be sent once. The lease must then be settled, whatever happens. */
type Admitted = Lease | Stopped;

/** Returned by a step of `Admission` to say that the request must be judged again. */
const AGAIN = undefined;
type AdmissionRound = Promise<Admitted | typeof AGAIN>;

/**
 * When the store comes back after an outage, leases have run out although their gateways are alive and about to save.
 * Those gateways get this long to do so, before a request treats such a write as unknown.
 */
const LAPSED_LEASE_GRACE: Ms = 5 * SAVE_RETRY;
/**
 * A swap that is made without reading first times out early. That leaves time for a read, which may still show that the
 * request is a duplicate.
 */
const GUESS_TIMEOUT: Ms = STORE_TIMEOUT - 400;

/**
 * If the gateway was idle for this long while it waited for the store, that points to a slow store rather than to an
 * overloaded gateway.
 */
const IDLE_WAIT: Ms = STORE_TIMEOUT / 3;
const BEHIND = { kind: "overloaded", behind: true } as const;

/**
 * Once more than this many requests have queued ahead of a request for an index record, the record counts as crowded.
 * The request's claim then leaves out the index records that it can safely do without.
 */
const CROWD = 8;

/** Takes one request through the engine: it reads, claims and waits. All decisions are made by `rules/`. */
export class Admission implements RequestProgress {
  readonly waitUntil: Ms;
  lastProbe: ProbeRun | undefined;
  private readonly deps: EngineDeps;
  private readonly write: Write;
  private readonly prober: Prober | undefined;
  /** The time by which the store must have answered. It is reset after a wait, a probe, or a wait for a record's lock. */
  private deadline: Ms = 0;
  private idleAtStart: Ms = 0;
  private suspect = false;
  private graceSpent = false;
  /** How many requests have been queued ahead of this one for a record's lock. */
  private rivals = 0;
  /** The entry that the last claim conflicted with. The next plan uses it instead of reading it again. */
  private conflict: Conflict | undefined;
  /** The conflict at which the store has already counted this request, so that it is not counted twice. */
  private counted: Conflict | undefined;

  constructor(deps: EngineDeps, write: Write, prober: Prober | undefined) {
    this.deps = deps;
    this.write = write;
    this.prober = prober;
    this.waitUntil = deps.store.now() + write.policy.wait;
    this.startRound();
  }

  async admit(): Promise<Admitted> {
    const { store, runtime } = this.deps;
    try {
      let admission = this.mayClaimBlindly() ? await this.guess() : AGAIN;
      while (admission === AGAIN) {
        if (store.now() >= this.deadline) return BEHIND;
        admission = await this.follow(await this.plan());
      }
      return admission;
    } catch (error) {
      if (error instanceof StoreError && this.fellBehind()) return BEHIND;
      logStoreError(runtime, error);
      return { kind: "store_unavailable", suspect: this.suspect };
    }
  }

  private startRound(): void {
    this.deadline = this.deps.store.now() + STORE_TIMEOUT;
    this.idleAtStart = this.deps.runtime.idleTime();
  }

  /** Whether the deadline passed because the gateway itself is overloaded, and not because the store is slow. */
  private fellBehind(): boolean {
    const { store, runtime, lastClaim } = this.deps;
    const startedAt = this.deadline - STORE_TIMEOUT;
    if (store.now() < startedAt + 2 * IDLE_WAIT) return false;
    return runtime.idleTime() - this.idleAtStart < IDLE_WAIT || lastClaim.at > startedAt + IDLE_WAIT;
  }

  /**
   * Whether the request may claim without reading first. That is safe only if any existing record that matters makes
   * the whole claim fail, so that a wrong guess changes nothing.
   */
  private mayClaimBlindly(): boolean {
    const { store, mutex } = this.deps;
    const { policy, undo, call, contentIndex, rekeyed, formerIdentities } = this.write;
    return (
      store.atomic &&
      matchesContent(policy) &&
      undo?.targetIndex === undefined &&
      call === undefined &&
      rekeyed.length + formerIdentities.length === 0 &&
      mutex.waiting(contentIndex) === undefined
    );
  }

  /** Guesses whether the request is new or a retry. If the guess is right, it needs one round trip to the store. */
  private guess(): AdmissionRound {
    return this.deps.recent.add(this.write.contentKey) ? this.findEarlier() : this.claimBlindly();
  }

  /**
   * Finds the entry that a blind claim would conflict with, and has the store count the request there, without the cost
   * of building and sending a claim. The swap stores nothing, and only expects the two entries to be absent.
   */
  private async findEarlier(): AdmissionRound {
    const { store, runtime } = this.deps;
    const { key, contentIndex } = this.write;
    const expectations = [
      { key, expected: undefined, next: undefined, countsConflict: true },
      { key: contentIndex, expected: undefined, next: undefined },
    ];
    // A full or locked store may reject the swap. The read that follows may still show the earlier write.
    const conflict = await store
      .swap(expectations, store.now() + GUESS_TIMEOUT)
      .catch((error: unknown) => logStoreError(runtime, error));
    if (conflict) this.noteConflict(conflict);
    return AGAIN;
  }

  /** Most writes are new, so they claim without reading first, as if the store were empty. */
  private async claimBlindly(): AdmissionRound {
    const { store, mutex } = this.deps;
    const { write } = this;
    const snapshot = Snapshot.ofEmptyStore(store.now());
    const deadline = snapshot.now + GUESS_TIMEOUT;
    const claim = planClaim(write, snapshot, this.terms(deadline), undefined);
    const lease = new Lease(this.deps, claim);
    mutex.lock(write.contentIndex);
    try {
      this.conflict = await lease.acquire(deadline);
    } catch (error) {
      mutex.unlock(write.contentIndex, false);
      return this.withoutClaiming(claim, error);
    }
    mutex.unlock(write.contentIndex, true);
    return this.held(lease);
  }

  /** Judges the request after its claim has failed. A full or locked store can still show that it is a duplicate. */
  private async withoutClaiming(failed: Claim, error: unknown): AdmissionRound {
    const planned = await this.plan();
    const { claim, decision, met } = planned;
    const about = decision?.kind === "wait" ? decision.on : met;
    if (decision && about?.record.claimId !== failed.facts.claimId) return this.follow(planned);
    this.suspect = claim?.resends !== undefined;
    throw error;
  }

  private plan(): Promise<Plan> {
    const { conflict, deadline } = this;
    const terms = this.terms(deadline);
    const rule = (snapshot: Snapshot): Plan | undefined => {
      this.suspect ||= snapshot.sawEntries;
      return plan(this.write, snapshot, this, terms);
    };
    this.conflict = undefined;
    return readUntilComplete(this.deps.marks, deadline, rule, conflict);
  }

  private terms(deadline: Ms): ClaimTerms {
    const { runtime, store } = this.deps;
    return { token: runtime.token(), atomic: store.atomic, deadline, crowded: this.rivals > CROWD };
  }

  private follow(planned: Plan): AdmissionRound {
    const { claim, met } = planned;
    if (met?.record.state === "sending" && !this.graceSpent) {
      this.graceSpent = true;
      const now = this.deps.store.now();
      const until = Math.min(now + LAPSED_LEASE_GRACE, this.waitUntil);
      if (until > now) return this.wait({ kind: "wait", on: met, until });
    }
    const contended = claim?.contended;
    return contended === undefined ? this.carryOut(planned) : this.underLock(contended, planned);
  }

  private async underLock(contended: string, planned: Plan): AdmissionRound {
    const { mutex } = this.deps;
    const waiting = mutex.waiting(contended);
    if (waiting === undefined) {
      let succeeded = false;
      mutex.lock(contended);
      try {
        const admitted = await this.carryOut(planned);
        succeeded = true;
        return admitted;
      } finally {
        mutex.unlock(contended, succeeded);
      }
    }
    const wasCrowded = this.rivals > CROWD;
    this.rivals = Math.max(this.rivals, waiting) + 1;
    // More than `CROWD` requests have now queued ahead of this one for the index record. The request plans again
    // instead of waiting, because the new claim may be able to do without that record.
    if (!wasCrowded && this.rivals > CROWD) return AGAIN;
    const storeAnswered = await mutex.unlocked(contended);
    // Waiting for the lock is no failure of the store, so the deadline is reset. If the record is crowded, the old
    // deadline stays, so that the request cannot queue for ever.
    if (storeAnswered && !wasCrowded) this.startRound();
    return AGAIN;
  }

  private carryOut(planned: Plan): AdmissionRound {
    const { claim, decision, alias } = planned;
    if (alias) {
      const stored = this.deps.store.swap([alias], this.deadline);
      return stored.then((conflict) => (conflict ? AGAIN : this.carryOut({ ...planned, alias: undefined })));
    }
    if (claim) return this.claim(claim, this.deadline);
    switch (decision.kind) {
      case "wait":
        return this.wait(decision);
      case "probe":
        return this.probe(decision.first);
      case "confirm":
        return this.confirm();
      case "third_party_collision":
        return Promise.resolve(decision);
      default:
        return this.answer(decision);
    }
  }

  private async claim(claim: Claim, deadline: Ms): AdmissionRound {
    this.suspect = claim.resends !== undefined;
    const lease = new Lease(this.deps, claim);
    this.conflict = await lease.acquire(deadline);
    if (this.conflict === undefined && claim.resends) lease.number = await this.count(claim.resends);
    return this.held(lease);
  }

  /** Returns the lease, or AGAIN if its claim conflicted with an existing entry. */
  private held(lease: Lease): Lease | typeof AGAIN {
    if (this.conflict === undefined) {
      this.deps.lastClaim.at = this.deps.store.now();
      return lease;
    }
    this.noteConflict(this.conflict);
    return AGAIN;
  }

  private noteConflict(conflict: Conflict): void {
    this.conflict = conflict;
    if (conflict.count !== undefined) this.counted = conflict;
    this.suspect = true;
  }

  private async wait({ on, until }: Wait): AdmissionRound {
    const { store, waiters } = this.deps;
    if (!(await waiters.change(on, this.write.caller, Math.ceil(until - store.now()))))
      return { kind: "overloaded" };
    this.startRound();
    return AGAIN;
  }

  private async probe(about: StoredWrite): AdmissionRound {
    const { store } = this.deps;
    const { record } = about;
    const askedAt = store.now();
    let result = record.receipt === undefined ? undefined : await this.write.receipt?.settle(record.receipt);
    if (result?.saw !== "write" && result?.saw !== "void" && canProbe(this.write, record))
      result = await this.prober?.(record);
    this.lastProbe = { about, askedAt, result: result ?? { saw: "nothing" } };
    this.startRound();
    return AGAIN;
  }

  private async confirm(): AdmissionRound {
    const { store, runtime, waiters } = this.deps;
    const run = this.lastProbe as ProbeRun;
    const { key, entry, record } = run.about;
    const write = confirmed(run, this.write.policy, store.now(), runtime.token());
    const change = { key, expected: entry.revision, next: write.entry };
    const conflict = await store.swap([change], this.deadline, { kind: "outcome", key, attempt: record });
    const isVoid = run.result.saw === "void";
    // After a void, the write is stored as not applied, by this gateway or by another. So the probe is forgotten, and
    // the request is judged again as an ordinary retry.
    if (isVoid) this.lastProbe = undefined;
    if (conflict) return AGAIN;
    waiters.wake(key);
    if (isVoid) return AGAIN;
    const by = this.write.minted ? "content" : "request-id";
    return this.answer({ kind: "replay", first: write, by, lost: true });
  }

  private async answer(answering: Answering): Promise<Duplicate> {
    return {
      attempt: await this.count(answering.first),
      now: this.deps.store.now(),
      ...withheldFromGuest(this.write, answering),
    };
  }

  /** Counts this request for the write. The count is only informative, so a failure here must not fail the request. */
  private async count({ key }: StoredWrite): Promise<number> {
    if (this.counted?.key === key) return this.counted.count as number;
    return (await this.deps.store.count(key, this.deadline).catch(() => undefined)) ?? 2;
  }
}
