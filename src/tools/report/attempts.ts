import { UNIQUE_ID_LENGTH } from "../../engine/write.ts";
import type { LoggedLine } from "./entry.ts";
import { type GroupAttempt, type GroupReason, type ListName, REASONS, type WriteGroup } from "./group.ts";
import type { Lookalike } from "./matching.ts";
import { compareIds, type RecordId, recordIdOf } from "./record-id.ts";
import { isDuplicate, isRuling, type LoggedRequest, namesItsRecord, wasDelivered } from "./request.ts";
import type { Fate } from "./tally.ts";

/** Goes through the requests of one write in order, and notes what the API did with each. */
export class AttemptLog {
  private readonly first: LoggedRequest;
  private readonly attempts: GroupAttempt[] = [];
  private readonly pairs: [string, string][] = [];
  /** Gives each different content key among this write's attempts a number: 1 for the first seen, 2 for the next. */
  private readonly contents = new Map<string | undefined, number>();
  private readonly idsByText = new Map<string, RecordId>();
  private readonly firstIdOfContent = new Map<number, string>();
  private firstId: RecordId | undefined;
  /** The indexes in `attempts` of the duplicates that seem to have created no second record, such as a repeated PUT. */
  private readonly harmless = new Set<number>();
  private previous: LoggedRequest | undefined;
  private wasApplied = false;
  private mayBeStored = false;

  constructor(requests: readonly LoggedRequest[]) {
    [this.first] = requests;
    const { line } = this.first;
    // The first attempt may be missing, for example because it was made before the journal began. If the journal shows
    // only retries, a stand-in for the first attempt is built from the earliest one.
    const isRetry = (each: LoggedLine): boolean => isDuplicate(each) || each.verdict === "request_id_reused";
    if (requests.every((each) => isRetry(each.line) || isRuling(each.line))) this.addMissingFirst(line);
  }

  /** Adds the write's next request. If it is a duplicate, returns what became of it, such as `stopped`. */
  add(request: LoggedRequest): Fate | undefined {
    const { line, response } = request;
    if (isRuling(line)) return void this.addRuling(line);
    const id = recordIdOf(line);
    // A request that reached the API is a duplicate only if the API may have applied an earlier attempt.
    const fate = this.mayBeStored ? this.fateOf(request, id) : undefined;
    // This duplicate never reached the API, which normally means that the gateway stopped it. But a line with a `mode`
    // comes from a gateway that was letting everything through. In that case the connection to the API must have
    // failed.
    if (response === "unasked" && fate !== "secondRecord") return line.mode ? "inconclusive" : "stopped";

    const content = this.numberOf(line.contentKey);
    const original = this.firstIdOfContent.get(content);
    if (fate === "secondRecord" && original && id) this.pairs.push([original, id.json]);
    const isIdempotent = namesItsRecord(line) && fate !== "secondRecord" && line.status !== 201;
    if (fate === "sameRecord" || (fate && isIdempotent)) this.harmless.add(this.attempts.length);
    const reason = this.attempts.length > 0 ? reasonFor(request, this.previous) : undefined;
    this.push(attemptOf(request, content, reason), id);
    this.previous = request;
    return fate;
  }

  /** Why the latest attempt is taken to belong to the same write as those before it. */
  get latestReason(): GroupReason | undefined {
    return this.attempts.at(-1)?.reason;
  }

  /** Returns the write and its attempts for listing in the report, or undefined if it had fewer than two attempts. */
  group(): WriteGroup | undefined {
    const { attempts, pairs } = this;
    if (attempts.length < 2) return undefined;
    return { ...aboutWrite(this.first), list: this.list(), attempts, pairs };
  }

  private list(): ListName {
    const stored = this.attempts.filter(
      ({ outcome }, at) => outcome !== "not-applied" && !this.harmless.has(at),
    );
    const seen = new Set<number>();
    for (const { content, reason } of stored) {
      if (seen.has(content) && reason && REASONS[reason].isRetry) return "retried";
      seen.add(content);
    }
    return stored.length > 1 ? "unsure" : "harmless";
  }

