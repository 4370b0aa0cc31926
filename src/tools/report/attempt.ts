import { detached, type LoggedLine } from "./entry.ts";
import type { Tally } from "./tally.ts";

/** What the API said to one request. `unasked`: the gateway answered in its place. */
export type Heard = "accepted" | "refused" | "nothing" | "unasked";

/** A request, as it is kept until the others that are like it have been read. */
export interface LoggedRequest {
  readonly entry: LoggedLine;
  readonly tally: Tally;
  /** The same for all attempts at one write. */
  write: string;
  /** As the engine saw it. `unjudged`: it was sent although an earlier attempt may have been applied. */
  role: "original" | "duplicate" | "unjudged" | "collision" | "mismatch";
  readonly heard: Heard;
  readonly unknown: boolean;
  readonly startedAt: number;
  /** The request id, if the request brought it. */
  readonly ownId: string | undefined;
  /** A PUT or a DELETE, which names its record and so makes no second one. */
  readonly addressed: boolean;
}

const MAX_PATH_LENGTH = 300;
const DUPLICATE_VERDICTS = ["replayed", "self_duplicate", "in_progress", "outcome_unknown"];
const SENT_VERDICTS = ["forwarded", "upstream_lost", "upstream_timeout", "upstream_unreachable"];
/** These refuse the caller, whatever it sent, and so say nothing of a guard. */
const NOT_ABOUT_CONTENT = [401, 407, 429];

export function attemptOf(
  entry: LoggedLine,
  { tally, write, role, heard }: Pick<LoggedRequest, "tally" | "write" | "role" | "heard">,
): LoggedRequest {
  const { resource, operation, protocol, endedAt, ms, evidence } = entry;
  const isLong = resource.length > MAX_PATH_LENGTH;
  return {
    entry: isLong ? { ...entry, resource: detached(`${resource.slice(0, MAX_PATH_LENGTH)}…`) } : entry,
    tally,
    write,
    role,
    heard,
    unknown: isUnknown(entry, heard),
    startedAt: evidence?.arrivedAt ?? endedAt - ms,
    ownId: broughtItsId(entry) ? entry.requestId : undefined,
    addressed: !protocol && (operation === "PUT" || operation === "DELETE"),
  };
}

/** A line without evidence may name the id of the write that the request met by content. */
function broughtItsId({ minted, verdict, evidence }: LoggedLine): boolean {
  return minted !== true && (evidence ? !evidence.newRequestId : verdict !== "self_duplicate");
}

export function isUnknown({ outcome, verdict }: LoggedLine, heard: Heard): boolean {
  return (outcome === "unknown" && heard !== "refused") || verdict === "outcome_unknown";
}

export function mayHaveLanded({ heard, entry }: Pick<LoggedRequest, "heard" | "entry">): boolean {
  return heard === "accepted" || (heard === "nothing" && entry.outcome === "unknown");
}

export function roleOf(entry: LoggedLine): LoggedRequest["role"] | undefined {
  const { verdict, mode, attempt } = entry;
  if (DUPLICATE_VERDICTS.includes(verdict)) return "duplicate";
  if (verdict === "third_party_collision") return "collision";
  if (verdict === "request_id_reused") return "mismatch";
  if (SENT_VERDICTS.includes(verdict)) return mode === "unguarded" || attempt > 1 ? "unjudged" : "original";
  return mode === "observe" && ["store_unavailable", "overloaded"].includes(verdict) ? "unjudged" : undefined;
}

export function heardIn(entry: LoggedLine): Heard {
  if (!reachedApi(entry)) return "unasked";
  const { outcome, layer, status = 0 } = entry;
  if (outcome === "applied") return "accepted";
  const aboutContent =
    status < 500 && !(status >= 300 && status < 400) && !NOT_ABOUT_CONTENT.includes(status);
  const declined = outcome === "not-applied" || isFailedRepeat(entry);
  return declined && layer !== "network" && aboutContent ? "refused" : "nothing";
}

/** A tool or a resolver has no 409. It refuses what it has done before by failing, which the journal calls unknown. */
function isFailedRepeat({ protocol, verdict, layer }: LoggedLine): boolean {
  return (
    protocol !== undefined && layer === "upstream" && (verdict === "replayed" || verdict === "self_duplicate")
  );
}

/** A line without `mode` may still show an answer that the gateway never gives with its verdict. */
function reachedApi({ mode, verdict, outcome, status, layer, firstId }: LoggedLine): boolean {
  if (mode !== undefined || firstId !== undefined || SENT_VERDICTS.includes(verdict)) return true;
  if (layer === "upstream" || layer === "network") return true;
  if (verdict === "replayed") return outcome !== undefined && outcome !== "applied";
  if (status !== undefined && status < 400) return outcome === "applied" && layer === undefined;
  return outcome === "not-applied" && DUPLICATE_VERDICTS.includes(verdict);
}
