import type { OwnVerdict } from "./decide.ts";
import type { Change, Entry } from "./entry.ts";
import { type ClaimTerms, planJoins } from "./indexes.ts";
import { flightLimit, type Ms, type Policy } from "./policy.ts";
import {
  type AliasRecord,
  expiryOf,
  type WriteFacts,
  type WriteRecord,
  type WriteStatus,
} from "./records.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";
import { planStarted, topicsOf } from "./undo.ts";
import type { Write } from "./write.ts";

/** The right to send one attempt. It holds once the store has acknowledged all of `changes`. */
export interface Claim {
  readonly key: string;
  readonly facts: WriteFacts;
  /** As JSON text, which each of its records repeats. */
  readonly factsText: string;
  readonly write: Write;
  readonly policy: Policy;
  /** What it is recorded under, as a write that may undo others. */
  readonly topics: readonly string[];
  readonly changes: readonly Change[];
  /** The latest that the write can expire if this gateway falls silent. */
  readonly listedUntil: Ms;
  /** The write's revision after `changes`. */
  readonly revision: string;
  /** What lay under the key before, to be put back if this attempt is refused. */
  readonly previous: Entry | undefined;
  /** The content record and the id record, where this claim began them. */
  readonly ownIndexes: readonly Change[];
  /** The changes that point its topics at it. */
  readonly started: readonly Change[];
  /** The record for which rival claims will race, if there can be any. */
  readonly contended: string | undefined;
}

export function entryOf(record: WriteRecord, policy: Policy, revision: string, body?: Uint8Array): Entry {
  return {
    revision,
    value: JSON.stringify(record),
    body,
    expiresAt: expiryOf(record, policy, record.operation),
  };
}

/** The same, for the record of a claim in this state. */
export function entryIn(
  status: WriteStatus,
  { facts, factsText, policy }: Pick<Claim, "facts" | "factsText" | "policy">,
  revision: string,
  body?: Uint8Array,
): Entry {
  const value = `${JSON.stringify(status).slice(0, -1)},${factsText.slice(1)}`;
  return { revision, value, body, expiresAt: expiryOf(status, policy, facts.operation) };
}

/** `resends` is the unknown write that is to be sent again. */
export function planClaim(
  write: Write,
  snapshot: Snapshot,
  terms: ClaimTerms,
  resends: StoredWrite | undefined,
): Claim {
  const { policy } = write;
  const { token } = terms;
  const key = resends?.key ?? write.key;
  // No record can lie under an id that was minted a moment ago.
  const previous = write.minted && !resends ? undefined : snapshot.entry(key);
  const { requestId, minted, contentKey, caller, rules, localId, holdsSecret, quoted } =
    resends?.record ?? write;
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
    claim: token,
    sentAt: snapshot.now,
    clues: write.clues || undefined,
    headers: resends?.record.headers ?? write.headers,
    form: resends?.record.form ?? write.form?.key,
    rules,
    quoted: quoted || undefined,
    localId: localId || undefined,
    holdsSecret: holdsSecret || undefined,
    session: write.session,
    call: write.call,
    resent: resends && (true as const),
  };

  const joins = planJoins(write, snapshot, key, terms);
  const topics = topicsOf(write, joins.pathIsCrowded);
  const started = planStarted(topics, key, policy, snapshot.now, token);
  const factsText = JSON.stringify(facts);
  const subject = { facts, factsText, policy };
  const sending = entryIn({ state: "sending", leaseUntil: snapshot.now + policy.lease }, subject, token);
  const take = { key, expected: previous?.revision, next: sending, restartsCount: !resends };
  const pointers = [...(resends ? [] : planLegacyAlias(write, snapshot, token)), ...joins.all, ...started];
  let changes: Change[] = [take, ...pointers];
  if (!terms.atomic && !resends) {
    // A crash between these steps must not leave the write unknown, for nothing was sent. So it is
    // first only reserved, and a reservation that expires is simply gone.
    const reserved = entryIn({ state: "reserved", leaseUntil: terms.deadline }, subject, `${token}.r`);
    changes = [{ ...take, next: reserved }, ...pointers, { key, expected: reserved.revision, next: sending }];
  }
  const ownIndexes = joins.all.filter(
    ({ key: index, expected }) =>
      expected === undefined && (index === write.contentIndex || index === write.idIndex),
  );
  const { contended } = joins;
  const listedUntil = sending.expiresAt + flightLimit(policy);
  return {
    key,
    facts,
    factsText,
    write,
    policy,
    topics,
    started,
    changes,
    listedUntil,
    revision: token,
    previous,
    ownIndexes,
    contended,
  };
}

/** Lets a gateway of format 1 find the write by its request id, unless another caller's is in that place. */
function planLegacyAlias(write: Write, snapshot: Snapshot, revision: string): Change[] {
  const key = write.asLegacy?.key;
  if (key === undefined || snapshot.write(key)) return [];
  const alias: AliasRecord = { state: "alias", of: write.key, contentKey: write.contentKey };
  const expiresAt = snapshot.now + flightLimit(write.policy) + write.policy.retention;
  return [
    {
      key,
      expected: snapshot.entry(key)?.revision,
      next: { revision, value: JSON.stringify(alias), expiresAt },
    },
  ];
}

/** Makes a new request id stand for the write that it was found to duplicate. */
export function planAlias(
  write: Write,
  snapshot: Snapshot,
  own: OwnVerdict,
  revision: string,
): Change | undefined {
  const { policy } = write;
  const { first } = own;
  if (own.by !== "content" || write.minted || first.key === write.key) return undefined;
  const alias: AliasRecord = { state: "alias", of: first.key, contentKey: first.record.contentKey };
  const unsettledUntil =
    snapshot.now + flightLimit(policy) + Math.max(policy.retention, policy.unknownRetention);
  const expiresAt = first.record.state === "applied" ? first.entry.expiresAt : unsettledUntil;
  const next = { revision, value: JSON.stringify(alias), expiresAt };
  return { key: write.key, expected: snapshot.entry(write.key)?.revision, next };
}
