import type { Change } from "../entry.ts";
import { flightLimit, type Ms, matchesContent } from "../policy.ts";
import { type IndexRecord, isRejection } from "../record.ts";
import { contentIndexOf, idIndexOf, type Write } from "../write.ts";
import { planCallJoins } from "./call-lists.ts";
import { inFlight, isKnownById, recentIn, sameContent } from "./matches.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";
import type { UndoRules } from "./undo.ts";

// This file plans how a claim adds its write to the index records, and which older writes it drops to keep those
// records small.

/**
 * How many settled writes an index record keeps. Only the latest is needed to answer a duplicate request. But the
 * latest may be deleted, or be declared not applied later on. An older write then takes its place.
 */
const SETTLED_KEPT = 8;

/** An index record counts as crowded once it lists this many writes in flight. */
const CROWDED_AT = 16;

export interface ClaimTerms {
  /** A value that is unique to this attempt. It becomes the claim id, and the revision of the claim's entries. */
  readonly token: string;
  /** Whether the store applies several changes as one. */
  readonly atomic: boolean;
  /** When the store will no longer accept the claim. */
  readonly deadline: Ms;
  /** True if many of this gateway's requests are queued for an index record that this claim needs. */
  readonly inLongQueue: boolean;
}

export interface Joins {
  readonly all: readonly Change[];
  /**
   * The key of the index record that other claims are most likely to be updating at the same time, if any. This
   * gateway's requests take turns on this key, so that their claims do not keep conflicting.
   */
  readonly contended: string | undefined;
  /**
   * True if the write was left out of its target's index record, because too many claims are competing to update that
   * record.
   */
  readonly targetIsCrowded: boolean;
}

/** Plans the changes that add the write under `key` to its index records. */
export function planJoins(write: Write, snapshot: Snapshot, key: string, terms: ClaimTerms): Joins {
  const joins = planUsualJoins(write, snapshot, key, terms);
  const ofCall = write.call ? planCallJoins(write, snapshot, key, terms) : [];
  return ofCall.length === 0 ? joins : { ...joins, all: [...joins.all, ...ofCall], contended: ofCall[0].key };
}

