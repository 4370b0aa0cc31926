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
 * How many settled writes an index record keeps. A duplicate request is answered from the latest one alone, but older
 * ones are kept as a fallback, in case the latest is deleted or turns out not to have been applied.
 */
const SETTLED_KEPT = 8;

/**
 * An index record that lists this many writes in flight is called crowded. To avoid conflicts on it, new writes are
 * left out of it, as long as their duplicates can still be detected in another way.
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
  readonly crowded: boolean;
}

export interface Joins {
  readonly all: readonly Change[];
  /** The key of the record that concurrent claims are most likely to conflict on, if there is one. */
  readonly contended: string | undefined;
  /** True if the write was not added to the list of writes to its target, because too many claims compete for it. */
  readonly targetIsCrowded: boolean;
}

/**
 * Plans the changes that add the write under `key` to its index records. Only one claim at a time can update an index
 * record, so under heavy contention a write is left out of the records that can safely do without it.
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
    terms.crowded ||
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

  // A caller can look its write up by request id for the time set in `retention`. The content record lasts at least as
  // long, so that a lookup by content key does not stop working sooner.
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
    // An id record lets a retry find its write even if the retry's credentials have changed. The first write with a
    // given content needs no id record. All callers read the same content record, so a retry finds that write at the
    // front of the content record's list.
    const first = join(contentIndex, [], Math.max(lasts, idLasts));
    const noIdRecord = { key: idIndex, expected: undefined, next: undefined };
    return {
      all: [first, noIdRecord, ...target],
      contended: target[0]?.key ?? contentIndex,
      targetIsCrowded,
    };
  }

  // Many callers may pick the same short request id, such as "1", and would then compete for one id record. So the
  // write is not added while the record lists another write in flight. That is safe, because for a short id the record
  // has only one job: to stop a retry whose caller the `caller` option fails to identify. Any one listed write is
  // enough to stop that retry.
  const withThisId = write.localId ? snapshot.indexed(idIndex) : [];
  const byId = withThisId.some((found) => inFlight(found, snapshot))
    ? []
    : [join(idIndex, keysOf(withThisId).slice(1 - SETTLED_KEPT), idLasts)];
  if (!matchesContent(policy)) {
    // This route does not detect duplicates by content. Its content record is needed only when a caller asks the
    // gateway for a write's outcome and names the write by its content key. So if many requests are queued to update
    // the record, this write is left out of it. The cost is that a caller who asks by this content key is told about an
    // earlier write with the same content, and not about this write.
    const listed = snapshot.keysIn(contentIndex);
    const kept =
      listed.length < SETTLED_KEPT ? listed : keysOf(snapshot.indexed(contentIndex)).slice(1 - SETTLED_KEPT);
    const content = terms.crowded && listed.length > 0 ? undefined : join(contentIndex, kept, lasts);
    const all = [...target, ...(content ? [content] : []), ...byId];
    return { all, contended: all[0]?.key, targetIsCrowded };
  }

  // Whether this write can safely be left out of an index record. Its own retries must be able to find it by request
  // id. The record must also list a recent equal write of the same caller, which other requests with this content will
  // match instead.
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
  // When many claims compete for the index record of this content, the new write is left out of it, provided that its
  // duplicates are still stopped. They are if a second index record (`variantIndex`) finds the write, or if two equal
  // writes are listed already. A single listed write is not enough. It may have created the index record, and a write
  // that the API rejects may delete the index record that it created, unless another write has joined it.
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
  // If all callers share a content record, the first write in its list has no id record, because a search by request id
  // also checks the front of that list. If this claim drops that write or moves it from the front, the search would
  // miss it. So the write now gets an id record.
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
 * Returns the not-applied writes that stay in an index record, so that a retry can find its write by content and reuse
 * the effect key. Up to `SETTLED_KEPT` writes that the API rejected are kept, and as many other not-applied writes.
 * With one shared limit, a run of rejections could push out a voided write, which may already have had an effect in
 * another system.
 */
function notAppliedToKeep(index: string, snapshot: Snapshot): StoredWrite[] {
  const all = snapshot.notAppliedIn(index);
  return [true, false].flatMap((rejected) =>
    all.filter(({ record }) => isRejection(record) === rejected).slice(-SETTLED_KEPT),
  );
}

/**
 * Chooses the writes that stay in a content record. If all callers share the record, pruning may drop another caller's
 * latest write, which that caller must still be able to look up. Such writes are returned as `displaced`, to be moved
 * to a content record for that caller alone.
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
 * Chooses the writes that stay in the list of writes to one target, such as a URL path. All writes in flight stay. Up
 * to three settled writes stay too: the latest write, the latest whose content differs from that write's, and the
 * latest removal. After PUTs of A, B and A, for example, the B must stay, because it shows that the first A was
 * overwritten.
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
