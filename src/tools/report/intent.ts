import { DEFAULT_WINDOW } from "../../config/route-options.ts";
import { UNIQUE_ID_LENGTH } from "../../engine/write.ts";
import { type LoggedRequest, mayHaveLanded } from "./attempt.ts";
import type { Sign } from "./case.ts";
import { SIGNS } from "./case.ts";

// What a caller meant by a request that is like an earlier one. This rests on the journal's evidence, and not
// on its verdicts, so that it comes out the same under either preset.

/** How an attempt stands to the earlier write that it is like. */
export interface Relation {
  readonly sign: Sign;
  /** Only its content ties it to that write. */
  readonly byContent: boolean;
  /** That write's first attempt that the API accepted, or else its first of all. */
  readonly first: LoggedRequest;
  readonly previous: LoggedRequest;
  /** All attempts at that write that may have been applied, later ones too. */
  readonly write: readonly LoggedRequest[];
}

/** A request that differs from the one before is taken for its retry for this long, if that had no answer. */
export const REPEAT_MS = 60_000;
/** If it had one, for this long, since the answer may have been lost beyond the gateway. */
const QUICK_RETRY_MS = 10_000;
/** Two gateways read the store's clock only this closely. */
const CLOCK_ERROR_MS = 2;
/** Callers that each count their requests share these by chance. */
const COUNTER = /^\d{1,6}$/;

/** The attempts at one write that may have been applied. */
class Series {
  first: LoggedRequest;
  latest: LoggedRequest;
  /** The first whose success reached the caller. */
  answered: LoggedRequest | undefined;
  /** Of some success, the journal does not say whether it did. */
  unsure = false;
  readonly attempts: LoggedRequest[] = [];

  constructor(attempt: LoggedRequest) {
    this.first = attempt;
    this.latest = attempt;
    this.add(attempt);
  }

  add(attempt: LoggedRequest): void {
    const { evidence } = attempt.entry;
    this.latest = attempt;
    this.attempts.push(attempt);
    if (attempt.heard !== "accepted") return;
    if (this.first.heard !== "accepted") this.first = attempt;
    if (evidence?.answeredAt === undefined) this.unsure = true;
    else if ((evidence.answeredAt ?? Infinity) < this.answeredAt) this.answered = attempt;
  }

  get answeredAt(): number {
    return this.answered?.entry.evidence?.answeredAt ?? Infinity;
  }

  /** Why its caller has had no success, if that is certain. */
  get loss(): "lost" | "failed" | undefined {
    if (this.answered || this.unsure) return undefined;
    return this.latest.entry.layer === "upstream" && this.latest.entry.evidence?.answeredAt !== null
      ? "failed"
      : "lost";
  }
}

type Match = readonly [series: Series, sign: Sign, byContent?: boolean];

/** The links among attempts that share a request id or a content, in order of their arrival. */
export function linksIn(group: readonly LoggedRequest[]): Map<LoggedRequest, Relation> {
  const sent = group.filter(({ heard }) => heard !== "unasked");
  const history = new History(sent);
  const links = new Map<LoggedRequest, Relation>();
  for (const attempt of sent) {
    const match = history.byId(attempt) ?? history.byContent(attempt);
    if (match) {
      const [{ first, latest, attempts: write }, sign, byContent = false] = match;
      links.set(attempt, { sign, byContent, first, previous: latest, write });
    }
    if (mayHaveLanded(attempt)) history.add(attempt, match);
  }
  return links;
}

/** The writes so far, by the ways in which a later attempt may refer to one. */
class History {
  private readonly ofWrite = new Map<string, Series>();
  private readonly ofRequestId = new Map<string, Series>();
  private readonly ofContent = new Map<string, Series>();
  private readonly ofTimeless = new Map<string, Series>();
  private latest: Series | undefined;
  // These three look ahead, at the whole group.
  private readonly contentsOfWrite: Map<string, Set<unknown>>;
  private readonly callersOfId: Map<string, Set<unknown>>;
  private readonly waiters: Set<string | undefined>;

  constructor(all: readonly LoggedRequest[]) {
    this.contentsOfWrite = setsOf(all, ({ write, entry }) => [
      write,
      entry.evidence?.timelessKey ?? entry.contentKey,
    ]);
    this.callersOfId = setsOf(all, ({ ownId = "", entry }) => [ownId, entry.caller]);
    const waited = all.filter(({ entry }) => entry.evidence?.answeredAt !== null);
    this.waiters = new Set(waited.map(({ entry }) => entry.caller));
  }

