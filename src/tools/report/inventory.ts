import { hash } from "node:crypto";
import { isNoWriteByPath, subjectOfLogin } from "../../http/rest/recognize.ts";
import { verbOf } from "../../http/rest/verbs.ts";
import { attemptOf, type Heard, heardIn, isUnknown, mayHaveLanded, roleOf } from "./attempt.ts";
import { AttemptGrouper } from "./attempt-grouper.ts";
import { dropDeleted } from "./cases.ts";
import { Deletions } from "./deletions.ts";
import type { LoggedLine } from "./entry.ts";
import { Judge } from "./judge.ts";
import { isNotFound, type Row, Rows } from "./rows.ts";
import { Tally } from "./tally.ts";
import { Timeline } from "./timeline.ts";

export interface Findings {
  /** The weakest guard first. */
  readonly rows: readonly Row[];
  /** Those that saw only logins, git and reads by POST. */
  readonly rowsWithoutWrites: readonly Row[];
  readonly total: Tally;
  readonly timeline: Timeline;
  /** Operators' decisions about unknown writes. */
  readonly decisions: Decisions;
  /** There were too many deletions to remember. */
  readonly missedDeletions: boolean;
}

type Decisions = Record<"resolved" | "forgotten", number>;

const MALFORMED = ["invalid_json", "invalid_encoding", "body_too_deep"];

/** Takes a journal's entries one by one, in memory that does not grow with their number. */
export class Inventory {
  private readonly rows = new Rows();
  private readonly timeline = new Timeline();
  private readonly deletions = new Deletions();
  private readonly grouper = new AttemptGrouper(new Judge(this.timeline).group);
  private readonly decisions: Decisions = { resolved: 0, forgotten: 0 };
  private nameless = 0;

  readonly add = (entry: LoggedLine): void => {
    const { verdict } = entry;
    if (verdict === "resolved" || verdict === "forgotten") {
      this.decisions[verdict]++;
      return;
    }
    const tally = this.rows.tallyFor(entry);
    if (entry.mode === "observe" && (entry.status ?? (entry.outcome === "applied" ? 200 : 500)) < 400)
      tally.slowestMs = Math.max(tally.slowestMs, entry.ms);
    if (isNoWrite(entry)) {
      tally.counts.noWrites++;
      return;
    }
    const heard = heardIn(entry);
    this.timeline.at(entry.endedAt).writes++;
    count(entry, heard, tally);
    if (mayHaveLanded({ heard, entry })) this.deletions.add(entry);
    this.remember(entry, heard, tally);
  };

  finish(): Findings {
    const { timeline, decisions, deletions } = this;
    this.grouper.close();
    const all = this.rows.finish();
    for (const { tally } of all) dropDeleted(tally, deletions);
    return {
      rows: all.filter(({ tally }) => tally.counts.writes > 0),
      rowsWithoutWrites: all.filter(({ tally }) => tally.counts.writes === 0),
      total: all.reduce((sum, { tally }) => sum.absorb(tally), new Tally()),
      timeline,
      decisions,
      missedDeletions: deletions.overflowed,
    };
  }

  private remember(entry: LoggedLine, heard: Heard, tally: Tally): void {
    const { caller, operation, resource, requestId, contentKey, evidence } = entry;
    const role = roleOf(entry);
    if (role === undefined) {
      if (isUnknown(entry, heard) && heard !== "unasked") tally.counts.unknowns++;
      return;
    }
    const target = `${operation}\n${resource}`;
    const write = requestId ? keyOf(`${caller}\n${target}\n${requestId}`) : `${this.nameless++}`;
    const keys = [write];
    if (contentKey) keys.push(keyOf(`\n${target}\n${contentKey}`));
    if (evidence?.timelessKey) keys.push(keyOf(`${caller}\n${target}\n\n${evidence.timelessKey}`));
    this.grouper.add(attemptOf(entry, { tally, write, role, heard }), keys);
  }
}

/** A journal from before `rule` has only the path to go by. There, a session that is made with an id is a write. */
function isNoWrite({ rule, operation, protocol, resource, evidence, outcome, id }: LoggedLine): boolean {
  if (rule !== undefined) return rule !== "query";
  if (operation !== "POST" || protocol !== undefined || evidence !== undefined) return false;
  if (isNoWriteByPath(resource)) return true;
  return outcome === "applied" && id === undefined && subjectOfLogin(verbOf(resource)) !== undefined;
}

function count(entry: LoggedLine, heard: Heard, tally: Tally): void {
  const { verdict, minted, requestId, contentKey, mode, evidence } = entry;
  const { counts } = tally;
  counts.writes++;
  if (mode === "observe") counts.observed++;
  if (evidence?.preservesHost) counts.withCallersHost++;
  if (evidence?.proxied) counts.proxied++;
  if (isNotFound(entry)) counts.notFound++;
  // A request that was refused before its id was read says nothing either way.
  if (minted !== undefined && requestId !== undefined)
    counts[minted ? "withoutRequestId" : "withRequestId"]++;
  else if (verdict === "request_id_required") counts.withoutRequestId++;

  if (verdict === "third_party_collision") counts.collisions++;
  if (verdict === "request_id_reused") counts.mismatches++;
  if (heard !== "accepted") return;
  if (MALFORMED.includes(verdict)) counts.acceptedMalformed++;
  if (contentKey === undefined || mode === "unguarded" || verdict === "store_unavailable") counts.unchecked++;
}

/** Short, however long a caller made its target. */
function keyOf(text: string): string {
  return hash("sha256", text, "binary");
}
