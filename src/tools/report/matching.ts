import { DEFAULT_WINDOW } from "../../config/route-options.ts";
import { UNIQUE_ID_LENGTH } from "../../engine/write.ts";
import { compareIds, recordIdOf } from "./record-id.ts";
import {
  isNewWrite,
  isRuling,
  type LoggedRequest,
  mayBeStored,
  namesItsRecord,
  wasDelivered,
} from "./request.ts";

// This module decides which requests are attempts at the same write.

/**
 * How long the report looks for a retry after a request has failed or may have lost its answer. This limit applies only
 * if the retry differs from the request in a timestamp, its request id or its caller.
 */
const RETRY_AFTER_LOSS_MS = 60_000;
/**
 * How long the report looks for a retry after a request has succeeded and its answer was delivered. This limit applies
 * only if the retry differs from the request in a timestamp or its request id.
 */
const RETRY_AFTER_ANSWER_MS = 10_000;

/**
 * A request that repeats an earlier one's content, but with a new request id or from another caller. It counts as a
 * separate write, and the report lists the pair because it may really be a retry.
 */
export interface Lookalike {
  readonly earlier: LoggedRequest;
  readonly request: LoggedRequest;
  readonly reason: "newId" | "otherCaller";
}

/**
 * Splits a bucket (requests that share an id or content) into writes. Each write is a list of its requests and rulings,
 * in order of arrival.
 */
export function writesIn(bucket: readonly LoggedRequest[]): {
  writes: LoggedRequest[][];
  lookalikes: Lookalike[];
} {
  const earlier = new EarlierWrites();
  const writes: LoggedRequest[][] = [];
  // Requests are first grouped as the gateway matched them.
  for (const requests of matchedByGateway(bucket.toSorted(byArrival))) {
    // The gateway's settings, such as `window: 0`, can make it miss a retry. So these requests are added to an earlier
    // write if their content and timing suggest that they retry it.
    const write = earlier.continuedBy(requests[0]) ?? writes[writes.push([]) - 1];
    for (const request of requests) write.push(request);
    earlier.remember(write, requests);
  }
  return { writes: writes.map((write) => write.sort(byArrival)), lookalikes: earlier.lookalikes };
}

/** Whether the caller had reason to retry: it got an error, or the answer did not reach it. */
export function lacksSuccess({ line }: LoggedRequest): boolean {
  return line.outcome !== "applied" || wasDelivered(line) === false;
}

/**
 * Orders requests by arrival. `arrivedAt` is on the store's clock, so the order holds even if gateways' clocks differ.
 */
function byArrival(a: LoggedRequest, b: LoggedRequest): number {
  return (a.line.evidence?.arrivedAt ?? a.startedAt) - (b.line.evidence?.arrivedAt ?? b.startedAt);
}

/**
 * Groups requests into writes, as the gateway matched them. If a request matched an earlier write, its journal line
 * shows the request id of that earlier write. So lines with the same caller and request id belong to one write.
 */
function matchedByGateway(requests: readonly LoggedRequest[]): LoggedRequest[][] {
  const writes: LoggedRequest[][] = [];
  const byId = new Map<string, LoggedRequest[]>();
  const applied = new Set<LoggedRequest[]>();
  for (const request of requests) {
    const { line } = request;
    const key = `${line.caller} ${line.requestId}`;
    let write = line.requestId === undefined ? undefined : byId.get(key);
    if (write === undefined && isRuling(line)) continue;
    // Two different writes can have the same caller and request id, for example in two tenants. The journal does not
    // show the tenant. So after a write is applied, a request that the gateway treated as new is a second write.
    if (write === undefined || (isNewWrite(line) && applied.has(write))) write = writes[writes.push([]) - 1];
    write.push(request);
    byId.set(key, write);
    if (isNewWrite(line) && line.outcome === "applied") applied.add(write);
  }
  return writes;
}

/** A request, and the write that it is an attempt at. */
interface Sighting {
  readonly request: LoggedRequest;
  readonly write: LoggedRequest[];
}

/**
 * Remembers the requests seen so far, so that a retry can be matched to its earlier write. There is one map
 * for each way of matching, and each map holds the latest request that matches.
 */