function planUsualJoins(write: Write, snapshot: Snapshot, key: string, terms: ClaimTerms): Joins {
  const { policy, contentIndex, variantIndex, idIndex, undo } = write;
  const revision = terms.token;
  // Only one claim at a time can update an index record, so claims for a crowded record hold each other up. A claim
  // therefore skips a crowded record where that is safe.
  const isCrowded = (index: string): boolean =>
    terms.inLongQueue ||
    snapshot.indexed(index).filter((found) => inFlight(found, snapshot)).length >= CROWDED_AT;
  const rewrite = (index: string, writes: readonly string[], until: Ms): Change => {
    const before = snapshot.entry(index);
    const value = JSON.stringify({ writes } satisfies IndexRecord);
    return {
      key: index,
      expected: before?.revision,
      next: { revision, value, expiresAt: Math.max(before?.expiresAt ?? 0, until) },
    };
  };
  const join = (index: string, kept: readonly string[], lasts: Ms): Change =>
    rewrite(
      index,
      [...kept.filter((other) => other !== key), key],
      snapshot.now + flightLimit(policy) + lasts,
    );

  // A caller can look its write up by request id for the time set in `retention`. A lookup by content key should work
  // for just as long, so the index record for the content also lasts at least `retention`.
  const lasts = Math.max(policy.retention, policy.window + policy.unknownWindow);
  const idLasts = policy.unknownRetention + policy.retention;
  const targetIsCrowded = undo?.targetIndex !== undefined && isCrowded(undo.targetIndex);
  const target =
    undo?.targetIndex === undefined || targetIsCrowded
      ? []
      : [join(undo.targetIndex, keysOf(undoingsToKeep(undo, snapshot)), policy.undoWindow)];
  if (
    write.sharesContent &&
    variantIndex === undefined &&
    !snapshot.entry(contentIndex) &&
    !snapshot.entry(idIndex)
  ) {
    const first = join(contentIndex, [], Math.max(lasts, idLasts));
    // This write is the first in a new shared content record. A search by request id also checks the first write in
    // that record, so it will find this write without an id record.
    const noIdRecord = { key: idIndex, expected: undefined, next: undefined };
    return {
      all: [first, noIdRecord, ...target],
      contended: target[0]?.key ?? contentIndex,
      targetIsCrowded,
    };
  }

  // Many callers may send the same content with the same short request id, such as "1". Their claims would all compete
  // to update one id record, so a claim may skip that update.
  const withThisId = write.localId ? snapshot.indexed(idIndex) : [];
  // The update can be skipped if the id record already lists another write that is in flight. A retry of our write is
  // still stopped:
  // - From the same caller, the retry finds our write without the id record.
  // - If the `caller` option fails to identify the retry's caller, the other write blocks the retry.
  const skipsIdRecord = withThisId.some((found) => inFlight(found, snapshot));
  // The id record lets a retry find the write even if the caller's credentials have changed.
  const byId = skipsIdRecord ? [] : [join(idIndex, keysOf(withThisId).slice(1 - SETTLED_KEPT), idLasts)];
  if (!matchesContent(policy)) {
    // This route does not detect duplicates by content. Its content record serves only to look up a write's outcome by
    // content key.
    const listed = snapshot.keysIn(contentIndex);
    const kept =
      listed.length < SETTLED_KEPT ? listed : keysOf(snapshot.indexed(contentIndex)).slice(1 - SETTLED_KEPT);
    // If many requests are waiting to update the content record, this write is not added to it. A lookup by content key
    // will then find an earlier write with the same content instead.
    const content = terms.inLongQueue && listed.length > 0 ? undefined : join(contentIndex, kept, lasts);
    const all = [...target, ...(content ? [content] : []), ...byId];
    return { all, contended: all[0]?.key, targetIsCrowded };
  }

  // Whether this write's duplicates would still be stopped if the write were left out of the index record `index`.
  const isCovered = (index: string): boolean =>
    // A retry that carries the caller's request id finds this write without an index record.
    !write.minted &&
    write.idMeansNew &&
    // A duplicate without a request id is caught through `index`. For that, it is enough that `index` already lists
    // another equal write by this caller.
    recentIn(index, write, snapshot).some(({ record }) => record.caller === write.caller);
  const variant =
    variantIndex === undefined || (isCovered(variantIndex) && isCrowded(variantIndex))
      ? []
      : [
          join(
            variantIndex,
            keysOf([
              ...notAppliedToKeep(variantIndex, snapshot),
              ...pruneMatches(variantIndex, write, snapshot).kept,
            ]),
            policy.window + policy.unknownWindow,
          ),
        ];
  // Whether it is safe to leave this write out of a crowded content record.
  const staysOut =
    // The write has a second content record (`variantIndex`), through which its duplicates will still find it.
    variantIndex !== undefined ||
    // An equal write in the content record will stop the duplicates. The record must list at least two writes, though:
    // if it lists only one and the API rejects that write, the record may be deleted.
    (isCovered(contentIndex) && snapshot.keysIn(contentIndex).length > 1);
  if (staysOut && isCrowded(contentIndex)) {
    const all = [...target, ...variant, ...byId];
    return { all, contended: all[0]?.key, targetIsCrowded };
  }

  const { kept, displaced } = pruneMatches(contentIndex, write, snapshot);
  // Pruning a shared content record for Ann's request may drop Bob's latest write. Bob must still be able to look his
  // write up, so it moves to a content record of his own.
  const moves = displaced.map(({ key: moved, record, entry }) => {
    const ownIndex = contentIndexOf(write.tenant, record.caller, write.contentKey);
    return rewrite(ownIndex, [...snapshot.keysIn(ownIndex).slice(-SETTLED_KEPT), moved], entry.expiresAt);
  });
  // The first write in a shared content record needs no id record, because lookups by request id also check that write.
  // If this claim replaces or drops the first write, an id record is created so that it can still be found.
  const first = write.sharesContent ? snapshot.indexed(contentIndex).at(0) : undefined;
  if (first && (first.key === key || kept[0]?.key !== first.key) && isKnownById(first, write, snapshot)) {
    const { form, contentKey, requestId } = first.record;
    const index = idIndexOf(write.tenant, form ?? contentKey, requestId);
    if (index !== idIndex && !snapshot.entry(index))
      moves.push(rewrite(index, [first.key], first.entry.expiresAt));
  }
  const content = join(contentIndex, keysOf([...notAppliedToKeep(contentIndex, snapshot), ...kept]), lasts);
  const all = [...moves, content, ...variant, ...byId, ...target];
  return { all, contended: target[0]?.key ?? contentIndex, targetIsCrowded };
}