  add(attempt: LoggedRequest, match: Match | undefined): void {
    const [earlier, sign] = match ?? [];
    const retries = earlier && sign && SIGNS[sign][0] === "retry";
    if (retries) earlier.add(attempt);
    const series = retries ? earlier : new Series(attempt);
    const { write, ownId, entry } = attempt;
    if (ownId !== undefined) {
      this.ofWrite.set(write, series);
      this.ofRequestId.set(ownId, series);
    }
    this.ofContent.set(`${entry.caller} ${entry.contentKey}`, series);
    if (entry.evidence?.timelessKey)
      this.ofTimeless.set(`${entry.caller} ${entry.evidence.timelessKey}`, series);
    this.latest = series;
  }

  byId(attempt: LoggedRequest): Match | undefined {
    const { write, ownId, role, entry } = attempt;
    if (ownId === undefined) return undefined;
    const own = this.ofWrite.get(write);
    // The gateway knows what the journal does not, such as that the tenant is another.
    if (own && role !== "original") {
      if (entry.evidence?.anonymous && ownId.length < UNIQUE_ID_LENGTH) return [own, "sameAddress"];
      const contents = this.contentsOfWrite.get(write)?.size ?? 1;
      const isReworded = contents === 2 && own.loss !== undefined;
      return [own, contents > 1 && !isReworded ? "reusedId" : (own.loss ?? "sameId")];
    }

    const other = own ? undefined : this.ofRequestId.get(ownId);
    if (!other || other.first.entry.contentKey !== entry.contentKey) return undefined;
    if (ownId.length >= UNIQUE_ID_LENGTH) return role === "collision" ? [other, "newCredentials"] : undefined;
    if (COUNTER.test(ownId) || (this.callersOfId.get(ownId)?.size ?? 0) > 2) return undefined;
    return [other, role === "collision" && other.loss ? "newCredentials" : "sharedId"];
  }

  byContent(attempt: LoggedRequest): Match | undefined {
    const { caller, contentKey, evidence } = attempt.entry;
    if (contentKey === undefined) return undefined;
    const equal = this.ofContent.get(`${caller} ${contentKey}`);
    if (evidence?.guest) return equal && [equal, signOfRepeat(attempt, equal)];
    const isMatched = attempt.role === "duplicate" || attempt.role === "unjudged";
    if (equal && attempt.ownId === undefined && isMatched && !evidence?.newRequestId)
      return [equal, this.signOfEqual(attempt, equal), true];
    if (attempt.addressed) return undefined;

    if (equal && gapTo(attempt, equal) <= DEFAULT_WINDOW) {
      if (attempt.entry.minted !== false) return [equal, signOfRepeat(attempt, equal), true];
      if (!this.ofWrite.has(attempt.write)) return [equal, mayRetry(attempt, equal) ? "newId" : "answered"];
    }
    const alike = equal ? undefined : this.ofTimeless.get(`${caller} ${evidence?.timelessKey}`);
    if (alike && mayRetry(attempt, alike)) return [alike, "timestamp"];
    const { latest } = this;
    const followsLoss = !equal && latest?.loss && latest.first.entry.contentKey === contentKey;
    return followsLoss && mayRetry(attempt, latest) ? [latest, "otherCaller"] : undefined;
  }

  /** For a request with no id, which the engine matched with its caller's write. */
  private signOfEqual(attempt: LoggedRequest, series: Series): Sign {
    const { entry, startedAt } = attempt;
    const { loss, answered, answeredAt } = series;
    if (loss && entry.evidence?.anonymous) return "sameAddress";
    if (loss) return this.waiters.has(entry.caller) ? loss : "neverWaits";
    if (entry.evidence?.saysRetry) return "header";
    if (answered === undefined) return "noEvidence";
    if (startedAt >= answeredAt) return signOfRepeat(attempt, series);
    const error = entry.gateway === answered.entry.gateway ? 0 : CLOCK_ERROR_MS;
    return startedAt < answeredAt - error ? "overlap" : "noEvidence";
  }
}

/** For an equal request that came after the gateway had sent an answer. */
function signOfRepeat(attempt: LoggedRequest, series: Series): Sign {
  if (attempt.entry.evidence?.proxied && gapTo(attempt, series) <= DEFAULT_WINDOW) return "proxied";
  return gapTo(attempt, series) <= QUICK_RETRY_MS ? "quick" : "answered";
}

function mayRetry(attempt: LoggedRequest, series: Series): boolean {
  return (
    gapTo(attempt, series) <=
    (series.answered && !attempt.entry.evidence?.proxied ? QUICK_RETRY_MS : REPEAT_MS)
  );
}

function gapTo({ entry }: LoggedRequest, { latest }: Series): number {
  return entry.endedAt - entry.ms - latest.entry.endedAt;
}

function setsOf(
  all: readonly LoggedRequest[],
  pairOf: (attempt: LoggedRequest) => readonly [string, unknown],
): Map<string, Set<unknown>> {
  const sets = new Map<string, Set<unknown>>();
  for (const [key, value] of all.map(pairOf)) sets.set(key, (sets.get(key) ?? new Set()).add(value));
  return sets;
}
