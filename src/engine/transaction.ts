import type { Execute, Verdict } from "./engine.ts";
import { unguardedAttempt } from "./engine.ts";
import type { Change } from "./entry.ts";
import { answerEntry, answerKeyOf, notesAnswers } from "./rules/answered.ts";
import { type Duplicate, plan } from "./rules/plan.ts";
import { cleanupOf, settled } from "./rules/settle.ts";
import { readUntilComplete, type Store } from "./store.ts";
import type { Write } from "./write.ts";

/** A connection inside an open transaction, as node-postgres has it. */
export interface Queryable {
  query(text: string, values: unknown[]): PromiseLike<{ rows: unknown[] }>;
}

/** Entries that commit with the effect, in the caller's own transaction. Its errors are the database's. */
export interface Transaction extends Pick<Store, "now" | "read"> {
  /** Waits until no other transaction holds these keys, and holds them to the end of this one. */
  lock(keys: readonly string[]): Promise<void>;
  put(changes: readonly Change[]): Promise<void>;
  /** Makes sure that the transaction can only be rolled back. */
  doom(): Promise<void>;
}

const NO_DEADLINE = Number.POSITIVE_INFINITY;

/** As `Engine.run`, with the same rules. It needs no lease, and leaves no write unknown, because a failure leaves no trace. */
export async function runInTransaction<Value>(
  transaction: Transaction,
  write: Write,
  token: string,
  execute: Execute<Value>,
): Promise<Verdict<Value>> {
  await transaction.lock([write.key, write.contentIndex, write.idIndex]);
  const terms = { token, atomic: true, deadline: NO_DEADLINE, crowded: false };
  const { step, alias } = await readUntilComplete(transaction, NO_DEADLINE, (snapshot) =>
    plan(write, snapshot, { waitUntil: 0 }, terms),
  );
  if (alias) await transaction.put([alias]);
  // With no time to wait and nothing unknown, every other step is an answer.
  if (step.kind !== "send") return { ...step, attempt: 2, now: transaction.now() } as Duplicate;

  const { claim } = step;
  await transaction.put(claim.changes);
  const value = await execute({ ...unguardedAttempt(write), number: 1, claim: token });
  const { result } = value;
  const now = transaction.now();
  if (result.outcome === "unknown") await transaction.doom();
  else {
    const outcome = { key: claim.key, expected: token, next: settled(claim, result, now, token) };
    const changes = [outcome, ...cleanupOf(claim, result, now, token)];
    if (result.outcome === "applied" && notesAnswers(write.policy))
      changes.push({
        key: answerKeyOf(token),
        expected: undefined,
        next: answerEntry(now, write.policy, token),
      });
    await transaction.put(changes);
  }
  return { kind: "executed", value };
}
