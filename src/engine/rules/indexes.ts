import type { Change } from "../entry.ts";
import { flightLimit, type Ms, matchesContent } from "../policy.ts";
import { type IndexRecord, isRejection } from "../record.ts";
import { contentIndexOf, idIndexOf, type Write } from "../write.ts";
import { planCallJoins } from "./call-lists.ts";
import { inFlight, isKnownById, recentIn, sameContent } from "./matches.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";
import type { UndoRules } from "./undo.ts";

// An index record lists the writes that share a content, a request id or a target, and is called a content, id or
// target record accordingly. This file plans how a claim adds its write to them, and what it prunes from them so that
// they stay small.

/**
 * How many settled writes an index record keeps. A caller is shown only the latest, but an older one must take its
 * place if that is deleted or turns out to be rejected.
 */
const SETTLED_KEPT = 8;

/**
 * An index record that lists this many writes in flight counts as crowded. New writes then stay out of it if they
 * safely can.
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
  /** True if the write was left out of its target's index record, because that record is crowded. */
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

  // The content record lasts as long as the request id does, so that a caller can look its write up by either.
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
    // The first write with a given content needs no id record, because every caller reads the shared content record.
    const first = join(contentIndex, [], Math.max(lasts, idLasts));
    const noIdRecord = { key: idIndex, expected: undefined, next: undefined };
    return {
      all: [first, noIdRecord, ...target],
      contended: target[0]?.key ?? contentIndex,
      targetIsCrowded,
    };
  }

  // Many callers may use the same short id, so the write is not added while another with this id is in flight. One
  // listed write is enough to stop a retry whose caller the `caller` rule can no longer identify.
  const withThisId = write.localId ? snapshot.indexed(idIndex) : [];
  const byId = withThisId.some((found) => inFlight(found, snapshot))
    ? []
    : [join(idIndex, keysOf(withThisId).slice(1 - SETTLED_KEPT), idLasts)];
  if (!matchesContent(policy)) {
    // This route does not match by content, so only a caller's lookup reads the content record. Under contention the
    // write is left out, and a lookup finds an equal write instead.
    const listed = snapshot.keysIn(contentIndex);
    const kept =
      listed.length < SETTLED_KEPT ? listed : keysOf(snapshot.indexed(contentIndex)).slice(1 - SETTLED_KEPT);
    const content = terms.crowded && listed.length > 0 ? undefined : join(contentIndex, kept, lasts);
    const all = [...target, ...(content ? [content] : []), ...byId];
    return { all, contended: all[0]?.key, targetIsCrowded };
  }

  // A write whose retries are recognised by its request id may be left out of a content record that already lists an
  // equal write of the same caller.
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
  // A write may skip a content record only if that lists several writes. A record with a single write is deleted if
  // that write is rejected, and the next request with this content would then not find this write.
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
  // The first write in a shared content record has no id record, and is found by its place there. So it gets an id
  // record when it loses that place.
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
 * Returns the not-applied writes that stay listed, so that a retry finds them by content. Rejected writes have a limit
 * of their own, so that many of them cannot push out a voided write.
 */
function notAppliedToKeep(index: string, snapshot: Snapshot): StoredWrite[] {
  const all = snapshot.notAppliedIn(index);
  return [true, false].flatMap((refused) =>
    all.filter(({ record }) => isRejection(record) === refused).slice(-SETTLED_KEPT),
  );
}

/**
 * Chooses the writes that stay in a content record. `displaced` has each other caller's latest write that was pruned,
 * which then moves to that caller's own content record.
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
 * Chooses the writes that stay in a target record: those in flight, the latest removal, and the last two with different
 * content. Those two are enough to tell whether any earlier write has been followed by one with other content, which
 * may have undone it.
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
