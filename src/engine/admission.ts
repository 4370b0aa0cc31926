import type { KeyedMutex } from "./keyed-mutex.ts";
import { Lease, type LeaseDeps, SAVE_RETRY } from "./lease.ts";
import type { Marks } from "./marks.ts";
import type { ProbeResult } from "./outcome.ts";
import type { Ms } from "./policy.ts";
import type { RecentContents } from "./recent-contents.ts";
import type { WriteFacts } from "./record.ts";
import { type Claim, planClaim } from "./rules/claim.ts";
import type { Collision, RequestProgress, Wait } from "./rules/decide.ts";
import { withheldFromGuest } from "./rules/disclose.ts";
import type { ClaimTerms } from "./rules/indexes.ts";
import { type Answering, type Duplicate, dependsOnOwnKeysOnly, type Plan, plan } from "./rules/plan.ts";
import { canProbe, type ProbeRun, planConfirmation } from "./rules/probe.ts";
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
  /**
   * `behind` is true if this process was too busy to claim the write before the store's deadline. If `behind` is
   * absent, the request needed to wait for an equal write in flight, but `maxWaiters` requests were already waiting.
   */
  | { readonly kind: "overloaded"; readonly behind?: true }
  /** `suspect` is true if the request may be a duplicate, judging by what was read before the store failed. */
  | { readonly kind: "store_unavailable"; readonly suspect: boolean };

/** A lease allows the request to be sent once. The lease must then be settled, whatever happens. */
type Admitted = Lease | Stopped;

/** Returned by a step of `Admission` to say that the request must be judged again. */
const AGAIN = undefined;
type AdmissionRound = Promise<Admitted | typeof AGAIN>;

/**
 * How long a request waits for the outcome of a write whose lease has expired, before it treats the write as unknown.
 */
const LAPSED_LEASE_GRACE: Ms = 5 * SAVE_RETRY;
/**
 * Most writes are new, so a request may try a swap without reading the store first. This is that swap's time limit. It
 * is below `STORE_TIMEOUT`, which leaves time to read the store for a duplicate if the swap hangs.
 */
const GUESS_TIMEOUT: Ms = STORE_TIMEOUT - 400;

/**
 * Helps to tell why a store call timed out. If the event loop was idle for at least this long during the call, the
 * store was probably slow. If it was idle for less, the gateway was too busy to handle the reply in time.
 */
const IDLE_WAIT: Ms = STORE_TIMEOUT / 3;
const BEHIND = { kind: "overloaded", behind: true } as const;

/** A request is in a "long queue" if it has waited behind more than this many requests for locks on index records. */
const LONG_QUEUE = 8;

/** Takes one request through the engine: it reads, claims and waits. All decisions are made by `rules/`. */
export class Admission implements RequestProgress {
  readonly waitUntil: Ms;
  lastProbe: ProbeRun | undefined;
  private readonly deps: EngineDeps;
  private readonly write: Write;
  private readonly prober: Prober | undefined;
  /**
   * The time by which this request's store calls must finish. `startRound` renews it after the request has spent time
   * on something else, such as waiting for a write in flight or probing the API.
   */
  private deadline: Ms = 0;
  private idleAtStart: Ms = 0;
  private suspect = false;
  private graceSpent = false;
  /** How many other requests this request has had to queue behind, while it waited for locks on index records. */
  private rivals = 0;
  /** The entry that the last claim conflicted with. The next plan uses it instead of reading it again. */
  private conflict: Conflict | undefined;
  /**
   * Each write has a count of its requests. When a claim conflicts with an earlier write, the store may raise that
   * write's count at once. The conflict is then kept here, so that this request is not counted twice.
   */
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
   * Whether the request may send its claim without reading the store first. The request may be a duplicate, so this is
   * safe only if the earlier write would make the whole claim fail.
   */
  private mayClaimBlindly(): boolean {
    const { store, mutex } = this.deps;
    const { write } = this;
    // A store that is not atomic may keep part of a failed claim.
    if (!store.atomic) return false;
    // Some duplicates can be found only by reading extra keys, such as the keys used before a settings change. A claim
    // does not check those keys, so it would let the duplicate through.
    if (!dependsOnOwnKeysOnly(write)) return false;
    return mutex.waiting(write.contentIndex) === undefined;
  }

