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
 * record, provided that its duplicates can still be found in another way.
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
 * Plans the changes that add the write under `key` to its index records. Only one claim at a time can update an index
 * record. So if many claims compete for a record, the write is left out of it where that is safe. For example, the
 * record may already list an equal write of the same caller, which later requests will match instead.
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
    // A write is normally listed in two index records, one for its content and one for its request id. The id record
    // lets a retry find the write even if the retry's credentials have changed.
    // Here the id record is not needed. This is the first write with its content, so it will be first in the content
    // record. All callers share that record, and a search by request id also checks the first write in it.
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
  // Leaving it out is safe. A retry from an identified caller finds its write without the id record. The record is
  // needed only if the `caller` option cannot identify who sent the retry. That retry is stopped if the record lists
  // any write with this id and content, no matter whose.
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

  // Whether this write can safely be left out of an index record. Two conditions must hold:
  // - Retries of this write are recognised by request id, so they do not need the index record.
  // - The index record already lists a recent write with the same caller and content. A request that is matched by
  //   content will find that write instead.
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
  // - A second index record (`variantIndex`) finds the write.
  // - The record already lists two equal writes. One is not enough: if that write created the record and the API then
  //   rejects the write, the record may be deleted. Once a second write is listed, a rejection no longer deletes the
  //   record.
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
  // When all callers share a content record, the first write in it needs no index record for its request id. A search
  // by request id checks that first position too. But this claim may put a different write first, and the search would
  // then miss the write that was first before. So that write now gets an index record for its request id.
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
 * Writes that the API rejected and all other not-applied writes are counted separately, and the latest `SETTLED_KEPT`
 * of each kind stay. Otherwise a run of rejections could push out a voided write. That write's effect key still
 * matters, because the write may already have had an effect in another system.
 */
function notAppliedToKeep(index: string, snapshot: Snapshot): StoredWrite[] {
  const all = snapshot.notAppliedIn(index);
  return [true, false].flatMap((rejected) =>
    all.filter(({ record }) => isRejection(record) === rejected).slice(-SETTLED_KEPT),
  );
}

/**
 * Prunes the index record that lists the writes with one content. Returns the writes that stay in it as `kept`.
 * If all callers share that record, pruning for one caller's request may drop a second caller's latest write. The
 * second caller must still be able to look that write up. So the write is returned in `displaced`, to be moved to an
 * index record for that caller alone.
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
 * An index record lists the writes to one target, such as a URL path. This chooses the writes that stay in that list:
 * - every write in flight
 * - the latest settled removal
 * - the latest settled write for each of the two most recent contents. After PUTs of A, B and A, these are B and the
 *   second A. B is needed to show that the first A was overwritten.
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
