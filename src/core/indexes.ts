import type { Change } from "./entry.ts";
import { inFlight, recentIn, sameContent } from "./matches.ts";
import { openCalls } from "./near-match.ts";
import { flightLimit, type Ms, matchesContent } from "./policy.ts";
import type { IndexRecord } from "./records.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";
import { contentIndexOf, type Write } from "./write.ts";

// How a claim joins the content, id and path records, and what it prunes from them so that they stay small.

/** Only the latest match is ever shown. The others are kept in case the later ones are deleted or refused. */
const SETTLED_KEPT = 8;

/** A record that lists so many writes in flight is crowded. */
const IN_FLIGHT_KEPT = 16;

export interface ClaimTerms {
  /** Unique to this attempt. */
  readonly token: string;
  /** Whether the store applies several changes as one. */
  readonly atomic: boolean;
  /** When the store will no longer accept the claim. */
  readonly deadline: Ms;
  /** Many of this gateway's requests wait for a record that this one needs. */
  readonly crowded: boolean;
}

export interface Joins {
  readonly all: readonly Change[];
  /** The record for which rival claims will race, if there can be any. */
  readonly contended: string | undefined;
  /** The write has not joined its path record. */
  readonly pathIsCrowded: boolean;
}

/**
 * Adds the write under `key` to the records that point at it. Claims take turns at a record, so in a crowd a
 * write stays out of those that can do without it.
 */
export function planJoins(write: Write, snapshot: Snapshot, key: string, terms: ClaimTerms): Joins {
  const joins = planUsualJoins(write, snapshot, key, terms);
  const { gistIndex, policy } = write;
  if (gistIndex === undefined || terms.crowded) return joins;
  const value = JSON.stringify({
    writes: [...keysOf(openCalls(write, snapshot)), key],
  } satisfies IndexRecord);
  const expiresAt = snapshot.now + flightLimit(policy) + policy.unknownWindow;
  const next = { revision: terms.token, value, expiresAt };
  const gist = { key: gistIndex, expected: snapshot.entry(gistIndex)?.revision, next };
  return { ...joins, all: [...joins.all, gist], contended: gistIndex };
}

function planUsualJoins(write: Write, snapshot: Snapshot, key: string, terms: ClaimTerms): Joins {
  const { policy, contentIndex, variantIndex, pathIndex, idIndex, asLegacy } = write;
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

  // A caller can look its write up by content for as long as by request id.
  const lasts = Math.max(policy.retention, policy.window + policy.unknownWindow);
  const pathIsCrowded = pathIndex !== undefined && isCrowded(pathIndex);
  const joinsPath = pathIndex !== undefined && !pathIsCrowded;
  const path = joinsPath
    ? [join(pathIndex, keysOf(undoingsToKeep(pathIndex, snapshot)), policy.undoWindow)]
    : [];
  // Many callers may share a local id, and one of their writes is enough to stop a request that names no caller.
  const namesakes = write.localId ? snapshot.indexed(idIndex) : [];
  const twins = namesakes.some((found) => inFlight(found, snapshot))
    ? []
    : [join(idIndex, keysOf(namesakes).slice(1 - SETTLED_KEPT), policy.unknownRetention + policy.retention)];
  if (!matchesContent(policy)) {
    // Only lookups read this record, and in a crowd they find one of the caller's equal writes.
    const listed = snapshot.keysIn(contentIndex);
    const kept =
      listed.length < SETTLED_KEPT ? listed : keysOf(snapshot.indexed(contentIndex)).slice(1 - SETTLED_KEPT);
    const content = terms.crowded && listed.length > 0 ? undefined : join(contentIndex, kept, lasts);
    const all = [...path, ...(content ? [content] : []), ...twins];
    return { all, contended: all[0]?.key, pathIsCrowded };
  }

  // A gateway of format 1 looks for this content under the caller that it knows.
  const legacy =
    asLegacy === undefined || asLegacy.contentIndex === contentIndex || isCrowded(asLegacy.contentIndex)
      ? []
      : [
          join(
            asLegacy.contentIndex,
            keysOf(pruneMatches(asLegacy.contentIndex, asLegacy, snapshot).kept),
            lasts,
          ),
        ];

  // A write that is found by its request id can leave it to its caller's equal one to stand for their content.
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
            keysOf(pruneMatches(variantIndex, write, snapshot).kept),
            policy.window + policy.unknownWindow,
          ),
        ];
  if ((variantIndex !== undefined || isCovered(contentIndex)) && isCrowded(contentIndex)) {
    const all = [...path, ...legacy, ...variant, ...twins];
    return { all, contended: all[0]?.key, pathIsCrowded };
  }

  const { kept, displaced } = pruneMatches(contentIndex, write, snapshot);
  const moves = displaced.map(({ key: moved, record, entry }) => {
    const ownIndex = contentIndexOf(write.tenant, record.caller, write.contentKey);
    return rewrite(ownIndex, [...snapshot.keysIn(ownIndex).slice(-SETTLED_KEPT), moved], entry.expiresAt);
  });
  const content = join(contentIndex, keysOf(kept), lasts);
  const contended = path[0]?.key ?? legacy[0]?.key ?? contentIndex;
  return {
    all: [...moves, content, ...variant, ...legacy, ...twins, ...path],
    contended,
    pathIsCrowded,
  };
}

/** Each other caller's latest write that is pruned from a shared record moves to that caller's own. */
function pruneMatches(
  index: string,
  write: Write,
  snapshot: Snapshot,
): { kept: StoredWrite[]; displaced: StoredWrite[] } {
  const all = snapshot.indexed(index).filter(({ record }) => sameContent(record, write));
  if (all.length === 0) return { kept: [], displaced: [] };
  const settled = recentIn(index, write, snapshot).filter((found) => !inFlight(found, snapshot));
  const latestUnknown = settled.findLast(({ record }) => record.state !== "applied");
  const latestOwed = settled.findLast(({ record }) => "lost" in record);
  const latestConfirmed = settled.findLast(({ record }) => "unknownSince" in record);
  const latestOf = new Map(
    all.filter((found) => !inFlight(found, snapshot)).map((found) => [found.record.caller, found]),
  );
  const wanted = keysOf([
    latestUnknown,
    latestOwed,
    latestConfirmed,
    latestOf.get(write.caller),
    ...settled.slice(-SETTLED_KEPT),
  ]);
  const kept = all.filter((found) => inFlight(found, snapshot) || wanted.includes(found.key));
  return { kept, displaced: [...latestOf.values()].filter((found) => !kept.includes(found)) };
}

/** If a write was followed by one with other content, it was followed by one of the last two that differ. */
function undoingsToKeep(pathIndex: string, snapshot: Snapshot): StoredWrite[] {
  const all = snapshot.indexed(pathIndex);
  const settled = all.filter((found) => !inFlight(found, snapshot));
  const latest = settled.at(-1);
  const latestOther = settled.findLast(({ record }) => record.contentKey !== latest?.record.contentKey);
  const wanted = [latest, latestOther, settled.findLast(({ record }) => record.operation === "DELETE")];
  return all.filter((found) => inFlight(found, snapshot) || wanted.includes(found));
}

function keysOf(writes: readonly (StoredWrite | undefined)[]): string[] {
  return writes.filter((found) => found !== undefined).map(({ key }) => key);
}
