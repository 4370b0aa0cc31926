import type { KeyedMutex } from "./keyed-mutex.ts";
import { Lease, type LeaseDeps, SAVE_RETRY } from "./lease.ts";
import type { Marks } from "./marks.ts";
import type { ProbeResult } from "./outcome.ts";
import { type Ms, matchesContent } from "./policy.ts";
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
  /** When the store last took a claim of this engine's. */
  readonly lastClaim: { at: Ms };
  readonly mutex: KeyedMutex;
  readonly marks: Marks;
}

/** Asks the API about an unknown write. */
export type Prober = (first: WriteFacts) => Promise<ProbeResult>;

export type Stopped =
  | Duplicate
  | Collision
  /** `behind`: the gateway could not keep up with its work. Otherwise there was no place to wait. */
  | { readonly kind: "overloaded"; readonly behind?: true }
  /** `suspect`: before the store failed, it showed a write that this request may duplicate. */
  | { readonly kind: "store_unavailable"; readonly suspect: boolean };

/** With a lease, the request is to be sent once. The lease must then be settled, whatever happens. */
type Admitted = Lease | Stopped;

/** The request is to be judged afresh. */
const AGAIN = undefined;
type Round = Promise<Admitted | typeof AGAIN>;

/**
 * When the store comes back after an outage, leases have run out while their gateways are alive and
 * about to save. They get this long to do so, before a request takes such a write for unknown.
 */
const LAPSED_LEASE_GRACE: Ms = 5 * SAVE_RETRY;
/** A blind claim that fails leaves time for a read. */
const BLIND_CLAIM_TIMEOUT: Ms = STORE_TIMEOUT - 400;

/** A store that has kept an idle gateway waiting for this long is slow by itself. */
const IDLE_WAIT: Ms = STORE_TIMEOUT / 3;
const BEHIND = { kind: "overloaded", behind: true } as const;

/** Up to so many requests take turns at one record. */
const CROWD = 8;

/** One request at the engine: it reads, decides, claims and waits. It only carries out what `rules/` decides. */
export class Admission implements RequestProgress {
  readonly waitUntil: Ms;
  lastProbe: ProbeRun | undefined;
  private readonly deps: EngineDeps;
  private readonly write: Write;
  private readonly prober: Prober | undefined;
  /** By when the store must have answered. It starts again after each wait, each probe and each rival's turn. */
  private deadline: Ms = 0;
  private idleAtStart: Ms = 0;
  private suspect = false;
  private graceSpent = false;
  /** How many requests have been ahead of this one at a record. */
  private rivals = 0;
  /** What the last claim met, which the next plan need not read. */
  private conflict: Conflict | undefined;
  /** Set if the store has counted this request with that. */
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
      let admission = this.mayClaimBlindly() ? await this.claimBlindly() : AGAIN;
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

  /** Whether a round has run out of time through the gateway's own load, while the store may be well. */
  private fellBehind(): boolean {
    const { store, runtime, lastClaim } = this.deps;
    const startedAt = this.deadline - STORE_TIMEOUT;
    if (store.now() < startedAt + 2 * IDLE_WAIT) return false;
    return runtime.idleTime() - this.idleAtStart < IDLE_WAIT || lastClaim.at > startedAt + IDLE_WAIT;
  }

  /** Only where a wrong guess changes nothing: its claim must fail whole, and at any record that is there. */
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

  /** Most writes are new, so they claim without reading first, as if the store were empty. */
  private async claimBlindly(): Round {
    const { store, mutex } = this.deps;
    const { write } = this;
    const snapshot = Snapshot.ofEmptyStore(store.now());
    const deadline = snapshot.now + BLIND_CLAIM_TIMEOUT;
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

  /** A store that is full or locked takes no claim, but can still show that this is a duplicate. */
  private async withoutClaiming(failed: Claim, error: unknown): Round {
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

  private follow(planned: Plan): Round {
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

  private async underLock(contended: string, planned: Plan): Round {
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
    // In a crowd the request may do without the record, so it plans again before it waits.
    if (!wasCrowded && this.rivals > CROWD) return AGAIN;
    const storeAnswered = await mutex.unlocked(contended);
    // Time spent behind a rival is no failure of the store. In a crowd it still counts, so that the turns end.
    if (storeAnswered && !wasCrowded) this.startRound();
    return AGAIN;
  }

  private carryOut(planned: Plan): Round {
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

  private async claim(claim: Claim, deadline: Ms): Round {
    this.suspect = claim.resends !== undefined;
    const lease = new Lease(this.deps, claim);
    this.conflict = await lease.acquire(deadline);
    if (this.conflict === undefined && claim.resends) lease.number = await this.count(claim.resends);
    return this.held(lease);
  }

  /** The lease, unless its claim has met a conflict. */
  private held(lease: Lease): Lease | typeof AGAIN {
    if (this.conflict === undefined) {
      this.deps.lastClaim.at = this.deps.store.now();
      return lease;
    }
    if (this.conflict.count !== undefined) this.counted = this.conflict;
    this.suspect = true;
    return AGAIN;
  }

  private async wait({ on, until }: Wait): Round {
    const { store, waiters } = this.deps;
    if (!(await waiters.change(on, this.write.caller, Math.ceil(until - store.now()))))
      return { kind: "overloaded" };
    this.startRound();
    return AGAIN;
  }

  private async probe(about: StoredWrite): Round {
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

  private async confirm(): Round {
    const { store, runtime, waiters } = this.deps;
    const run = this.lastProbe as ProbeRun;
    const { key, entry, record } = run.about;
    const write = confirmed(run, this.write.policy, store.now(), runtime.token());
    const change = { key, expected: entry.revision, next: write.entry };
    const conflict = await store.swap([change], this.deadline, { kind: "outcome", key, attempt: record });
    const isVoid = run.result.saw === "void";
    // A voided write is settled, whoever has stored that, so this request is judged like any retry of it.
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

  /** The count is for people, so a store that cannot keep it must not cost the caller its answer. */
  private async count({ key }: StoredWrite): Promise<number> {
    if (this.counted?.key === key) return this.counted.count as number;
    return (await this.deps.store.count(key, this.deadline).catch(() => undefined)) ?? 2;
  }
}
