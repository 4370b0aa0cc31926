import { digest } from "../util/digest.ts";
import type { Execute, Verdict } from "./engine.ts";
import { unguardedAttempt } from "./engine.ts";
import type { Change } from "./entry.ts";
import type { Result } from "./outcome.ts";
import type { Ms } from "./policy.ts";
import { answerEntry, answerKeyOf, notesAnswers } from "./rules/answered.ts";
import { type Claim, planClaim } from "./rules/claim.ts";
import { effectKeyFrom } from "./rules/effect-key.ts";
import { type Duplicate, dependsOnOwnKeysOnly, type Plan, plan } from "./rules/plan.ts";
import { cleanupOf, settled } from "./rules/settle.ts";
import { Snapshot } from "./rules/snapshot.ts";
import { type KeyedEntry, readUntilComplete, type Store } from "./store.ts";
import type { Write } from "./write.ts";

/** A database connection with an open transaction. A node-postgres client fits this interface. */
export interface Queryable {
  query(text: string, values: unknown[]): PromiseLike<{ rows: unknown[] }>;
}

/** The store keys that a call in a transaction reads, and locks first, if its write is new. */
export type CallKeys = readonly [lastEffect: string, write: string, contentIndex: string, idIndex: string];

/**
 * Reads and writes the store's entries inside the caller's own database transaction, so that they commit together with
 * the call's effect. Its methods reject with the database's own errors.
 */
export interface Transaction extends Pick<Store, "now" | "read"> {
  /**
   * Runs `call` once no other transaction holds any of these keys, and no other call is using this transaction. It gets
   * the keys' entries, in the same order. If the keys cannot be locked, or `call` throws, only this call is rolled back,
   * and the transaction's earlier work is kept.
   */
  withLock<Value>(keys: CallKeys, call: (locked: readonly KeyedEntry[]) => Promise<Value>): Promise<Value>;
  put(changes: readonly Change[]): Promise<void>;
  /**
   * Runs `work`, and then stores `claim` and the changes that `outcomeOf` returns for its value. If `outcomeOf` returns
   * undefined, all that `work` did is rolled back instead. Call this only inside `withLock`.
   */
  runClaimed<Value>(
    claim: readonly Change[],
    work: () => Promise<Value>,
    outcomeOf: (value: Value) => readonly Change[] | undefined,
  ): Promise<Value>;
  /** Resolves when the other calls that have been started in this transaction have ended. */
  othersEnded(): Promise<void>;
}

const NO_DEADLINE = Number.POSITIVE_INFINITY;
/**
 * How long it is remembered that an effect key was used. No external service, such as a payment provider, remembers an
 * idempotency key for longer, so after this time the same key can safely be used again.
 */
const EFFECT_MEMORY: Ms = 90 * 86_400_000;

/**
 * Works like `Engine.run`, with the same rules, but inside the caller's transaction. The claim is never renewed, and
 * no write is left unknown, because a failure rolls the claim back together with the function's work.
 */
export async function runInTransaction<Value>(
  transaction: Transaction,
  write: Write,
  token: string,
  execute: Execute<Value>,
): Promise<Verdict<Value & { readonly result: Result }>> {
  let hasSucceeded = false;
  try {
    const verdict = await runInTurn(transaction, write, token, execute);
    hasSucceeded =
      verdict.kind === "executed" ? verdict.value.result.outcome === "applied" : verdict.kind === "replay";
    return verdict;
  } finally {
    // If the caller runs several calls with Promise.all, it rolls back as soon as one fails, and the others would go on
    // running outside the transaction. So a failed call waits for the others before it returns.
    if (!hasSucceeded) await transaction.othersEnded();
  }
}

function runInTurn<Value>(
  transaction: Transaction,
  write: Write,
  token: string,
  execute: Execute<Value>,
): Promise<Verdict<Value & { readonly result: Result }>> {
  const lastEffect = lastEffectKeyOf(write);
  return transaction.withLock([lastEffect, write.key, write.contentIndex, write.idIndex], async (locked) => {
    const { claim, decision, alias } = await planCall(transaction, write, token, locked);
    if (alias) await transaction.put([alias]);
    // In a transaction, no request waits and no write is unknown. So if there is no claim, the decision can only be a
    // replay or a refusal.
    if (!claim) return { ...decision, attempt: 2, now: transaction.now() } as Duplicate;

    const [predecessor] = locked;
    let isKeyUsed = false;
    const effectKey = (): string => {
      isKeyUsed = true;
      return effectKeyFrom(`${lastEffect} ${predecessor.entry?.value ?? ""}`);
    };
    const outcomeOf = ({ result }: { result: Result }): Change[] | undefined => {
      if (result.outcome !== "applied") return undefined;
      const now = transaction.now();
      const next = { revision: token, value: JSON.stringify(token), expiresAt: now + EFFECT_MEMORY };
      const effect = isKeyUsed ? [{ key: lastEffect, expected: undefined, next }] : [];
      return [...appliedChanges(claim, result, now), ...effect];
    };
    const attempt = { ...unguardedAttempt(write), number: 1, claimId: token, effectKey };
    const value = await transaction.runClaimed(claim.changes, () => execute(attempt), outcomeOf);
    return { kind: "executed", value };
  });
}

/** Plans a call from the entries that its lock has returned, and reads more only if the rules ask for them. */
function planCall(
  transaction: Transaction,
  write: Write,
  token: string,
  locked: readonly KeyedEntry[],
): Plan | Promise<Plan> {
  const terms = { token, atomic: true, deadline: NO_DEADLINE, crowded: false };
  if (dependsOnOwnKeysOnly(write) && locked.every(({ entry }) => entry === undefined)) {
    const claim = planClaim(write, Snapshot.ofEmptyStore(transaction.now()), terms, undefined);
    return { claim, met: undefined, alias: undefined };
  }
  const rule = (snapshot: Snapshot): Plan | undefined => plan(write, snapshot, { waitUntil: 0 }, terms);
  return readUntilComplete(transaction, NO_DEADLINE, rule, locked);
}

/**
 * Returns the key of the entry from which a call's effect key is computed. A rollback leaves no record, so a retry can
 * get the same effect key only by computing it from the call itself. But a deliberate repeat needs a new one. So this
 * entry's value goes into the computation too, and changes whenever an equal call uses its effect key and commits.
 */
function lastEffectKeyOf({ tenant, caller, contentKey, requestId, minted, idMeansNew }: Write): string {
  return `e:${digest([tenant, caller, contentKey, !minted && idMeansNew ? requestId : ""])}`;
}

function appliedChanges(claim: Claim, result: Result, now: Ms): Change[] {
  const { key, policy, facts } = claim;
  const changes = [
    { key, expected: facts.claimId, next: settled(claim, result, now, facts.claimId) },
    ...cleanupOf(claim, result, now, facts.claimId),
  ];
  // A function's caller always gets its value, so the call counts as answered at once.
  const answer = {
    key: answerKeyOf(facts.claimId),
    expected: undefined,
    next: answerEntry(now, policy, facts.claimId),
  };
  return notesAnswers(policy) ? [...changes, answer] : changes;
}
