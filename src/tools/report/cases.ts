import type { LoggedRequest } from "./attempt.ts";
import type { Case, Pair, Side } from "./case.ts";
import { SIGNS } from "./case.ts";
import type { Deletions } from "./deletions.ts";
import type { Relation } from "./intent.ts";
import type { RecordId } from "./record-id.ts";
import { compareIds, recordIdOf } from "./record-id.ts";
import type { Tally } from "./tally.ts";

const MAX_CASES = 100_000;
/** One flooded route must not leave the others without an example. */
const CASES_FOR_EACH_ROUTE = 5;

export function followsLoss({ sign }: Case): boolean {
  return sign === "lost" || sign === "failed";
}

/** What there is to say of a group of attempts, in order of their start. `pairs` are those of its duplicates. */
export function casesIn(
  attempts: readonly LoggedRequest[],
  links: ReadonlyMap<LoggedRequest, Relation>,
  pairs: ReadonlyMap<LoggedRequest, Pair | undefined>,
): [Tally, Case][] {
  const cases: [Tally, Case | undefined][] = [];
  const writes = new Set([...links.values()].map(({ write }) => write));
  const listed = new Set<LoggedRequest>();
  for (const write of writes) {
    const found = recordsOf(write, links, pairs);
    if (found === undefined) continue;
    cases.push([write[0].tally, found]);
    for (const retry of write.slice(1)) listed.add(retry);
  }
  for (const attempt of attempts)
    if (!listed.has(attempt))
      cases.push([attempt.tally, caseOf(attempt, links.get(attempt), pairs.get(attempt))]);
  return cases.filter((each): each is [Tally, Case] => each[1] !== undefined);
}

/**
 * All records of one write, with one to keep. Undefined unless each accepted attempt made a record of its own: one that
 * did not may have removed a record, as a toggle does.
 */
function recordsOf(
  write: readonly LoggedRequest[],
  links: ReadonlyMap<LoggedRequest, Relation>,
  pairs: ReadonlyMap<LoggedRequest, Pair | undefined>,
): Case | undefined {
  const accepted = write.filter(({ heard }) => heard === "accepted");
  const ids = accepted.map(({ entry }) => recordIdOf(entry));
  const [firstId, ...laterIds] = ids;
  const isOwnRecord = (id: RecordId | undefined): boolean =>
    Boolean(firstId && id && compareIds(firstId, id) === "different");
  const areDistinct = laterIds.every(isOwnRecord) && new Set(ids.map((id) => id?.name)).size === ids.length;
  const signs = write.slice(1).map((retry) => (links.get(retry) as Relation).sign);
  // A header does not say which write it is the retry of.
  if (accepted.length < 2 || !areDistinct || signs.includes("header")) return undefined;

  const sides = accepted.map(sideOf);
  // An attempt with no outcome may have removed an earlier record too, and then only the latest is sure to exist.
  const keep =
    (accepted.length === write.length && sides.findLast(({ told }) => told)) || (sides.at(-1) as Side);
  return {
    kind: "cleanup",
    sign: signs[0],
    path: write[0].entry.resource,
    first: keep,
    others: sides.filter((side) => side !== keep),
    pairs: accepted.flatMap((attempt) => pairsOf(pairs.get(attempt))),
  };
}

/** Undefined if the API made nothing new of a request that may be a retry. */
function caseOf(
  attempt: LoggedRequest,
  link: Relation | undefined,
  pair: Pair | undefined,
): Case | undefined {
  const about = { path: attempt.entry.resource, others: [sideOf(attempt)], pairs: pairsOf(pair) };
  if (link === undefined)
    return (
      pair && {
        kind: "unclear",
        sign: "noEvidence",
        first: { id: pair[0], time: undefined, told: true },
        ...about,
      }
    );
  if (attempt.heard !== "accepted") return undefined;
  const [first, previous, own] = [link.first, link.previous, attempt].map(({ entry }) => recordIdOf(entry));
  const [toFirst, toPrevious] = [first, previous].map((id) => id && own && compareIds(id, own));
  const [intent] = SIGNS[link.sign];
  const hasNoNewRecord = toFirst === "same" || toPrevious === "same" || (attempt.addressed && !toFirst);
  const mayOnlyRead = attempt.entry.rule === "query" && !toFirst;
  if (mayOnlyRead || (hasNoNewRecord && intent !== "meant")) return undefined;
  return {
    kind: intent === "retry" ? "retried" : intent,
    sign: link.sign,
    first: sideOf(link.first),
    ...about,
  };
}

function pairsOf(pair: Pair | undefined): Pair[] {
  return pair ? [pair] : [];
}

function sideOf({ entry }: LoggedRequest): Side {
  const told = entry.evidence?.answeredAt !== null;
  return { id: recordIdOf(entry)?.json, time: entry.endedAt - entry.ms, told };
}

/** Counts every case, and keeps as many as there is room for. */
export class Cases {
  /** Other cases must not crowd out those to clean up. */
  private readonly room = { cleanup: MAX_CASES, other: MAX_CASES };

  add(tally: Tally, found: Case): void {
    const { kind, pairs } = found;
    count(tally, found, 1);
    if (kind === "meant" && pairs.length === 0) return;
    if (this.room[kind === "cleanup" ? kind : "other"]-- > 0 || tally.cases.length < CASES_FOR_EACH_ROUTE)
      tally.cases.push(found);
  }
}

function count({ counts }: Tally, found: Case, times: 1 | -1): void {
  counts[found.kind] += times * found.others.length;
  if (followsLoss(found)) counts.afterLoss += times * found.others.length;
}

/** Once all is read: takes out the cases of which a record is gone. */
export function dropDeleted(tally: Tally, deletions: Deletions): void {
  tally.cases = tally.cases.filter((found) => {
    const { kind, path, first, others, pairs } = found;
    const sides = [first, ...others];
    if (sides.some(({ id }) => id === undefined)) return true;
    const since = Math.min(...sides.map(({ time = 0 }) => time));
    const ids = [...sides.map(({ id }) => id as string), ...pairs.flat()];
    if (!ids.some((id) => deletions.includes(path, id, since))) return true;
    if (kind === "meant") return false;
    count(tally, found, -1);
    tally.counts.deleted += others.length;
    return false;
  });
}
