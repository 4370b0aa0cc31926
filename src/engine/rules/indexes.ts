import type { Change } from "../entry.ts";
import { flightLimit, type Ms, matchesContent } from "../policy.ts";
import { type IndexRecord, isRejection } from "../record.ts";
import { contentIndexOf, idIndexOf, type Write } from "../write.ts";
import { planCallJoins } from "./call-lists.ts";
import { inFlight, isKnownById, recentIn, sameContent } from "./matches.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";
import type { UndoRules } from "./undo.ts";

// An index record lists the writes that share a content (a "content record"), a request id (an "id record") or a target
// (a "target record"). This file plans how a claim adds its write to these records, and which older writes the claim
// removes to keep the records small.

/**
 * How many settled writes an index record keeps. Only the latest is needed to answer a duplicate request. But the
 * latest may be deleted, or be declared not applied later on. An older write then takes its place.
 */
const SETTLED_KEPT = 8;

/**
 * An index record counts as crowded once it lists this many writes in flight. Only one claim at a time can update an
 * index record, so claims for a crowded record would hold each other up. A new write is therefore left out of a crowded
 * record where that is safe, for example if a second index record also lists the write.
 */
const IN_FLIGHT_KEPT = 16;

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

/**
 * Plans the changes that add the write under `key` to its index records.
 * Only one claim at a time can update an index record, so a crowded record makes claims wait. To avoid the wait, a
 * claim skips a crowded record when that is safe. For example, the record may already list an equal write of the same
 * caller. A later duplicate will match that listed write, so the new write need not be listed.
 */
export function planJoins(write: Write, snapshot: Snapshot, key: string, terms: ClaimTerms): Joins {
  const joins = planUsualJoins(write, snapshot, key, terms);
  const ofCall = write.call ? planCallJoins(write, snapshot, key, terms) : [];
  return ofCall.length === 0 ? joins : { ...joins, all: [...joins.all, ...ofCall], contended: ofCall[0].key };
}

