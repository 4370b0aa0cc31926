import type { Change, Entry } from "../entry.ts";
import { listingOf } from "../listing.ts";
import type { KeptAnswer, Outcome, Result } from "../outcome.ts";
import type { Ms, Policy } from "../policy.ts";
import {
  type Applied,
  expiryOf,
  type NotAppliedStatus,
  settledAt,
  type ToolFailure,
  type WriteStatus,
} from "../record.ts";
import { factsText, parseRecord } from "../record-text.ts";
import { type Claim, entryOf } from "./claim.ts";
import { planCallEnded } from "./later-calls.ts";
import { remembersRejection } from "./not-applied.ts";
import type { StoredWrite } from "./snapshot.ts";
import { writeIn } from "./snapshot.ts";
import { planFinished } from "./undo.ts";

/**
 * Whether the attempt that holds `claim` may still store `outcome` in place of `entry`. An undefined `outcome` stands
 * for a renewal of the lease.
 */
export function mayRecord(claim: Claim, outcome: Outcome | undefined, entry: Entry | undefined): boolean {
  const record = entry && parseRecord(entry.value);
  // If the write was declared not applied, or its entry is gone, only a late success may be stored. Storing it keeps a
  // retry from applying the write again.
  if (record === undefined || record.state === "not-applied") return outcome === "applied";
  if (record.state === "alias" || record.state === "applied") return false;
  // An attempt that timed out is stored as `unknown`, but its answer may still arrive. So an `unknown` record may be
  // overwritten, but only with the outcome `applied` or `not-applied`.
  const open = record.state !== "unknown" || (outcome !== undefined && outcome !== "unknown");
  // A different claim id means that the write has been resent, so the entry now belongs to the newer attempt.
  return open && record.claimId === claim.facts.claimId;
}

/** Whether the gateway may still start sending the write to the API. */
export function maySend(leaseUntil: Ms, now: Ms): boolean {
  // Once the lease has run out, a probe or an operator may have freed the write and let a retry through. A stalled
  // gateway that sent the write after that could apply it twice.
  return now < leaseUntil;
}

export function renewed(claim: Claim, now: Ms, revision: string): Entry {
  return entryOf({ state: "sending", leaseUntil: now + claim.policy.lease }, claim, revision);
}

/** Returns the entry that replaces the claim once the result is known, or undefined if the key is to be deleted. */
export function settled(claim: Claim, result: Result, now: Ms, revision: string): Entry | undefined {
  if (result.outcome === "not-applied") {
    const status = rememberedAs(claim, result, now);
    return status ? entryOf(status, claim, revision) : putBack(claim, revision);
  }
  const { head: response, seal, body } = result.response ?? {};
  const status: WriteStatus =
    result.outcome === "applied"
      ? {
          state: "applied",
          since: now,
          id: result.id,
          created: result.created,
          lost: result.lost || undefined,
          deferred: result.deferred || undefined,
          response,
          seal,
        }
      : {
          state: "unknown",
          since: now,
          layer: result.layer,
          cause: result.cause,
          error: result.error,
          definite: result.definite || undefined,
          response,
          seal,
        };
  return entryOf(status, claim, revision, body);
}

/**
 * Returns the status to store for an attempt that was not applied, or undefined if the attempt leaves no record of its
 * own.
 */
function rememberedAs(
  { write, previous, resends }: Claim,
  { provedBy }: Extract<Result, { outcome: "not-applied" }>,
  since: Ms,
): NotAppliedStatus | undefined {
  // A void proves only that this attempt was not applied. If an earlier attempt is unknown (`resends`), the write must
  // stay unknown, so the void is not stored.
  const keepsVoid = provedBy === "void" && !resends;
  // If the claim replaced an older record (`previous`), the rejection is not stored, because the older record will be
  // put back.
  const keepsRejection = provedBy === "rejection" && !previous && remembersRejection(write);
  // `provedBy` is undefined if the attempt was never sent.
  return provedBy && (keepsVoid || keepsRejection) ? { state: "not-applied", since, provedBy } : undefined;
}

function putBack({ key, previous }: Claim, revision: string): Entry | undefined {
  const record = previous && writeIn(key, previous)?.record;
  return previous && { ...previous, revision, listing: record && listingOf(record, record) };
}

/**
 * Returns the store changes which record that this write may have undone others. For example, once a DELETE of an order
 * is recorded, the POST that created the order may be sent again.
 */
