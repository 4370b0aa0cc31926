import type { Attempt } from "./attempt.ts";
import type { Case, Pair, Side } from "./case.ts";
import { SIGNS } from "./case.ts";
import type { Deletions } from "./deletions.ts";
import type { Link } from "./intent.ts";
import { compareIds, recordIdOf } from "./record-id.ts";
import type { Tally } from "./tally.ts";

export const MAX_CASES = 100_000;
/** One flooded route must not leave the others without an example. */
const CASES_FOR_EACH_ROUTE = 5;

export function followsLoss({ sign }: Case): boolean {
  return sign === "lost" || sign === "failed";
}

/** The record to keep is one whose id the caller was given. */
export function keepAndExtra({ first, second }: Case): readonly [keep: Side, extra: Side] {
  return second.told && !first.told ? [second, first] : [first, second];
}

/** Undefined if the API made nothing new of a request that may be a retry. */
export function caseOf(attempt: Attempt, link: Link | undefined, pair: Pair | undefined): Case | undefined {
  const path = attempt.entry.resource;
  const second = sideOf(attempt);
  if (link === undefined) {
    const first = { id: pair?.[0], time: undefined, told: true };
    return pair && { kind: "unclear", sign: "noEvidence", path, first, second, pair };
  }
  if (attempt.heard !== "accepted") return undefined;
  const [first, previous, own] = [link.first, link.previous, attempt].map(({ entry }) => recordIdOf(entry));
  const [toFirst, toPrevious] = [first, previous].map((id) => id && own && compareIds(id, own));
  const [intent] = SIGNS[link.sign];
  const changesNothing = toFirst === "same" || toPrevious === "same" || (attempt.addressed && !toFirst);
  const mayOnlyRead = attempt.entry.rule === "query" && !toFirst;
  if (mayOnlyRead || (changesNothing && intent !== "meant")) return undefined;
  const kind = intent !== "retry" ? intent : toFirst === "different" ? "cleanup" : "retried";
  return { kind, sign: link.sign, path, first: sideOf(link.first), second, pair };
}

function sideOf({ entry }: Attempt): Side {
  const told = entry.evidence?.answeredAt !== null;
  return { id: recordIdOf(entry)?.json, time: entry.endedAt - entry.ms, told };
}

/** Counts every case, and keeps as many as there is room for. */
export class Cases {
  /** Other cases must not crowd out those to clean up. */
  private readonly room = { cleanup: MAX_CASES, other: MAX_CASES };

  add(tally: Tally, found: Case): void {
    const { kind, pair } = found;
    const count = ++tally.counts[kind];
    if (followsLoss(found)) tally.counts.afterLoss++;
    if (kind === "meant" && pair === undefined) return;
    if (this.room[kind === "cleanup" ? kind : "other"]-- > 0 || count <= CASES_FOR_EACH_ROUTE)
      tally.cases.push(found);
  }
}

/** Once all is read: takes out the cases of which a record is gone. */
export function dropDeleted(tally: Tally, deletions: Deletions): void {
  const { counts } = tally;
  tally.cases = tally.cases.filter((found) => {
    const { kind, path, first, second, pair = [] } = found;
    const ids = new Set([first.id, second.id, ...pair].filter((id) => id !== undefined));
    const isPair = first.id !== undefined && second.id !== undefined;
    if (!isPair || ![...ids].some((id) => deletions.includes(path, id, first.time ?? 0))) return true;
    if (kind === "meant") return false;
    counts[kind]--;
    counts.deleted++;
    if (followsLoss(found)) counts.afterLoss--;
    return false;
  });
}
