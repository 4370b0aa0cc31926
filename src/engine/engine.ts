import { Admission, type EngineDeps, type Prober, type Stopped } from "./admission.ts";
import { KeyedMutex } from "./keyed-mutex.ts";
import type { LiveAttempt } from "./lease.ts";
import { Lease } from "./lease.ts";
import { Marks } from "./marks.ts";
import type { Result } from "./outcome.ts";
import { goesOnWithoutStore, type Ms, type Policy, runLimitOf } from "./policy.ts";
import { RecentContents } from "./recent-contents.ts";
import type { ToolFailure, WriteRecord } from "./record.ts";
import { isMarked, type Mark } from "./rules/answered.ts";
import type { Claim } from "./rules/claim.ts";
import { effectKeyFrom } from "./rules/effect-key.ts";
import { planCallEnded } from "./rules/later-calls.ts";
import { writesOf } from "./rules/matches.ts";
import { failedAs } from "./rules/settle.ts";
import { keyInTicket, permissionOf, planPermission, type Redeemed } from "./rules/tickets.ts";
import { logStoreError, type Runtime, sleep } from "./runtime.ts";
import { readUntilComplete, STORE_TIMEOUT, type Store } from "./store.ts";
import { Waiters } from "./waiters.ts";
import type { Identity, Write } from "./write.ts";

/** Performs the write, and returns what became of it. */
export type Execute<Value> = (attempt: LiveAttempt) => Promise<Value & { readonly result: Result }>;

export type Verdict<Value> = Stopped | { readonly kind: "executed"; readonly value: Value };

export interface OwnWrites {
  readonly now: Ms;
  readonly latestFirst: readonly { readonly record: WriteRecord; readonly owner: Identity }[];
}

const THREW: Result = { outcome: "unknown", layer: "gateway", cause: "internal error" };

