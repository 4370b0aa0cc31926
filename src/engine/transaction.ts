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

/**
 * The store keys that are locked and read first when `once` runs inside the caller's database transaction. A new write
 * normally needs to read no other keys.
 */
export type CallKeys = readonly [lastEffect: string, write: string, contentIndex: string, idIndex: string];

/**
 * Reads and writes the store's entries inside the caller's own database transaction, so that they commit together with
 * the call's effect. Its methods reject with the database's own errors.
 */
export interface Transaction extends Pick<Store, "now" | "read"> {
  /**
   * Locks the keys, and runs `call` with their entries, in the order of `keys`. Calls of `withLock` in one transaction
   * run one at a time. If one fails, only its own work is rolled back.
   */
  withLock<Value>(keys: CallKeys, call: (locked: readonly KeyedEntry[]) => Promise<Value>): Promise<Value>;
  put(changes: readonly Change[]): Promise<void>;
  /**
   * Runs `work`, and passes its value to `outcomeOf`. If `outcomeOf` returns changes, they are stored together with
   * `claim`. If it returns undefined, everything that `work` did is rolled back. Call this only inside `withLock`.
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
 * How long the gateway remembers that an effect key was used. After this time the key can safely be used again, because
 * no external service, such as a payment provider, remembers an idempotency key for longer.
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
    // A failure is reported only after the transaction's other calls have ended. Otherwise an application that uses
    // Promise.all would roll back at once, and those calls would run on outside the transaction.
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
    // In a transaction, the rules never make a call wait, and no write is left unknown. So if there is no claim, the
    // decision can only be to replay or refuse a duplicate.
    if (!claim) return { ...decision, attempt: 2, now: transaction.now() } as Duplicate;

    const [predecessor] = locked;
    let isKeyUsed = false;
    const effectKey = (): string => {
      isKeyUsed = true;
      // A retry after a rollback must get the same effect key. Saving the key would not work, because the rollback
      // would erase it. So the key is derived from the entry at `lastEffect`, which changes only when a call commits.
      return effectKeyFrom(`${lastEffect} ${predecessor.entry?.value ?? ""}`);
    };
    const outcomeOf = ({ result }: { result: Result }): Change[] | undefined => {
      if (result.outcome !== "applied") return undefined;
      const now = transaction.now();
      const next = { revision: token, value: JSON.stringify(token), expiresAt: now + EFFECT_MEMORY };
      // The call was applied, so its effect key must not be used again. Changing the `lastEffect` entry gives a later
      // repeat a new effect key.
      const effect = isKeyUsed ? [{ key: lastEffect, expected: undefined, next }] : [];
      return [...appliedChanges(claim, result, now), ...effect];
    };
    const attempt = { ...unguardedAttempt(write), number: 1, claimId: token, effectKey };
    const value = await transaction.runClaimed(claim.changes, () => execute(attempt), outcomeOf);
    return { kind: "executed", value };
  });
}

/**
 * Plans a call. `locked` holds the entries that were read when the call's keys were locked. Further entries are read
 * only if the rules need them.
 */
function planCall(
  transaction: Transaction,
  write: Write,
  token: string,
  locked: readonly KeyedEntry[],
): Plan | Promise<Plan> {
  const terms = { token, atomic: true, deadline: NO_DEADLINE, inLongQueue: false };
  if (dependsOnOwnKeysOnly(write) && locked.every(({ entry }) => entry === undefined)) {
    const claim = planClaim(write, Snapshot.ofEmptyStore(transaction.now()), terms, undefined);
    return { claim, met: undefined, alias: undefined };
  }
  const rule = (snapshot: Snapshot): Plan | undefined => plan(write, snapshot, { waitUntil: 0 }, terms);
  return readUntilComplete(transaction, NO_DEADLINE, rule, locked);
}

/**
 * Returns the store key of an entry that all equal calls share. The entry identifies the last of them that used an
 * effect key and committed. The next call's effect key is computed from that entry.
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
  // The write is a function call in this process, so its return value cannot get lost on the way to the caller. The
  // write is therefore marked as answered at once.
  const answer = {
    key: answerKeyOf(facts.claimId),
    expected: undefined,
    next: answerEntry(now, policy, facts.claimId),
  };
  return notesAnswers(policy) ? [...changes, answer] : changes;
}