  private fateOf({ line, response }: LoggedRequest, id: RecordId | undefined): Fate {
    const comparison = compareIds((id && this.idsByText.get(id.text)) ?? this.firstId, id);
    if (comparison === "different") return "secondRecord";
    if (response === "unasked") return "stopped";
    if (response !== "accepted") return response === "refused" ? "refused" : "inconclusive";
    if (comparison === "same") {
      // Getting the same id again does not prove that the duplicate was harmless. The API may have added a second item
      // to a cart, and returned the cart's id both times. So more evidence is needed: a PUT, a DELETE, or a 201
      // followed by a 200.
      const madeNothing = namesItsRecord(line) || (this.attempts[0].status === 201 && line.status === 200);
      return madeNothing ? "sameRecord" : "sameId";
    }
    // If no earlier attempt is known to have been applied, this accepted one may be the first that succeeded.
    if (!this.wasApplied) return "inconclusive";
    return namesItsRecord(line) ? "sameRecord" : "acceptedWithoutId";
  }

  private addMissingFirst(retry: LoggedLine): void {
    const id = retry.firstId === undefined ? undefined : recordIdOf(retry, retry.firstId);
    const wasApplied = retry.firstId !== undefined || ["replayed", "self_duplicate"].includes(retry.verdict);
    const content = this.numberOf(retry.verdict === "request_id_reused" ? "another" : retry.contentKey);
    const unseen = { time: undefined, status: undefined, location: undefined, delivered: undefined };
    this.push(
      { ...unseen, outcome: wasApplied ? "applied" : "unknown", id: id?.json, content, reason: undefined },
      id,
    );
  }

  /**
   * Updates the latest unknown attempt with the outcome that a ruling gave it. A ruling that only forgets the write has
   * no outcome, and changes nothing.
   */
  private addRuling(ruling: LoggedLine): void {
    const { verdict, outcome } = ruling;
    const at = this.attempts.findLastIndex((attempt) => attempt.outcome === "unknown");
    if (at === -1 || verdict !== "resolved" || (outcome !== "applied" && outcome !== "not-applied")) return;
    this.attempts[at] = { ...this.attempts[at], outcome, id: ruling.id };
    this.mayBeStored = this.attempts.some((attempt) => attempt.outcome !== "not-applied");
  }

  private push(attempt: GroupAttempt, id: RecordId | undefined): void {
    this.attempts.push(attempt);
    this.firstId ??= id;
    if (id && !this.firstIdOfContent.has(attempt.content))
      this.firstIdOfContent.set(attempt.content, id.json);
    if (id && !this.idsByText.has(id.text)) this.idsByText.set(id.text, id);
    this.wasApplied ||= attempt.outcome === "applied";
    this.mayBeStored ||= attempt.outcome !== "not-applied";
  }

  private numberOf(contentKey: string | undefined): number {
    const number = this.contents.get(contentKey) ?? this.contents.size + 1;
    this.contents.set(contentKey, number);
    return number;
  }
}

export function groupOfLookalike({ earlier, request, reason }: Lookalike): WriteGroup {
  const attempts = [attemptOf(earlier, 1, undefined), attemptOf(request, 1, reason)];
  return { ...aboutWrite(earlier), list: "lookalike", attempts, pairs: [] };
}

function aboutWrite({
  line,
}: LoggedRequest): Pick<WriteGroup, "operation" | "path" | "requestId" | "minted"> {
  const { operation, resource: path, requestId, minted = false } = line;
  return { operation, path, requestId, minted };
}

function attemptOf(
  { line, startedAt }: LoggedRequest,
  content: number,
  reason: GroupReason | undefined,
): GroupAttempt {
  const { status, outcome, evidence } = line;
  return {
    time: startedAt,
    status,
    outcome: outcome === "applied" || outcome === "not-applied" ? outcome : "unknown",
    id: recordIdOf(line)?.json,
    location: evidence?.location,
    delivered: wasDelivered(line),
    content,
    reason,
  };
}

/** Returns why a request counts as another attempt. `previous` is undefined if the journal lacks the attempt before. */
function reasonFor({ line, ownId }: LoggedRequest, previous: LoggedRequest | undefined): GroupReason {
  const { evidence, caller, contentKey, requestId } = line;
  const before = previous?.line;
  if (evidence?.anonymous && (ownId?.length ?? 0) < UNIQUE_ID_LENGTH) return "anonymous";
  if (ownId !== undefined) return before && before.caller !== caller ? "otherCredentials" : "sameRequestId";
  if (before && before.contentKey !== contentKey && before.requestId !== requestId) return "timestamp";
  if (before && wasDelivered(before) === false) return "afterLoss";
  if (before ? before.outcome !== "applied" : line.verdict === "outcome_unknown") return "afterError";
  if (evidence?.saysRetry) return "header";
  return evidence && evidence.arrivedAt < (before?.evidence?.answeredAt ?? 0) ? "overlap" : "content";
}
