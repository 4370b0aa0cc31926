import { UNIQUE_ID_LENGTH } from "../../engine/write.ts";
import { type Attempt, mayHaveLanded } from "./attempt.ts";
import type { Pair } from "./case.ts";
import { SIGNS } from "./case.ts";
import { Cases, caseOf } from "./cases.ts";
import { duplicatesIn, writesIn } from "./fates.ts";
import { type Link, linksIn, REPEAT_MS } from "./intent.ts";
import type { Timeline } from "./timeline.ts";

/** Counts what callers meant and what the API did, from all the attempts that share a request id or a content. */
export class Judge {
  private readonly timeline: Timeline;
  private readonly cases = new Cases();

  constructor(timeline: Timeline) {
    this.timeline = timeline;
  }

  readonly group = (attempts: Attempt[]): void => {
    const [only] = attempts;
    if (attempts.length === 1 && only.role === "original" && !only.unknown) return;
    sortByStart(attempts);
    const links = linksIn(attempts);
    const pairs = this.countDuplicates(attempts, links);
    const callers = new Set<string | undefined>();
    for (const attempt of attempts) {
      const link = links.get(attempt);
      const found = caseOf(attempt, link, pairs.get(attempt));
      if (found) this.cases.add(attempt.tally, found);
      if (mayHaveLanded(attempt)) callers.add(attempt.entry.caller);
      if (attempt.heard === "accepted") countAccepted(attempt, link, callers.size > 1);
      else if (attempt.heard === "refused" && attempt.entry.verdict === "self_duplicate" && isRepeat(link))
        attempt.tally.counts.refusedRepeats++;
    }
  };

  /** Gives the pair of each duplicate that made a second record. */
  private countDuplicates(attempts: Attempt[], links: Map<Attempt, Link>): Map<Attempt, Pair | undefined> {
    const pairs = new Map<Attempt, Pair | undefined>();
    for (const own of byCaller(attempts, links)) {
      let earlier: Attempt[] | undefined;
      for (const write of writesIn(own)) {
        const [{ tally }] = write;
        if (write.some(({ unknown }) => unknown)) tally.counts.unknowns++;
        for (let at = 1; at < write.length; at++)
          tally.gaps.add(Math.abs(write[at].startedAt - write[at - 1].startedAt));
        if (earlier && hasNewId(write[0], earlier)) tally.counts.repeats++;
        earlier = write;

        for (const { attempt, fate, pair } of duplicatesIn(write)) {
          attempt.tally.counts.duplicates++;
          attempt.tally.counts[fate]++;
          this.timeline.at(Math.max(attempt.entry.endedAt - attempt.entry.ms, this.timeline.from))
            .duplicates++;
          pairs.set(attempt, pair);
        }
      }
    }
    return pairs;
  }
}

/** Of two that race, the one that the engine took for the first may have started later. It goes first all the same. */
function sortByStart(attempts: Attempt[]): void {
  attempts.sort((a, b) => a.startedAt - b.startedAt);
  const starts = new Map<string, number>();
  const places = new Map<Attempt, number>();
  const begun = new Set<string>();
  for (const [at, attempt] of attempts.entries()) {
    const { write, role } = attempt;
    if (!starts.has(write)) starts.set(write, at);
    const begins = role === "original" && !begun.has(write);
    if (begins) begun.add(write);
    places.set(attempt, begins ? (starts.get(write) as number) - 0.5 : at);
  }
  attempts.sort((a, b) => (places.get(a) as number) - (places.get(b) as number));
}

/** A retry that the engine took for a collision or for other content joins the write that it repeats, as a duplicate. */
function byCaller(attempts: readonly Attempt[], links: Map<Attempt, Link>): Iterable<Attempt[]> {
  const lists = new Map<string | undefined, Attempt[]>();
  const owners = new Map<Attempt, string | undefined>();
  for (const attempt of attempts) {
    const link = links.get(attempt);
    let { caller } = attempt.entry;
    if (attempt.role === "collision" || attempt.role === "mismatch") {
      if (!link || link.byContent || !(isRetry(link) || link.sign === "sharedId")) {
        if (attempt.unknown && attempt.heard !== "unasked") attempt.tally.counts.unknowns++;
        continue;
      }
      attempt.role = "duplicate";
      attempt.write = link.first.write;
      caller = owners.get(link.first) ?? link.first.entry.caller;
    }
    owners.set(attempt, caller);
    if (!lists.get(caller)?.push(attempt)) lists.set(caller, [attempt]);
  }
  return lists.values();
}

/** Notes what settings would have to let through, or could stop. */
function countAccepted({ tally, entry, role }: Attempt, link: Link | undefined, amongOthers: boolean): void {
  const { counts } = tally;
  const { sign, previous } = link ?? {};
  if (sign === "sharedId" || sign === "newCredentials") {
    if ((entry.requestId?.length ?? 0) < UNIQUE_ID_LENGTH) counts.retriesWithShortId++;
  } else if (!isRetry(link)) {
    if (amongOthers || entry.verdict === "third_party_collision") counts.acceptedCollisions++;
    if (entry.verdict === "request_id_reused" || sign === "reusedId") counts.acceptedMismatches++;
    if (entry.verdict === "self_duplicate" || link?.byContent) counts.acceptedRepeats++;
    const mayMatch = role === "duplicate" || (entry.evidence?.transparent && entry.rule === undefined);
    if (entry.verdict === "self_duplicate" || (link?.byContent && mayMatch)) counts.strictRefusals++;
  }
  if (link?.byContent && isRetry(link)) counts.retriesByContent++;
  if (link?.held && !isRetry(link)) counts.heldRepeats++;
  if (sign === "failed" && previous?.entry.status === 503) counts.retriesAfter503++;
  if (sign === "neverWaits" || sign === "newId" || sign === "otherCaller") counts[sign]++;
  if (sign === "timestamp" || (entry.verdict === "request_id_reused" && sign === "sameId"))
    tally.timestamp ??= entry.evidence?.timelessKey?.split(":")[0];
}

function isRetry(link: Link | undefined): boolean {
  return link !== undefined && SIGNS[link.sign][0] === "retry";
}

function isRepeat(link: Link | undefined): boolean {
  return link?.byContent === true && !isRetry(link);
}

function hasNewId({ role, entry, startedAt }: Attempt, earlier: readonly Attempt[]): boolean {
  const last = earlier.at(-1) as Attempt;
  const soon = startedAt - last.startedAt <= REPEAT_MS && entry.contentKey === last.entry.contentKey;
  return role === "original" && entry.minted === false && soon && earlier.some(mayHaveLanded);
}
