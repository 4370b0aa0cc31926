import { type LoggedRequest, mayHaveLanded } from "./attempt.ts";
import type { Pair } from "./case.ts";
import { SIGNS } from "./case.ts";
import { Cases, casesIn } from "./cases.ts";
import { duplicatesIn, writesIn } from "./fates.ts";
import { linksIn, REPEAT_MS, type Relation } from "./intent.ts";
import type { Timeline } from "./timeline.ts";

/** Counts what callers meant and what the API did, from all the attempts that share a request id or a content. */
export class Judge {
  private readonly timeline: Timeline;
  private readonly cases = new Cases();

  constructor(timeline: Timeline) {
    this.timeline = timeline;
  }

  readonly group = (attempts: LoggedRequest[]): void => {
    const [only] = attempts;
    if (attempts.length === 1 && only.role === "original" && !only.unknown) return;
    sortByStart(attempts);
    const links = linksIn(attempts);
    const pairs = this.countDuplicates(attempts, links);
    for (const [tally, found] of casesIn(attempts, links, pairs)) this.cases.add(tally, found);
    const callers = new Set<string | undefined>();
    for (const attempt of attempts) {
      if (mayHaveLanded(attempt)) callers.add(attempt.entry.caller);
      if (attempt.heard === "accepted") countAccepted(attempt, links.get(attempt), callers.size > 1);
    }
  };

  /** Gives the pair of each duplicate that made a second record. */
  private countDuplicates(
    attempts: LoggedRequest[],
    links: Map<LoggedRequest, Relation>,
  ): Map<LoggedRequest, Pair | undefined> {
    const pairs = new Map<LoggedRequest, Pair | undefined>();
    for (const own of byCaller(attempts, links)) {
      let earlier: LoggedRequest[] | undefined;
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
          if (fate === "sameId" && isHarmless(attempt, write)) attempt.tally.counts.harmless++;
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
function sortByStart(attempts: LoggedRequest[]): void {
  attempts.sort((a, b) => a.startedAt - b.startedAt);
  const starts = new Map<string, number>();
  const places = new Map<LoggedRequest, number>();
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
function byCaller(
  attempts: readonly LoggedRequest[],
  links: Map<LoggedRequest, Relation>,
): Iterable<LoggedRequest[]> {
  const lists = new Map<string | undefined, LoggedRequest[]>();
  const owners = new Map<LoggedRequest, string | undefined>();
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

/** The same id may be that of a cart, which has gained a second line. A 201 and then a 200 say that nothing new was made. */
function isHarmless({ addressed, entry }: LoggedRequest, [first]: readonly LoggedRequest[]): boolean {
  return addressed || (first.entry.status === 201 && entry.status === 200);
}

/** Notes the evidence for the questions in the suggested settings. */
function countAccepted(
  { tally, entry }: LoggedRequest,
  link: Relation | undefined,
  amongOthers: boolean,
): void {
  const { counts } = tally;
  const sign = link?.sign;
  if (!isRetry(link) && sign !== "sharedId") {
    if (amongOthers || entry.verdict === "third_party_collision") counts.acceptedCollisions++;
    if (link?.byContent && entry.rule === undefined) counts.acceptedRepeats++;
  }
  if (sign === "newId") counts.newId++;
  if (sign !== "timestamp" && !(entry.verdict === "request_id_reused" && sign === "sameId")) return;
  counts.timestamp++;
  tally.timestamp ??= entry.evidence?.timelessKey?.split(":")[0];
}

function isRetry(link: Relation | undefined): boolean {
  return link !== undefined && SIGNS[link.sign][0] === "retry";
}

function hasNewId({ role, entry, startedAt }: LoggedRequest, earlier: readonly LoggedRequest[]): boolean {
  const last = earlier.at(-1) as LoggedRequest;
  const soon = startedAt - last.startedAt <= REPEAT_MS && entry.contentKey === last.entry.contentKey;
  return role === "original" && entry.minted === false && soon && earlier.some(mayHaveLanded);
}