class EarlierWrites {
  readonly lookalikes: Lookalike[] = [];
  private readonly byIdAndContent = new Map<string, Sighting>();
  private readonly byCallerAndContent = new Map<string, Sighting>();
  /** The "timeless" key is a content key that leaves out the timestamps in the body. */
  private readonly byCallerAndTimeless = new Map<string, Sighting>();
  private readonly byContent = new Map<string, Sighting>();

  remember(write: LoggedRequest[], requests: readonly LoggedRequest[]): void {
    for (const request of requests) {
      const { caller, contentKey, evidence } = request.line;
      if (request.response === "unasked" || contentKey === undefined) continue;
      const sighting = { request, write };
      this.byContent.set(contentKey, sighting);
      this.byCallerAndContent.set(`${caller} ${contentKey}`, sighting);
      if (request.ownId) this.byIdAndContent.set(`${contentKey} ${request.ownId}`, sighting);
      if (evidence?.timelessKey) this.byCallerAndTimeless.set(`${caller} ${evidence.timelessKey}`, sighting);
    }
  }

  /** If this request is a retry of an earlier write, returns that write's requests. */
  continuedBy(request: LoggedRequest): LoggedRequest[] | undefined {
    const write =
      request.ownId === undefined ? this.withEqualContent(request) : this.underOtherCredentials(request);
    if (write === undefined && mayBeStored(request)) this.noteLookalike(request);
    return write;
  }

  private underOtherCredentials({ ownId = "", line }: LoggedRequest): LoggedRequest[] | undefined {
    const earlier = this.byIdAndContent.get(`${line.contentKey} ${ownId}`);
    if (earlier === undefined || earlier.request.line.caller === line.caller) return undefined;
    // Two different callers may pick the same short request id by chance. So a short id marks a retry only if the
    // earlier request failed or lost its answer.
    return ownId.length >= UNIQUE_ID_LENGTH || lacksSuccess(earlier.request) ? earlier.write : undefined;
  }

  private withEqualContent(request: LoggedRequest): LoggedRequest[] | undefined {
    const { line } = request;
    const equal = this.byCallerAndContent.get(`${line.caller} ${line.contentKey}`);
    const alike = this.byCallerAndTimeless.get(`${line.caller} ${line.evidence?.timelessKey}`);
    const earlier = equal ?? alike;
    if (earlier === undefined) return undefined;
    const isRecent = equal
      ? pauseBetween(equal.request, request) <= DEFAULT_WINDOW
      : followsSoon(earlier.request, request);
    if (!isRecent) return undefined;
    // Callers often repeat a PUT, a DELETE or a query-like POST on purpose, so equal content does not prove a retry.
    const isEveryday = namesItsRecord(line) || line.rule === "query";
    // If the two answers have different record ids, the API created two records. That is no harmless repeat, so it is
    // reported as a duplicate.
    const hasOtherId = compareIds(recordIdOf(earlier.request.line), recordIdOf(line)) === "different";
    return !isEveryday || hasOtherId || lacksSuccess(earlier.request) ? earlier.write : undefined;
  }

  private noteLookalike(request: LoggedRequest): void {
    const { line, tally, ownId } = request;
    if (namesItsRecord(line)) return;
    const own = this.byCallerAndContent.get(`${line.caller} ${line.contentKey}`)?.request;
    const latest = this.byContent.get(line.contentKey ?? "")?.request;
    const other = latest?.line.caller === line.caller ? undefined : latest;
    const mayRetry = (earlier: LoggedRequest): boolean =>
      mayBeStored(earlier) && followsSoon(earlier, request);
    if (own && ownId !== undefined && own.ownId !== ownId && mayRetry(own))
      this.lookalikes.push({ earlier: own, request, reason: "newId" });
    else if (other && lacksSuccess(other) && mayRetry(other))
      this.lookalikes.push({ earlier: other, request, reason: "otherCaller" });
    else if (
      line.verdict === "third_party_collision" ||
      (other && pauseBetween(other, request) <= DEFAULT_WINDOW)
    )
      tally.note("severalCallers", line);
  }
}

function followsSoon(earlier: LoggedRequest, request: LoggedRequest): boolean {
  const mayBeLost = lacksSuccess(earlier) || request.line.evidence?.proxied;
  return pauseBetween(earlier, request) <= (mayBeLost ? RETRY_AFTER_LOSS_MS : RETRY_AFTER_ANSWER_MS);
}

function pauseBetween(earlier: LoggedRequest, request: LoggedRequest): number {
  return request.startedAt - earlier.line.endedAt;
}
