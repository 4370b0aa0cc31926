import { answerEntry, answerKeyOf, type Mark, notesRefusal } from "../core/answered.ts";
import { writesOf } from "../core/matches.ts";
import { outcomeOfFailure, TIMEOUT } from "../core/outcome.ts";
import type { Attempt } from "../core/plan.ts";
import { flightLimit, goesOnWithoutStore, type Ms, type Policy } from "../core/policy.ts";
import type { Unknown, WriteRecord } from "../core/records.ts";
import { sessionChange } from "../core/session.ts";
import { failedAs, type Result } from "../core/settle.ts";
import { keyInTicket, type Redeemed, waiverOf } from "../core/tickets.ts";
import type { Identity, Write } from "../core/write.ts";
import { logStoreError, type Runtime, sleep } from "../store/runtime.ts";
import { readUntilComplete, STORE_TIMEOUT, type Store } from "../store/store.ts";
import { Admitter, type Claimed, type GateDeps, type Prober, type Refused } from "./admit.ts";
import { Answers } from "./answers.ts";
import { KeyedMutex } from "./keyed-mutex.ts";
import { Waiters } from "./waiters.ts";

/** An attempt, as the function that makes it sees it. */
export interface LiveAttempt extends Attempt {
  /** To be asked right before the first byte goes out. If it says no, the result must be `not-applied`. */
  maySend(): boolean;
  /** Says what to do when the write has been in flight for as long as it may be. It replaces what was said before. */
  onLimit(listener: () => void): void;
}

/** Does the write, and says what became of it. */
export type Execute<Value> = (attempt: LiveAttempt) => Promise<Value & { readonly result: Result }>;

export type Verdict<Value> = Refused | { readonly kind: "executed"; readonly value: Value };

export interface OwnWrites {
  readonly now: Ms;
  readonly latestFirst: readonly { readonly record: WriteRecord; readonly owner: Identity }[];
}

const THREW: Result = { outcome: "unknown", layer: "gateway", cause: "internal error" };
const PAST_LIMIT: Result = outcomeOfFailure({ sent: true, cause: TIMEOUT });
/** At the limit, `execute` gets this long to return what it knows by then. */
const LIMIT_GRACE: Ms = 100;

/** Lets each write through once. */
export class Gate {
  private readonly deps: GateDeps;

  constructor(store: Store, runtime: Runtime, maxWaiters: number) {
    const waiters = new Waiters(store, runtime, maxWaiters);
    const leases = { open: 0, failed: 0, abandoned: false };
    this.deps = {
      store,
      runtime,
      lastClaim: { at: 0 },
      waiters,
      leases,
      mutex: new KeyedMutex(),
      answers: new Answers(store, runtime),
    };
  }

  /** The store's clock. */
  now(): Ms {
    return this.deps.store.now();
  }

  /**
   * Claims the write, has `execute` do it, and stores its result. If the write may not be claimed, `execute`
   * is not called. If `execute` throws, the write is unknown, and the error is thrown again.
   */
  async run<Value>(write: Write, execute: Execute<Value>, prober?: Prober): Promise<Verdict<Value>> {
    const { runtime, answers } = this.deps;
    const admission = await new Admitter(this.deps, write, prober).admit();
    const unguarded =
      admission.kind === "store_unavailable" && goesOnWithoutStore(write.policy, admission.suspect);
    if (admission.kind !== "claimed" && !unguarded) {
      const isTurnedAway = admission.kind === "store_unavailable" || admission.kind === "overloaded";
      if (isTurnedAway && notesRefusal(write)) answers.addRefusal(write);
      return admission;
    }

    const claimed = admission.kind === "claimed" ? admission : undefined;
    let atLimit: (() => void) | undefined;
    let cancelLimit = runtime.after(write.policy.runLimit ?? flightLimit(write.policy), () => {
      cancelLimit = runtime.after(LIMIT_GRACE, () => void claimed?.lease.settle(PAST_LIMIT));
      atLimit?.();
    });
    let result = THREW;
    try {
      const value = await execute(
        attemptOf(write, claimed, (listener) => {
          atLimit = listener;
        }),
      );
      result = value.result;
      return { kind: "executed", value };
    } finally {
      cancelLimit();
      if (result.outcome === "not-applied" && notesRefusal(write) && !isFirstOfItsContent(claimed))
        answers.addRefusal(write);
      await claimed?.lease.settle(result);
    }
  }