function planUsualJoins(write: Write, snapshot: Snapshot, key: string, terms: ClaimTerms): Joins {
  const { policy, contentIndex, variantIndex, idIndex, undo } = write;
  const revision = terms.token;
  const isCrowded = (index: string): boolean =>
    terms.inLongQueue ||
    snapshot.indexed(index).filter((found) => inFlight(found, snapshot)).length >= IN_FLIGHT_KEPT;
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
    // A write is normally listed in both a content record and an id record. The id record lets a retry find the write
    // even if the retry's credentials have changed.
    //
    // This write needs no id record. A search by request id also checks the first write in the content record that all
    // callers share. That content record does not exist yet, so this write will be its first.
    const first = join(contentIndex, [], Math.max(lasts, idLasts));
    const noIdRecord = { key: idIndex, expected: undefined, next: undefined };
    return {
      all: [first, noIdRecord, ...target],
      contended: target[0]?.key ?? contentIndex,
      targetIsCrowded,
    };
  }

  // Many callers may send the same content with the same short request id, such as "1". Their claims would all compete
  // to update one id record. So a write with a short id is left out of that record while the record lists another write
  // in flight.
  //
  // The write's retries are still stopped. If the `caller` option identifies who sent a retry, the write is found
  // without the id record. Otherwise the retry is stopped by any write in the id record that has the same id and
  // content, and the other write in flight is one.
  const withThisId = write.localId ? snapshot.indexed(idIndex) : [];
  const byId = withThisId.some((found) => inFlight(found, snapshot))
    ? []
    : [join(idIndex, keysOf(withThisId).slice(1 - SETTLED_KEPT), idLasts)];
  if (!matchesContent(policy)) {
    // This route does not detect duplicates by content. So the index record for the content has only one use: it lets a
    // caller look up a write's outcome by content key. If many requests are already queued to update that index record,
    // this write is not added to it. The cost is that a lookup by this content key then reports an earlier write with
    // the same content.
    const listed = snapshot.keysIn(contentIndex);
    const kept =
      listed.length < SETTLED_KEPT ? listed : keysOf(snapshot.indexed(contentIndex)).slice(1 - SETTLED_KEPT);
    const content = terms.inLongQueue && listed.length > 0 ? undefined : join(contentIndex, kept, lasts);
    const all = [...target, ...(content ? [content] : []), ...byId];
    return { all, contended: all[0]?.key, targetIsCrowded };
  }

  // If an index record is crowded, this write may be left out of it. Returns true if the write's duplicates would still
  // be stopped, which takes two conditions:
  // - The write is identified by its caller's request id, so a retry with that id finds the write without the index
  //   record.
  // - The index record already lists a recent write with the same caller and content. A duplicate that has no request
  //   id is stopped by that listed write.
  const isCovered = (index: string): boolean =>
    !write.minted &&
    write.idMeansNew &&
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
  // When many claims compete for this content's index record, the new write is left out of that record. This is safe
  // only if the write's duplicates are still stopped, which is so in two cases:
  // - Duplicates are matched through another, more precise index record (`variantIndex`).
  // - The content record already lists two equal writes, which duplicates will match instead.
  // One listed write is not enough. If the API rejects the only write in a record, the record may be deleted.
  const staysOut =
    variantIndex !== undefined || (isCovered(contentIndex) && snapshot.keysIn(contentIndex).length > 1);
  if (staysOut && isCrowded(contentIndex)) {
    const all = [...target, ...variant, ...byId];
    return { all, contended: all[0]?.key, targetIsCrowded };
  }

  const { kept, displaced } = pruneMatches(contentIndex, write, snapshot);
  const moves = displaced.map(({ key: moved, record, entry }) => {
    const ownIndex = contentIndexOf(write.tenant, record.caller, write.contentKey);
    return rewrite(ownIndex, [...snapshot.keysIn(ownIndex).slice(-SETTLED_KEPT), moved], entry.expiresAt);
  });
  // A search by request id looks in two places: the id record, and the first write listed in the content record that
  // all callers share. So a write that is listed first gets no id record.
  // This claim may move that write out of first place, where the search would no longer find it. In that case the write
  // gets its id record now.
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
 * The writes are split into two groups: those that the API rejected, and the rest. The latest `SETTLED_KEPT` of each
 * group stay. With a single limit, a run of rejections could push out a voided write. A voided write's effect key still
 * matters: its handler could not commit, but may already have called another system.
 */
function notAppliedToKeep(index: string, snapshot: Snapshot): StoredWrite[] {
  const all = snapshot.notAppliedIn(index);
  return [true, false].flatMap((rejected) =>
    all.filter(({ record }) => isRejection(record) === rejected).slice(-SETTLED_KEPT),
  );
}

/**
 * Prunes a content record, and returns the writes that stay in it as `kept`.
 *
 * Several callers may share the record, so pruning it for Ann's request may drop Bob's latest write. Bob must still be
 * able to look his write up. So his write is returned in `displaced`, to be moved to an index record of his own.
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

/**
 * Chooses which writes stay in a target record, the list of the writes to one path. These stay:
 * - every write in flight
 * - the latest settled write that removes the target, such as a DELETE
 * - the latest settled write
 * - the latest settled write whose content differs from that of the latest. After PUTs of A, B and A, this is B.
 *   Without B, nothing would show that the path has held anything but A.
 */
function undoingsToKeep(undo: UndoRules, snapshot: Snapshot): StoredWrite[] {
  const all = snapshot.indexed(undo.targetIndex);
  const settled = all.filter((found) => !inFlight(found, snapshot));
  const latest = settled.at(-1);
  const latestOther = settled.findLast(({ record }) => record.contentKey !== latest?.record.contentKey);
  const wanted = [latest, latestOther, settled.findLast(({ record }) => undo.removes(record))];
  return all.filter((found) => inFlight(found, snapshot) || wanted.includes(found));
}

function keysOf(writes: readonly (StoredWrite | undefined)[]): string[] {
  return writes.filter((found) => found !== undefined).map(({ key }) => key);
}
