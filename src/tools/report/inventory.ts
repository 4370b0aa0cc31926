import { hash } from "node:crypto";
import { AttemptLog, groupOfLookalike } from "./attempts.ts";
import { Buckets } from "./buckets.ts";
import type { LoggedLine } from "./entry.ts";
import { type GroupReason, type ListName, REASONS, type WriteGroup } from "./group.ts";
import { writesIn } from "./matching.ts";
import {
  isDuplicate,
  isRuling,
  isUnknown,
  type LoggedRequest,
  namesItsRecord,
  requestOf,
} from "./request.ts";
import { isNotFound, type ReportRow, ReportRows } from "./rows.ts";
import { type Fate, Tally } from "./tally.ts";
import { Timeline } from "./timeline.ts";

export interface Findings {
  /** The routes that had writes, sorted by how well the API itself stops duplicates on each, the weakest first. */
  readonly rows: readonly ReportRow[];
  /**
   * The routes with POSTs that the gateway recognised as logins, reads or git requests, and so did not treat as writes.
   * A route that also had writes is in `rows` too.
   */
  readonly rowsOfNoWrites: readonly ReportRow[];
  readonly total: Tally;
  readonly timeline: Timeline;
  readonly rulings: Readonly<Record<"resolved" | "forgotten", number>>;
}

/** Limits how many attempts each of the report's lists holds in memory. Further writes are counted but not listed. */
const MAX_LISTED_ATTEMPTS = 200_000;
/**
 * Even when one of the report's lists is full, each route may still add a few examples: up to 5 writes, of up to 10
 * attempts each. Otherwise one busy route could fill the list and leave the other routes without examples.
 */
const EXAMPLES = { groups: 5, attempts: 10 };

const MALFORMED = ["invalid_json", "invalid_encoding", "body_too_deep"];

/** Builds the report's findings from a journal's lines, one at a time, in bounded memory. */
export class Inventory {
  private readonly rows = new ReportRows();
  private readonly timeline = new Timeline();
  private readonly buckets = new Buckets((bucket) => this.countBucket(bucket));
  private readonly rulings = { resolved: 0, forgotten: 0 };
  private readonly listedAttempts = new Map<ListName, number>();
  /**
   * Every `LoggedRequest` needs a `Tally`, which holds the counts of its route. A ruling belongs to no route, so it
   * gets this placeholder, which the report never shows.
   */
  private readonly uncounted = new Tally();

  readonly add = (line: LoggedLine): void => {
    if (isRuling(line)) {
      this.rulings[line.verdict === "resolved" ? "resolved" : "forgotten"]++;
      this.buckets.add({ ...requestOf(line, this.uncounted), response: "unasked" }, keysOf(line));
      return;
    }
    const tally = this.rows.tallyFor(line);
    if (line.mode === "observe" && (line.status ?? (line.outcome === "applied" ? 200 : 500)) < 400)
      tally.slowestMs = Math.max(tally.slowestMs, line.ms);
    if (line.rule !== undefined) tally.rules.add(line.rule);
    // A POST that was recognised as a login, a read or a git request counts as a write only if its caller sent a
    // request id. The gateway follows the same rule.
    if (line.rule !== undefined && line.rule !== "query" && (line.requestId === undefined || line.minted)) {
      tally.counts.noWrites++;
      return;
    }
    const request = requestOf(line, tally);
    this.timeline.at(line.endedAt).writes++;
    countRequest(request);
    if (request.response !== "unasked" || isDuplicate(line)) this.buckets.add(request, keysOf(line));
  };

  finish(): Findings {
    const { timeline, rulings } = this;
    this.buckets.closeAll();
    const all = this.rows.finish();
    return {
      rows: all.filter(({ tally }) => tally.counts.writes > 0),
      rowsOfNoWrites: all.filter(({ tally }) => tally.counts.noWrites > 0),
      total: all.reduce((sum, { tally }) => sum.absorb(tally), new Tally()),
      timeline,
      rulings,
    };
  }

  private countBucket(bucket: readonly LoggedRequest[]): void {
    const [only] = bucket;
    // This is a shortcut for the usual case: a single request with a known outcome has no duplicates to look for.
    if (bucket.length === 1 && only.line.verdict === "forwarded" && !isUnknown(only)) return;
    const { writes, lookalikes } = writesIn(bucket);
    for (const requests of writes) this.countWrite(requests);
    for (const lookalike of lookalikes) {
      const { tally, line } = lookalike.request;
      if (lookalike.reason === "newId") tally.counts.repeats++;
      tally.note(lookalike.reason, line);
      this.addGroup(groupOfLookalike(lookalike), tally);
    }
  }