  /** Notes what has happened to the attempt with this claim, unless its caller turns out to have `cancelled`. */
  mark(claim: string, policy: Policy, mark: Mark, at = this.now(), cancelled?: Promise<boolean>): void {
    this.deps.answers.add(claim, policy, at, cancelled, mark);
  }

  /** Lifts the attempt that a ticket names. `policyOf` gives undefined where tickets do not count. Undefined if the store fails. */
  async redeem(
    ticket: string,
    identity: Identity,
    policyOf: (record: WriteRecord) => Policy | undefined,
  ): Promise<Redeemed | undefined> {
    const { store, runtime } = this.deps;
    const key = keyInTicket(ticket);
    const deadline = store.now() + STORE_TIMEOUT;
    try {
      const found =
        key === undefined
          ? undefined
          : await readUntilComplete(store, deadline, (snapshot) => snapshot.directWrite(key));
      const waiver = found && waiverOf(ticket, found, identity);
      const policy = waiver && policyOf(found.record);
      if (!policy) return { result: "invalid" };
      const { record } = found;
      const next = answerEntry(store.now(), policy, runtime.token());
      const used = await store.swap(
        [{ key: answerKeyOf(record.claim, waiver), expected: undefined, next }],
        deadline,
      );
      return { result: used ? "used" : "allowed", record };
    } catch (error) {
      return logStoreError(runtime, error);
    }
  }

  /** Makes the attempt that began a task unknown. False if the store fails. */
  async failTask(
    { key, claim }: { readonly key: string; readonly claim: string },
    failure: Pick<Unknown, "cause" | "error">,
    policy: Policy,
  ): Promise<boolean> {
    const { store, runtime } = this.deps;
    const deadline = store.now() + STORE_TIMEOUT;
    try {
      const found = await readUntilComplete(store, deadline, (snapshot) => snapshot.directWrite(key));
      if (found?.record.claim !== claim || found.record.state !== "applied" || found.record.confirmedBy)
        return true;
      const write = failedAs(found, failure, policy, store.now(), runtime.token());
      const change = { key, expected: found.entry.revision, next: write.entry };
      await store.swap([change], deadline, { kind: "settle", key, sentAt: write.record.sentAt, write });
      return true;
    } catch (error) {
      return logStoreError(runtime, error) ?? false;
    }
  }

  /** Notes a call that is not guarded, but may change something. */
  async noteCall(session: string, policy: Policy): Promise<void> {
    const { store, runtime } = this.deps;
    const now = store.now();
    await store
      .swap([sessionChange(session, policy, now, runtime.token())], now + STORE_TIMEOUT)
      .catch((error: unknown) => logStoreError(runtime, error));
  }

  /** The writes with this content of any of these callers. Undefined if the store fails. */
  async writesOf(owners: readonly Identity[], contentKey: string): Promise<OwnWrites | undefined> {
    const { store, runtime } = this.deps;
    return readUntilComplete(store, store.now() + STORE_TIMEOUT, (snapshot) => {
      const writes = owners.flatMap((owner) =>
        writesOf(owner, contentKey, snapshot).map((record) => ({ record, owner })),
      );
      return { now: snapshot.now, latestFirst: writes.sort((a, b) => b.record.sentAt - a.record.sentAt) };
    }).catch((error: unknown) => logStoreError(runtime, error));
  }

  /** Gives outcomes that are not yet saved `timeout` to reach the store. Returns how many did not. */
  async close(timeout: Ms): Promise<number> {
    const { leases, runtime, answers } = this.deps;
    for (let waited = 0; leases.open > 0 && waited < timeout; waited += 10) await sleep(runtime, 10);
    leases.abandoned = true;
    await answers.close();
    return leases.open;
  }
}

function isFirstOfItsContent(claimed: Claimed | undefined): boolean {
  const claim = claimed?.lease.claim;
  // A form's earlier writes may have had other bytes, and so lie in another content record.
  return !claim?.write.form && claim?.ownIndexes.some(({ key }) => key === claim.write.contentIndex) === true;
}

function attemptOf(write: Write, claimed: Claimed | undefined, onLimit: LiveAttempt["onLimit"]): LiveAttempt {
  const { requestId, minted } = claimed?.lease.claim.facts ?? write;
  return {
    requestId,
    minted,
    number: claimed?.attempt,
    resends: claimed?.resends,
    claim: claimed?.lease.claim.facts.claim,
    maySend: () => claimed?.lease.maySend() ?? true,
    onLimit,
  };
}
