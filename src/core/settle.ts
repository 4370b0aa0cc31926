import { encoder } from "../key/utf8.ts";
import { type Claim, entryIn, entryOf } from "./claim.ts";
import type { Change, Entry } from "./entry.ts";
import type { NotKnownApplied, Outcome } from "./outcome.ts";
import type { Ms, Policy } from "./policy.ts";
import {
  type AliasRecord,
  type Applied,
  type Findable,
  factsOf,
  type Seal,
  type StoredHead,
  settledAt,
  type Unknown,
  type WriteRecord,
  type WriteStatus,
} from "./records.ts";
import { sessionChange } from "./session.ts";
import type { StoredWrite } from "./snapshot.ts";
import { createdPaths, planFinished, topicsOfUpdate } from "./undo.ts";

/** It has a `head`, unless that is inside the sealed `body`. */
export interface KeptAnswer {
  readonly head?: StoredHead;
  readonly seal?: Seal;
  readonly body: Uint8Array;
}

/** What became of one attempt. */
export type Result =
  /** `response` is the error of a tool. */
  | (NotKnownApplied & { readonly response?: KeptAnswer; readonly error?: string })
  | {
      readonly outcome: "applied";
      readonly id: string | undefined;
      readonly created: readonly string[];
      readonly response: KeptAnswer | undefined;
      /** The caller can no longer be given this answer. */
      readonly lost?: boolean;
      /** The answer is only the handle of a task. */
      readonly deferred?: boolean;
    };

/**
 * Whether this claim may put its `outcome` (a renewal has none) in the place of `entry`: not if the write was resent or settled meanwhile.
 * But where an operator has freed it and no retry has come yet, the API's word that it was applied stops one.
 */
export function mayRecord(claim: Claim, outcome: Outcome | undefined, entry: Entry | undefined): boolean {
  if (entry === undefined) return outcome === "applied";
  const record = JSON.parse(entry.value) as WriteRecord | AliasRecord;
  if (record.state === "alias" || record.state === "applied") return false;
  // This claim's own `unknown` gives way to its late answer.
  const open = record.state !== "unknown" || (outcome !== undefined && outcome !== "unknown");
  return open && record.claim === claim.facts.claim;
}

/**
 * Whether the first byte may still go out. A gateway that was held up past its lease must not send,
 * because a probe or an operator may have found the write absent meanwhile, and let a retry through.
 */
export function maySend(leaseUntil: Ms, now: Ms): boolean {
  return now < leaseUntil;
}

export function renewed(claim: Claim, now: Ms, revision: string): Entry {
  return entryIn({ state: "sending", leaseUntil: now + claim.policy.lease }, claim, revision);
}

/** What takes the claim's place. A refusal puts back what was there before, which may be no write. */
export function settled(
  claim: Claim,
  result: Result,
  now: Ms,
  revision: string,
): { entry?: Entry; write?: StoredWrite<Findable> } {
  const { key, facts, previous } = claim;
  if (result.outcome === "not-applied") {
    if (previous === undefined) return {};
    const entry = { ...previous, revision };
    const record = JSON.parse(entry.value) as WriteRecord | AliasRecord;
    return { entry, write: record.state === "alias" ? undefined : { key, entry, record } };
  }
  const { response } = result;
  const status: WriteStatus =
    result.outcome === "applied"
      ? {
          state: "applied",
          since: now,
          id: result.id,
          created: result.created,
          lost: result.lost || undefined,
          deferred: result.deferred || undefined,
          response: response?.head,
          seal: response?.seal,
        }
      : {
          state: "unknown",
          since: now,
          layer: result.layer,
          cause: result.cause,
          error: result.error,
          response: response?.head,
          seal: response?.seal,
        };
  const entry = entryIn(status, claim, revision, response?.body);
  const { requestId, contentKey, sentAt } = facts;
  return { entry, write: { key, entry, record: Object.assign(status, { requestId, contentKey, sentAt }) } };
}

/** Records a write that was not refused under its topics, and in its session. */
export function undoRecordsOf(claim: Claim, result: Result, now: Ms, revision: string): Change[] {
  if (result.outcome === "not-applied") return [];
  const asUpdate = result.outcome === "applied" ? topicsOfUpdate(claim.write, result.id) : [];
  const topics = asUpdate.length > 0 ? claim.topics.concat(asUpdate) : claim.topics;
  const finished = planFinished(topics, claim.facts, claim.policy, now, revision);
  const { session } = claim.write;
  return session === undefined
    ? finished
    : [...finished, sessionChange(session, claim.policy, now, revision)];
}

/**
 * A content or id record is made to outlast the worst case. If no other write has joined it, it goes with a
 * refusal, and is cut short where that saves most of its life. This only saves space, so it is tried once.
 */
export function cleanupOf(claim: Claim, result: Result, now: Ms, revision: string): Change[] {
  const { ownIndexes, policy, previous } = claim;
  if (result.outcome === "not-applied" && !previous) {
    const own = [...ownIndexes, ...claim.started];
    return own.map(({ key, next }) => ({ key, expected: next?.revision, next: undefined }));
  }
  if (result.outcome !== "applied" || claim.write.session !== undefined) return [];
  const needed = Math.max(policy.window, policy.retention);
  return ownIndexes.flatMap(({ key, next }) =>
    next && needed <= (next.expiresAt - now) / 2
      ? { key, expected: next.revision, next: { ...next, revision, expiresAt: now + needed } }
      : [],
  );
}

/** A call that was stored as applied with the handle of a task, once that task has failed. */
export function failedAs(
  { key, record: before }: StoredWrite,
  { cause, error }: Pick<Unknown, "cause" | "error">,
  policy: Policy,
  now: Ms,
  revision: string,
): StoredWrite {
  const record: WriteRecord = {
    ...factsOf(before),
    state: "unknown",
    since: now,
    layer: "upstream",
    cause,
    error,
  };
  return { key, record, entry: entryOf(record, policy, revision) };
}

/** An unknown write as applied, with an answer that stands in for the one that was lost. */
export function confirmedAs(
  unknown: StoredWrite,
  { id, confirmedBy }: Pick<Applied, "id" | "confirmedBy">,
  policy: Policy,
  now: Ms,
  revision: string,
): StoredWrite {
  const before = unknown.record;
  const body = encoder.encode(`{"id":${id ?? null},"replayed":true}`);
  const record: WriteRecord = {
    ...factsOf(before),
    state: "applied",
    since: now,
    id,
    created: createdPaths(before, policy, id),
    response: {
      status: 200,
      headers: ["Content-Type", "application/json", "Content-Length", String(body.length)],
    },
    lost: true,
    confirmedBy,
    unknownSince: (before.state === "applied" && before.unknownSince) || settledAt(before),
  };
  const entry = entryOf(record, policy, revision, body);
  // Whoever confirms it may not have the settings under which it was stored.
  const expiresAt = Math.max(entry.expiresAt, unknown.entry.expiresAt);
  return { key: unknown.key, entry: { ...entry, expiresAt }, record };
}