  private countWrite(requests: readonly LoggedRequest[]): void {
    const [{ tally }] = requests;
    const log = new AttemptLog(requests);
    let previous: LoggedRequest | undefined;
    for (const request of requests) {
      const fate = log.add(request);
      if (isRuling(request.line)) continue;
      if (fate) this.countDuplicate(request, fate, previous);
      if (fate && request.response === "accepted") noteSymptoms(request, fate, log.latestReason);
      previous = request;
    }
    const unknown = requests.find((request) => isUnknown(request) && !isRuling(request.line));
    if (unknown) {
      tally.counts.unknowns++;
      tally.note("unknown", unknown.line);
    }

    const group = log.group();
    if (group) this.addGroup(group, tally);
  }

  private addGroup(group: WriteGroup, tally: Tally): void {
    tally.counts[group.list]++;
    const { length } = group.attempts;
    const listed = (this.listedAttempts.get(group.list) ?? 0) + length;
    const isExample = tally.groups.length < EXAMPLES.groups && length <= EXAMPLES.attempts;
    if (listed > MAX_LISTED_ATTEMPTS && !isExample) return;
    this.listedAttempts.set(group.list, listed);
    tally.groups.push(group);
  }

  private countDuplicate(
    { tally, line, startedAt }: LoggedRequest,
    fate: Fate,
    previous?: LoggedRequest,
  ): void {
    tally.counts.duplicates++;
    tally.counts[fate]++;
    if (previous) tally.gaps.add(Math.abs(startedAt - previous.startedAt));
    this.timeline.at(line.endedAt).duplicates++;
  }
}

function countRequest({ line, response, tally }: LoggedRequest): void {
  const { verdict, minted, requestId, contentKey, mode, evidence } = line;
  const { counts } = tally;
  counts.writes++;
  if (mode === "observe") counts.observed++;
  if (evidence?.preservesHost) tally.note("callersHost", line);
  if (evidence?.proxied) counts.proxied++;
  if (isNotFound(line)) counts.notFound++;
  // A request that was refused before its id was read counts neither as having a request id nor as lacking one.
  if (minted !== undefined && requestId !== undefined)
    counts[minted ? "withoutRequestId" : "withRequestId"]++;
  else if (verdict === "request_id_required") counts.withoutRequestId++;

  if (verdict === "third_party_collision") counts.collisions++;
  if (verdict === "request_id_reused") {
    counts.mismatches++;
    tally.note("reusedId", line);
  }
  if (response !== "accepted") return;
  if (MALFORMED.includes(verdict)) tally.note("malformedJson", line);
  if (contentKey === undefined || mode === "unguarded" || verdict === "store_unavailable") counts.unchecked++;
}

/**
 * Checks a duplicate that the API accepted for signs that its route needs different settings, such as a retry with a
 * changed timestamp. Each sign is added to the route's tally.
 */
function noteSymptoms(
  { line, tally, ownId }: LoggedRequest,
  fate: Fate,
  reason: GroupReason | undefined,
): void {
  if (fate === "acceptedWithoutId" && !line.protocol) tally.note("noId", line);
  const isMismatch = line.verdict === "request_id_reused";
  if (reason === "timestamp" || (isMismatch && line.evidence?.timelessKey)) tally.note("timestamp", line);
  else if (ownId !== undefined || line.rule !== undefined) return;
  else if (namesItsRecord(line)) {
    if (fate === "secondRecord") tally.note("putMadeRecord", line);
  } else if (reason && !REASONS[reason].isRetry) tally.note("equalWrites", line);
}

/** Returns up to three keys for a journal line. Lines that share a key may belong to the same write. */
function keysOf({ caller, operation, resource, requestId, contentKey, evidence }: LoggedLine): string[] {
  const names = [
    requestId && `id ${caller} ${requestId}`,
    contentKey && `content ${contentKey}`,
    // The "timeless" key is a content key that ignores timestamps in the body.
    evidence?.timelessKey && `timeless ${caller} ${evidence.timelessKey}`,
  ];
  // The keys are hashed to keep them short, because they include the request's path, which may be very long.
  return names.flatMap((name) =>
    name ? hash("sha256", `${operation}\n${resource}\n${name}`, "binary") : [],
  );
}