  /**
   * If this process has seen the content key recently, the request is probably a retry, so look for the earlier write
   * first. Otherwise try to claim the write at once. A right guess needs only one round trip to the store.
   */
  private guess(): AdmissionRound {
    return this.deps.recent.add(this.write.contentKey) ? this.findEarlier() : this.claimBlindly();
  }

  /**
   * Looks for the earlier write of a request that is probably a retry. Sending a claim would find that write too, but a
   * claim costs more to build and send.
   */
  private async findEarlier(): AdmissionRound {
    const { store, runtime } = this.deps;
    const { key, contentIndex } = this.write;
    // This swap stores no entry. It expects both keys to be empty, so an earlier write comes back as a conflict. A read
    // would find that write too, but a swap can also increment its request count in the same round trip.
    const expectations = [
      { key, expected: undefined, next: undefined, countsConflict: true },
      { key: contentIndex, expected: undefined, next: undefined },
    ];
    // A full or locked store may reject the swap. That error is only logged, because the read that comes next may still
    // work and find the earlier write.
    const conflict = await store
      .swap(expectations, store.now() + GUESS_TIMEOUT)
      .catch((error: unknown) => logStoreError(runtime, error));
    if (conflict) this.noteConflict(conflict);
    return AGAIN;
  }

  /**
   * Tries to claim the write without reading the store first, because most writes are new. If the store already has an
   * entry that the claim expected to be absent, the claim fails with a conflict.
   */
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

  /**
   * Handles a request whose claim failed with a store error. A duplicate needs no claim, and gets its usual verdict.
   * For any other request, `error` is thrown.
   */
  private async withoutClaiming(failed: Claim, error: unknown): AdmissionRound {
    // The claim may have failed only because the store is full or locked. Reads often still work then, and a read is
    // enough to recognise a duplicate.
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
    return readUntilComplete(this.deps.marks, deadline, rule, conflict && [conflict]);
  }

  private terms(deadline: Ms): ClaimTerms {
    const { runtime, store } = this.deps;
    return { token: runtime.token(), atomic: store.atomic, deadline, inLongQueue: this.inLongQueue() };
  }

  private inLongQueue(): boolean {
    return this.rivals > LONG_QUEUE;
  }

  private follow(planned: Plan): AdmissionRound {
    const { claim, met } = planned;
    // The earlier write's lease has expired. Its gateway may still be alive, because a store outage could have kept it
    // from renewing the lease. So wait once, briefly, for that gateway to save the outcome.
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
    const wasInLongQueue = this.inLongQueue();
    this.rivals = Math.max(this.rivals, waiting) + 1;
    // When many requests wait for one lock, their claims skip optional index updates. This request has just found that
    // many are waiting. So it plans its claim again, because without those updates it may not need the lock.
    if (!wasInLongQueue && this.inLongQueue()) return AGAIN;
    const storeAnswered = await mutex.unlocked(contended);
    // The deadline is there to detect a slow store, not a busy lock. So this request gets a new deadline if the store
    // answered the lock's holder. In a long queue it gets none, or it could wait for ever.
    if (storeAnswered && !wasInLongQueue) this.startRound();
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

  /**
   * Returns the lease if its claim was stored. If the claim conflicted with an existing entry, it returns AGAIN, so
   * that the request is judged against that entry.
   */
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
    const { write, change, event } = planConfirmation(run, this.write.policy, store.now(), runtime.token());
    const conflict = await store.swap([change], this.deadline, event);
    const isVoid = run.result.saw === "void";
    // A void is stored as "not applied", and the request is then judged again as an ordinary retry. The probe's result
    // is dropped even if the swap failed, because another gateway has usually stored the same outcome.
    if (isVoid) this.lastProbe = undefined;
    if (conflict) return AGAIN;
    waiters.wake(write.key);
    // A voided attempt can never commit, so it has no answer to replay.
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

  /**
   * Adds this request to the write's count of requests, and returns the new count. No decision depends on the count. So
   * if the store fails, the request goes on with a count of 2: the first request and this one.
   */
  private async count({ key }: StoredWrite): Promise<number> {
    if (this.counted?.key === key) return this.counted.count as number;
    return (await this.deps.store.count(key, this.deadline).catch(() => undefined)) ?? 2;
  }
}