export function undoRecordsOf(claim: Claim, result: Result, now: Ms, revision: string): Change[] {
  if (result.outcome === "not-applied") return [];
  const asUpdate = (result.outcome === "applied" && claim.write.undo?.topicsOnceApplied(result.id)) || [];
  const topics = asUpdate.length > 0 ? claim.topics.concat(asUpdate) : claim.topics;
  const finished = planFinished(topics, claim.facts, claim.policy, now, revision);
  const { call } = claim.write;
  // A tool call that may write is also recorded as its caller's most recently ended call.
  if (!call?.mayWrite) return finished;
  return [
    ...finished,
    planCallEnded(call.agent, { sentAt: claim.facts.sentAt, at: now }, claim.policy, revision),
  ];
}

/**
 * Returns changes that save space in the store after an attempt. They are not needed for correctness, so they are tried
 * only once.
 */
export function cleanupOf(claim: Claim, result: Result, now: Ms, revision: string): Change[] {
  const { ownIndexes, policy, previous } = claim;
  if (result.outcome === "not-applied" && !previous) {
    const status = rememberedAs(claim, result, now);
    const expiresAt = status && expiryOf(status, policy);
    // The write was not applied, so the entries that announced its start are deleted. If the write's record is not kept
    // (`expiresAt` is undefined), the index records that its claim created are deleted too.
    const gone = (expiresAt ? claim.started : [...ownIndexes, ...claim.started]).map(({ key, next }) => ({
      key,
      expected: next?.revision,
      next: undefined,
    }));
    return expiresAt ? [...cutShort(ownIndexes, expiresAt, now, revision), ...gone] : gone;
  }
  if (result.outcome !== "applied" || claim.write.call !== undefined) return [];
  return cutShort(ownIndexes, now + Math.max(policy.window, policy.retention), now, revision);
}

/**
 * Makes the index records that a claim created expire earlier, at `expiresAt`. The claim was made before the outcome
 * was known, so it gave them the longest lifetime that any outcome could need.
 */
function cutShort(indexes: readonly Change[], expiresAt: Ms, now: Ms, revision: string): Change[] {
  const changes: Change[] = [];
  // The expiry is changed only if that at least halves the record's remaining lifetime.
  for (const { key, next } of indexes)
    if (next && expiresAt - now <= (next.expiresAt - now) / 2)
      // `expected` ensures that a record is left alone if another write has changed it since the claim.
      changes.push({ key, expected: next.revision, next: { revision, value: next.value, expiresAt } });
  return changes;
}

/**
 * An MCP server may answer a tool call with a handle, and finish the work later as a task. The call is stored as
 * applied when the handle arrives. If the task then fails, this function returns the stored write with its outcome
 * changed to unknown.
 */
export function failedAs(
  before: StoredWrite,
  { cause, error, definite }: ToolFailure,
  policy: Policy,
  now: Ms,
  revision: string,
): StoredWrite {
  return rewritten(
    before,
    { state: "unknown", since: now, layer: "upstream", cause, error, definite },
    policy,
    revision,
  );
}

/** What a probe, a receipt or an operator has found out about an unknown write that proved to be applied. */
export interface Confirmation extends Pick<Applied, "id" | "confirmedBy"> {
  /** The answer to replay to the write's retries, if it is known. */
  readonly response?: KeptAnswer;
}

/** Returns an unknown write, rewritten as applied. */
export function confirmedAs(
  unknown: StoredWrite,
  { id, confirmedBy, response }: Confirmation,
  policy: Policy,
  now: Ms,
  revision: string,
): StoredWrite {
  const before = unknown.record;
  const status: Applied = {
    state: "applied",
    since: now,
    id,
    response: response?.head,
    seal: response?.seal,
    lost: true,
    confirmedBy,
    unknownSince: (before.state === "applied" && before.unknownSince) || settledAt(before),
  };
  const { key, entry, record } = rewritten(unknown, status, policy, revision, response?.body);
  // The record keeps at least its old expiry. This gateway may be set to keep records for less time than the gateway
  // that sent the write, and must not cut that time short.
  return { key, record, entry: { ...entry, expiresAt: Math.max(entry.expiresAt, unknown.entry.expiresAt) } };
}

/** Returns an unknown write, rewritten as not applied, so that its next retry is sent. */
export function freedAs(
  unknown: StoredWrite,
  provedBy: NotAppliedStatus["provedBy"],
  policy: Policy,
  now: Ms,
  revision: string,
): StoredWrite {
  return rewritten(unknown, { state: "not-applied", since: now, provedBy }, policy, revision);
}

function rewritten(
  { key, record: facts }: StoredWrite,
  status: WriteStatus,
  policy: Policy,
  revision: string,
  body?: Uint8Array,
): StoredWrite {
  return writeIn(
    key,
    entryOf(status, { facts, factsText: factsText(facts), policy }, revision, body),
  ) as StoredWrite;
}
