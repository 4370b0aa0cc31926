import { type Claim, entryOf } from "./claim.ts";
import type { Change, Entry } from "./entry.ts";
import type { Ms } from "./policy.ts";
import type { AliasRecord, Layer, ResponseHead, WriteRecord } from "./records.ts";

export type Outcome = "applied" | "not-applied" | "unknown";

/** What became of one attempt. */
export type Result =
  | { readonly outcome: "not-applied" }
  | { readonly outcome: "unknown"; readonly layer: Layer; readonly cause: string }
  | {
      readonly outcome: "applied";
      readonly id: string | undefined;
      readonly created: readonly string[];
      readonly response: { readonly head: ResponseHead; readonly body: Uint8Array } | undefined;
    };

/** Only a status that proves that no work was done releases a claim. */
export function outcomeOf(status: number, notApplied: readonly number[]): Outcome {
  if (notApplied.includes(status)) return "not-applied";
  if ((status >= 200 && status < 300) || (status >= 301 && status <= 303)) return "applied";
  if (status === 307 || status === 308) return "not-applied";
  // A proxy behind the gateway sends 408 and 499 for requests that it has already passed on.
  const refused = status >= 400 && status < 500 && status !== 408 && status !== 499;
  return refused ? "not-applied" : "unknown";
}

/** Whether the write is still this claim's to settle: not resent, settled or forgotten meanwhile. */
export function stillHolds(claim: Claim, entry: Entry): boolean {
  const record = JSON.parse(entry.value) as WriteRecord | AliasRecord;
  return "leaseUntil" in record && record.claim === claim.facts.claim;
}

/**
 * Whether the first byte may still go out. A gateway that was held up past its lease must not send
 * where a probe may have found the write absent meanwhile, and let a retry through.
 */
export function maySend({ policy }: Claim, leaseUntil: Ms, now: Ms): boolean {
  return policy.probe?.absent === undefined || now < leaseUntil;
}

export function renewed(claim: Claim, now: Ms, revision: string): Entry {
  const { facts, policy } = claim;
  return entryOf({ state: "sending", leaseUntil: now + policy.lease, ...facts }, policy, revision);
}

/** What takes the claim's place. A refusal puts back what was there before. */
export function settled(claim: Claim, result: Result, now: Ms, revision: string): Entry | undefined {
  const { facts, policy, previous } = claim;
  switch (result.outcome) {
    case "not-applied":
      return previous && { ...previous, revision };
    case "unknown": {
      const { layer, cause } = result;
      return entryOf({ state: "unknown", since: now, layer, cause, ...facts }, policy, revision);
    }
    case "applied": {
      const { id, created, response } = result;
      const record = {
        state: "applied",
        since: now,
        id,
        created,
        response: response?.head,
        ...facts,
      } as const;
      return entryOf(record, policy, revision, response?.body);
    }
  }
}

/**
 * A content record is made to outlast the worst case. If no other write has joined it, it goes with a
 * refusal, and is cut short where that saves most of its life. This only saves space, so it is tried once.
 */
export function tidying(claim: Claim, result: Result, now: Ms, revision: string): Change[] {
  const { ownIndex, policy, previous } = claim;
  if (ownIndex?.next === undefined) return [];
  const { key, next } = ownIndex;
  if (result.outcome === "not-applied" && !previous)
    return [{ key, expected: next.revision, next: undefined }];
  const needed = Math.max(policy.window, policy.retention);
  if (result.outcome !== "applied" || needed > (next.expiresAt - now) / 2) return [];
  return [{ key, expected: next.revision, next: { ...next, revision, expiresAt: now + needed } }];
}