/** Lets each write through once. */
export class Engine {
  private readonly deps: EngineDeps;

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
      recent: new RecentContents(),
      marks: new Marks(store, runtime),
    };
  }

  /** The store's clock. */
  now(): Ms {
    return this.deps.store.now();
  }

  /**
   * Claims the write, calls `execute` to perform it, and stores its result, unless the request is stopped. If `execute`
   * throws, the write becomes unknown, and the error is rethrown.
   */
  async run<Value>(write: Write, execute: Execute<Value>, prober?: Prober): Promise<Verdict<Value>> {
    const lease = await new Admission(this.deps, write, prober).admit();
    if (!(lease instanceof Lease)) return this.withoutClaim(write, lease, execute);
    let result = THREW;
    try {
      const value = await execute(lease);
      result = value.result;
      return { kind: "executed", value };
    } finally {
      if (result.outcome === "not-applied" && !isFirstOfItsContent(lease.planned))
        this.deps.marks.addFailure(write);
      await lease.settle(result);
    }
  }

  private withoutClaim<Value>(
    write: Write,
    stopped: Stopped,
    execute: Execute<Value>,
  ): Stopped | Promise<Verdict<Value>> {
    // During a store outage, the route's settings may let the write run without a claim.
    if (stopped.kind === "store_unavailable" && goesOnWithoutStore(write.policy, stopped.suspect))
      return this.runUnguarded(write, execute);
    if (stopped.kind === "store_unavailable" || stopped.kind === "overloaded")
      this.deps.marks.addFailure(write);
    return stopped;
  }

  private async runUnguarded<Value>(write: Write, execute: Execute<Value>): Promise<Verdict<Value>> {
    const { runtime, marks } = this.deps;
    const attempt = unguardedAttempt(write);
    const stopTimer = runtime.after(runLimitOf(write.policy), () => attempt.onLimit?.());
    const value = await execute(attempt).finally(stopTimer);
    if (value.result.outcome === "not-applied") marks.addFailure(write);
    return { kind: "executed", value };
  }

  /** Stores a fact about an attempt, such as that its answer was delivered, unless `cancelled` resolves to true. */
  mark(claimId: string, policy: Policy, mark: Mark, at = this.now(), cancelled?: Promise<boolean>): void {
    this.deps.marks.add(claimId, policy, at, cancelled, mark);
  }

  /**
   * Redeems a ticket, so that the refused tool call may run when it is made again. Returns undefined if the store
   * fails.
   */
  async redeem(
    ticket: string,
    caller: string,
    /** Returns the policy of the write that the ticket names, or undefined if that write's route takes no tickets. */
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
      const permission = found && permissionOf(ticket, found, caller);
      const policy = permission && policyOf(found.record);
      if (!policy) return { result: "invalid" };
      const { record } = found;
      const changes = planPermission(permission, record, policy, store.now(), runtime.token());
      return { result: (await store.swap(changes, deadline)) ? "used" : permission, record };
    } catch (error) {
      return logStoreError(runtime, error);
    }
  }

  /**
   * Changes a tool call's outcome from applied to unknown, because the MCP task that it started has failed. Returns
   * false if the store fails.
   */
  async failTask(
    { key, claimId }: { readonly key: string; readonly claimId: string },
    failure: ToolFailure,
    policy: Policy,
  ): Promise<boolean> {
    const { store, runtime, marks } = this.deps;
    const deadline = store.now() + STORE_TIMEOUT;
    try {
      const found = await readUntilComplete(marks, deadline, (snapshot) => {
        const write = snapshot.directWrite(key);
        // The outcome stays `applied` if the caller has already received the task's final result.
        return write && !isMarked(write.record, "answered", snapshot) ? write : undefined;
      });
      if (found?.record.claimId !== claimId || found.record.state !== "applied" || found.record.confirmedBy)
        return true;
      // The call was stored as applied when the tool returned the task's id. The task has now failed, so the outcome
      // becomes unknown.
      const write = failedAs(found, failure, policy, store.now(), runtime.token());
      const change = { key, expected: found.entry.revision, next: write.entry };
      await store.swap([change], deadline, { kind: "outcome", key, attempt: write.record });
      return true;
    } catch (error) {
      return logStoreError(runtime, error) ?? false;
    }
  }

  /**
   * Records that a caller made an unguarded tool call that may have changed something. This helps to tell repeats from
   * retries. For example, if an agent runs tests, edits a file and runs the tests again, the second run is probably
   * deliberate.
   */
  async noteCall(agent: string, policy: Policy): Promise<void> {
    const { store, runtime } = this.deps;
    const now = store.now();
    await store
      .swap([planCallEnded(agent, { sentAt: now, at: now }, policy, runtime.token())], now + STORE_TIMEOUT)
      .catch((error: unknown) => logStoreError(runtime, error));
  }

  /** Returns the writes with this content by any of these callers, or undefined if the store fails. */
  async writesOf(owners: readonly Identity[], contentKey: string): Promise<OwnWrites | undefined> {
    const { store, runtime } = this.deps;
    return readUntilComplete(store, store.now() + STORE_TIMEOUT, (snapshot) => {
      const writes = owners.flatMap((owner) =>
        writesOf(owner, contentKey, snapshot).map((record) => ({ record, owner })),
      );
      return { now: snapshot.now, latestFirst: writes.sort((a, b) => b.record.sentAt - a.record.sentAt) };
    }).catch((error: unknown) => logStoreError(runtime, error));
  }

  /** Waits up to `timeout` for unsaved outcomes to reach the store. Returns how many are still unsaved. */
  async close(timeout: Ms): Promise<number> {
    const { leases, runtime, marks } = this.deps;
    for (let waited = 0; leases.open > 0 && waited < timeout; waited += 10) await sleep(runtime, 10);
    leases.abandoned = true;
    await marks.close();
    return leases.open;
  }
}

/** Whether no earlier write with this content is stored. That is so if the claim created the content's index record. */
function isFirstOfItsContent({ write, ownIndexes }: Claim): boolean {
  // For a form body, a new index record proves nothing. The same fields may have been sent before in another encoding,
  // and so be listed in another index record.
  return !write.form && ownIndexes.some(({ key }) => key === write.contentIndex);
}

/** Returns an attempt for a write that is sent without a claim. */
export function unguardedAttempt({
  key,
  requestId,
  minted,
}: Pick<Write, "key" | "requestId" | "minted">): LiveAttempt {
  return {
    key,
    requestId,
    minted,
    number: undefined,
    resends: undefined,
    claimId: undefined,
    receipt: undefined,
    onLimit: undefined,
    onClaimEnded: undefined,
    maySend: () => true,
    // Without a claim, the effect key is derived from the write's store key. A retry therefore gets the same effect key
    // only if it has the same request id.
    effectKey: () => effectKeyFrom(key),
  };
}