/**
 * Chooses the not-applied writes that stay in an index record. They stay so that a retry can find its write by content
 * and reuse the effect key.
 */
function notAppliedToKeep(index: string, snapshot: Snapshot): StoredWrite[] {
  const all = snapshot.notAppliedIn(index);
  // Rejected writes have a quota of their own, so that they never evict a voided write. A voided write may already have
  // charged a card, and its retry needs the same effect key.
  return [true, false].flatMap((rejected) =>
    all.filter(({ record }) => isRejection(record) === rejected).slice(-SETTLED_KEPT),
  );
}

/**
 * Drops old writes from a content record, and returns the rest as `kept`. Callers may share the record, so this can
 * drop another caller's latest write. Those writes are returned as `displaced`, so that each can move to its caller's
 * own content record.
 */
function pruneMatches(
  index: string,
  write: Write,
  snapshot: Snapshot,
): { kept: StoredWrite[]; displaced: StoredWrite[] } {
  const all = snapshot.indexed(index).filter(({ record }) => sameContent(record, write));
  if (all.length === 0) return { kept: [], displaced: [] };
  const settled = recentIn(index, write, snapshot).filter((found) => !inFlight(found, snapshot));
  const latestUnknown = settled.findLast(({ record }) => record.state !== "applied");
  const latestLost = settled.findLast(({ record }) => "lost" in record);
  const latestConfirmed = settled.findLast(({ record }) => "unknownSince" in record);
  const latestOf = new Map(
    all.filter((found) => !inFlight(found, snapshot)).map((found) => [found.record.caller, found]),
  );
  const wanted = keysOf([
    latestUnknown,
    latestLost,
    latestConfirmed,
    latestOf.get(write.caller),
    ...settled.slice(-SETTLED_KEPT),
  ]);
  const kept = all.filter((found) => inFlight(found, snapshot) || wanted.includes(found.key));
  return { kept, displaced: [...latestOf.values()].filter((found) => !kept.includes(found)) };
}

/** Chooses which writes stay in a target record, the list of the writes to one path. */
function undoingsToKeep(undo: UndoRules, snapshot: Snapshot): StoredWrite[] {
  const all = snapshot.indexed(undo.targetIndex);
  const settled = all.filter((found) => !inFlight(found, snapshot));
  const latest = settled.at(-1);
  // The latest write with different content is kept, because it may have undone an earlier write. After PUTs of A, B
  // and A, for example, B shows that the first A was overwritten.
  const latestOther = settled.findLast(({ record }) => record.contentKey !== latest?.record.contentKey);
  const wanted = [latest, latestOther, settled.findLast(({ record }) => undo.removes(record))];
  return all.filter((found) => inFlight(found, snapshot) || wanted.includes(found));
}

function keysOf(writes: readonly (StoredWrite | undefined)[]): string[] {
  return writes.filter((found) => found !== undefined).map(({ key }) => key);
}
