import type { Change, Entry } from "../entry.ts";
import { listingOf } from "../listing.ts";
import { flightLimit, type Ms, type Policy } from "../policy.ts";
import { expiryOf, type WriteFacts, type WriteStatus } from "../record.ts";
import { factsText, recordText } from "../record-text.ts";
import { isBlank, type Write } from "../write.ts";
import { effectKeyOf } from "./effect-key.ts";
import { type ClaimTerms, planJoins } from "./indexes.ts";
import { planCallStarted } from "./later-calls.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";
import { planStarted } from "./undo.ts";

/** The right to send one attempt. It holds once the store has acknowledged all of `changes`. */
export interface Claim {
  readonly key: string;
  readonly facts: WriteFacts;
  /** The facts as each of its records repeats them. */
  readonly factsText: string;
  readonly write: Write;
  readonly policy: Policy;
  /** What it is recorded under, as a write that may undo others. */
  readonly topics: readonly string[];
  readonly changes: readonly Change[];
  /** The latest that the write can expire if this gateway falls silent. */
  readonly lastsUntil: Ms;
  /** The unknown write that this attempt sends again. */
  readonly resends: StoredWrite | undefined;
  /** What lay under the key before, to be put back if this attempt is refused. */
  readonly previous: Entry | undefined;
  /** The content record and the id record, where this claim began them. */
  readonly ownIndexes: readonly Change[];
  /** The changes that point its topics at it. */
  readonly started: readonly Change[];
  /** The record for which rival claims will race, if there can be any. */
  readonly contended: string | undefined;
}

/** The entry of an attempt's record in this state. */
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

/** `earlier` is the write that this attempt continues: an unknown one that is sent again, or one that was not applied. */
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
  // No record can lie under an id that was minted a moment ago.
  const found = write.minted && !earlier ? undefined : snapshot.entry(key);
  // A write that was not applied, and that this one does not retry, is not worth putting back.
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
    resent: resends && (true as const),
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
    // A crash between these steps must not leave the write unknown, for nothing was sent. So it is
    // first only reserved, and a reservation that expires is simply gone.
    const reserved = entryOf({ state: "reserved", leaseUntil: terms.deadline }, attempt, `${token}.r`);
    changes = [
      { ...take, next: reserved },
      ...changes.slice(1),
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
