import type { Change, Entry } from "../entry.ts";
import { listingOf } from "../listing.ts";
import { flightLimit, type Ms, type Policy } from "../policy.ts";
import { expiryOf, isRejection, type WriteFacts, type WriteStatus } from "../record.ts";
import { factsText, recordText } from "../record-text.ts";
import { isBlank, type Write } from "../write.ts";
import { effectKeyOf } from "./effect-key.ts";
import { type ClaimTerms, planJoins } from "./indexes.ts";
import { planCallStarted } from "./later-calls.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";
import { planStarted } from "./undo.ts";

/** The right to send one attempt. The attempt may be sent only after the store has acknowledged all of `changes`. */
export interface Claim {
  readonly key: string;
  readonly facts: WriteFacts;
  /** `facts`, serialised once for all the records that this attempt will store. */
  readonly factsText: string;
  readonly write: Write;
  readonly policy: Policy;
  /**
   * The topics under which this write is recorded, such as "Ann deleted branch b". If Ann later creates branch b again,
   * the recorded deletion shows that her request is a new write and not a retry.
   */
  readonly topics: readonly string[];
  readonly changes: readonly Change[];
  /**
   * When to stop trying to store this attempt's outcome. By this time the claim has expired from the store, even if its
   * lease was renewed for as long as possible.
   */
  readonly lastsUntil: Ms;
  /** The unknown write that this attempt sends again. */
  readonly resends: StoredWrite | undefined;
  /** The entry that this claim replaces. It is restored if the attempt turns out not to be applied. */
  readonly previous: Entry | undefined;
  /**
   * The changes that create a new index record for the write's content or for its request id. Changes that add the
   * write to an existing index record are not included.
   */
  readonly ownIndexes: readonly Change[];
  /**
   * The changes that record this write as started, under each of its `topics`. A later request can then find, say, a
   * DELETE that is still in flight. A tool call that may write is also recorded as its caller's latest call.
   */
  readonly started: readonly Change[];
  /** The key of the record that concurrent claims are most likely to conflict on, if there is one. */
  readonly contended: string | undefined;
}

/** Returns the store entry for an attempt with this status. */
export function entryOf(
  status: WriteStatus,
  attempt: Pick<Claim, "facts" | "factsText" | "policy">,
  revision: string,
  body?: Uint8Array,
): Entry {
  return {
    revision,
    value: recordText(attempt.factsText, status),
    body,
    expiresAt: expiryOf(status, attempt.policy),
    listing: listingOf(attempt.facts, status),
  };
}

/**
 * Plans the claim for an attempt. `earlier` is the write that the attempt continues, if any: an unknown write that is
 * sent again, or one that was not applied.
 */
export function planClaim(
  write: Write,
  snapshot: Snapshot,
  terms: ClaimTerms,
  earlier: StoredWrite | undefined,
): Claim {
  const { policy } = write;
  const { token } = terms;
  const key = earlier?.key ?? write.key;
  const resends = earlier?.record.state === "not-applied" ? undefined : earlier;
  // No record can exist under an id that was minted a moment ago, so the read is skipped.
  const found = write.minted && !earlier ? undefined : snapshot.entry(key);
  // A new write may reuse the request id of a write that was not applied, for example with a corrected body. The old
  // record is then overwritten and never restored.
  const previous = found && !earlier && snapshot.notApplied(key) ? undefined : found;
  const { requestId, minted, contentKey, caller, keyScheme, localId, holdsSecret, quoted } =
    earlier?.record ?? write;
  const firstClaimId = earlier && (earlier.record.firstClaimId ?? earlier.record.claimId);
  const { operation, action, shownResource: resource, route } = write;
  const facts = {
    requestId,
    minted,
    contentKey,
    caller,
    operation,
    action,
    resource,
    route,
    claimId: token,
    firstClaimId,
    sentAt: snapshot.now,
    probeHash: write.probeHash || undefined,
    variant: earlier?.record.variant ?? write.variant,
    form: earlier?.record.form ?? write.form?.key,
    keyScheme,
    quoted: quoted || undefined,
    localId: localId || undefined,
    holdsSecret: holdsSecret || undefined,
    call: write.call?.facts,
    program: write.guest?.program,
    blank: (write.guest && isBlank(write)) || undefined,
    resent: (earlier && !isRejection(earlier.record)) || undefined,
    receipt: write.receipt && `${write.receipt.prefix}.${effectKeyOf({ firstClaimId, claimId: token })}`,
  };

  const joins = planJoins(write, snapshot, key, terms);
  const topics = write.undo?.topics(joins.targetIsCrowded) ?? [];
  const started = planStarted(topics, key, policy, snapshot.now, token);
  if (write.call) started.push(...planCallStarted(write, key, snapshot.now, token));
  const attempt = { facts, factsText: factsText(facts), policy };
  const sending = entryOf({ state: "sending", leaseUntil: snapshot.now + policy.lease }, attempt, token);
  const expected = found?.revision;
  const take = { key, expected, next: sending, restartsCount: !resends, countsConflict: !expected };
  let changes: Change[] = [take, ...joins.all, ...started];
  if (!terms.atomic && !earlier) {
    // On a store that is not atomic, a crash can leave these changes half done. So the write is first stored as
    // `reserved`, a state that expires harmlessly after a crash.
    const reserved = entryOf({ state: "reserved", leaseUntil: terms.deadline }, attempt, `${token}.r`);
    changes = [
      { ...take, next: reserved },
      ...changes.slice(1),
      // The record changes to `sending` last. If it changed earlier, a crash partway through would make a write that
      // was never sent count as unknown.
      { key, expected: reserved.revision, next: sending },
    ];
  }
  const ownIndexes = joins.all.filter(
    (join) => join.next && !join.expected && (join.key === write.contentIndex || join.key === write.idIndex),
  );
  return {
    key,
    facts,
    factsText: attempt.factsText,
    write,
    policy,
    resends,
    topics,
    started,
    changes,
    lastsUntil: sending.expiresAt + flightLimit(policy),
    previous,
    ownIndexes,
    contended: joins.contended,
  };
}
