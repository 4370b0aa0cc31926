import { detached, type LoggedLine } from "./entry.ts";
import type { Tally } from "./tally.ts";

/** What the API said to a request. */
export type ApiResponse =
  | "accepted"
  // The API rejected the request because of its content.
  | "refused"
  // No answer came, or the answer says nothing about the content, as with a 5xx or a 429.
  | "failed"
  // The request did not reach the API.
  | "unasked";

/**
 * A journal line, with what the report has derived from it. It stays in memory until the other lines that may belong to
 * the same write have been read.
 */
export interface LoggedRequest {
  readonly line: LoggedLine;
  /** The counts of the request's route. */
  readonly tally: Tally;
  readonly response: ApiResponse;
  /**
   * The request id that the caller sent, if any. It can differ from `line.requestId`, which may hold an id that the
   * gateway minted, or the id of an earlier write that this request matched.
   */
  readonly ownId: string | undefined;
  readonly startedAt: number;
}

const MAX_PATH_LENGTH = 300;
const DUPLICATE_VERDICTS = ["replayed", "self_duplicate", "in_progress", "outcome_unknown"];
const SENT_VERDICTS = ["forwarded", "upstream_lost", "upstream_timeout"];
/** The API sends these statuses whatever the request holds, so they do not show that it recognised a duplicate. */
const NOT_ABOUT_CONTENT = [401, 407, 429];

export function requestOf(line: LoggedLine, tally: Tally): LoggedRequest {
  const { resource, endedAt, ms, minted, verdict, evidence, requestId } = line;
  const broughtId = minted !== true && (evidence ? !evidence.newRequestId : verdict !== "self_duplicate");
  const isLong = resource.length > MAX_PATH_LENGTH;
  return {
    line: isLong ? { ...line, resource: detached(`${resource.slice(0, MAX_PATH_LENGTH)}…`) } : line,
    tally,
    response: responseIn(line),
    ownId: broughtId ? requestId : undefined,
    startedAt: endedAt - ms,
  };
}

/** Whether the gateway matched this request with an earlier write from the same caller. */
export function isDuplicate({ verdict }: LoggedLine): boolean {
  return DUPLICATE_VERDICTS.includes(verdict);
}

/**
 * True if the gateway checked whether this request was a duplicate, found no earlier attempt, and sent it to the API.
 */
export function isNewWrite({ verdict, attempt, mode }: LoggedLine): boolean {
  return SENT_VERDICTS.includes(verdict) && attempt === 1 && mode !== "unguarded";
}

/** Whether the line says what an operator, a probe or a receipt found out about an unknown write. */
export function isRuling({ verdict }: LoggedLine): boolean {
  return verdict === "resolved" || verdict === "forgotten";
}

/**
 * True for a PUT or a DELETE. Its path names the record that it changes, so sending it again should not create a second
 * record.
 */
export function namesItsRecord({ protocol, operation }: LoggedLine): boolean {
  return !protocol && (operation === "PUT" || operation === "DELETE");
}

export function mayBeStored({ line, response }: LoggedRequest): boolean {
  return response !== "unasked" && line.outcome !== "not-applied";
}

export function isUnknown({ line, response }: LoggedRequest): boolean {
  return (line.outcome === "unknown" && response !== "refused") || line.verdict === "outcome_unknown";
}

/**
 * Whether the API's answer went out to the caller. Returns undefined if the journal does not say, which is usual except
 * under `mode: observe`.
 */
export function wasDelivered({ layer, evidence }: LoggedLine): boolean | undefined {
  if (layer === "network") return false;
  return evidence?.answeredAt === undefined ? undefined : evidence.answeredAt !== null;
}

function responseIn(line: LoggedLine): ApiResponse {
  const { outcome, layer, protocol, verdict, status = 0 } = line;
  if (!reachedApi(line)) return "unasked";
  if (outcome === "applied") return "accepted";
  // MCP tools and GraphQL resolvers cannot answer a duplicate with a 409, so they return an ordinary error. An error in
  // answer to a retry of an applied write is therefore counted as "refused", not "failed".
  const failedDuplicate =
    protocol && layer === "upstream" && ["replayed", "self_duplicate"].includes(verdict);
  const isAboutContent =
    (status < 300 || (status >= 400 && status < 500)) && !NOT_ABOUT_CONTENT.includes(status);
  return (outcome === "not-applied" || failedDuplicate) && isAboutContent ? "refused" : "failed";
}

function reachedApi(line: LoggedLine): boolean {
  const { mode, verdict, outcome, status, layer, firstId } = line;
  if (verdict === "upstream_unreachable" || (mode && layer === "network" && outcome === "not-applied"))
    return false;
  if (mode !== undefined || firstId !== undefined || SENT_VERDICTS.includes(verdict)) return true;
  if (layer === "upstream" || layer === "network") return true;
  // Old journals have no `mode`, so they do not say whether a duplicate reached the API. That is inferred from the
  // answer. For example, the gateway never replays a `not-applied` answer, so that answer must have come from the API.
  if (verdict === "replayed") return outcome !== undefined && outcome !== "applied";
  if (status !== undefined && status < 400) return outcome === "applied" && layer === undefined;
  return outcome === "not-applied" && isDuplicate(line);
}
