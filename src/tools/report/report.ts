import { type Findings, Inventory } from "./inventory.ts";
import { type JournalFile, type JournalsRead, readJournals } from "./journals.ts";
import { OTHERS } from "./rows.ts";
import { suggestedSettings } from "./suggest.ts";
import { counted, moment } from "./words.ts";

export interface Report extends Findings, JournalsRead {
  /** YAML. */
  readonly suggestedConfig: string;
}

export const MISSED_DELETIONS =
  "There were too many deletions to follow, so a listed record may be the only one left.";

export async function reportOn(
  journals: readonly JournalFile[],
  onProgress: (lines: number) => void = () => undefined,
): Promise<Report> {
  const inventory = new Inventory();
  const reading = await readJournals(journals, inventory.add, onProgress);
  const findings = inventory.finish();
  return { ...findings, ...reading, suggestedConfig: suggestedSettings(findings) };
}

/** The most pressing finding. It never says that there was none, since some retries leave no trace in a journal. */
export function headlineOf({ total: { counts }, faults }: Report): string {
  const { writes, afterLoss, cleanup, retried, unclear, stopped, duplicates, unchecked } = counts;
  const retries = (count: number): string => counted(count, "retry", "retries");
  if (writes === 0) return "Nothing to report on";
  if (afterLoss > 0) return `The API accepted ${retries(afterLoss)} after a lost answer`;
  if (cleanup > 0) return `${retries(cleanup)} made a second record`;
  if (retried > 0) return `${retries(retried)} may have run twice`;
  if (unclear > 0)
    return `${counted(unclear, "request")} may have been ${unclear === 1 ? "a retry" : "retries"}`;
  if (stopped > 0) return `The gateway stopped ${counted(stopped, "duplicate")}`;
  if (faults.length + unchecked > 0) return "Not every write could be checked";
  if (duplicates > 0) return `${counted(duplicates, "duplicate")}, and none is known to have made a record`;
  if (counts.proxied > 0) return "Lost answers cannot be seen behind another proxy";
  return `No sign of a retry in ${counted(writes, "write")}`;
}

/** What the report covers, in a sentence. */
export function scopeOf({ total, rows, timeline }: Report): string {
  if (rows.length === 0) return "No writes.";
  const span = `from ${moment(timeline.from)} to ${moment(timeline.to)} UTC`;
  return `${counted(total.counts.writes, "write")} on ${counted(rows.length, "route")}, ${span}.`;
}

/** What a reader must know before trusting the figures. */
export function caveatsOf(report: Report): string[] {
  const { faults, skipped, copies, total, decisions, rows, missedDeletions } = report;
  const {
    writes,
    observed,
    stopped,
    unchecked,
    noWrites,
    deleted,
    duplicates,
    unclear,
    proxied,
    sameId,
    harmless,
  } = total.counts;
  const { resolved, forgotten } = decisions;
  return [
    ...faults.map((fault) => `${fault}.`),
    skipped > 0 && `Skipped ${counted(skipped, "line")} that the journal did not write.`,
    copies > 0 && `Read ${counted(copies, "line")} only once that two of the journals share.`,
    observed === 0 &&
      stopped > 0 &&
      total.guard === "unobserved" &&
      "The gateway was enforcing, so duplicates did not reach the API. To learn its guards, run with --observe.",
    proxied > 0 &&
      `${counted(proxied, "write")} came through another proxy. An answer that is lost beyond it cannot be seen, so its retry looks like a repeat.`,
    sameId > harmless &&
      `The API gave the same id again to ${counted(sameId - harmless, "duplicate")}. That proves nothing: it may be the id of a cart that gained a second line.`,
    unchecked > 0 &&
      `The gateway could not check ${counted(unchecked, "write")}: too large, malformed, or while its store was down.`,
    writes > 0 &&
      duplicates + unclear === 0 &&
      "A retry is not seen if it has no request id, and differs in more than a timestamp.",
    rows.some(({ name }) => name === OTHERS) &&
      "Some paths were too many or too long for a row of their own. Name your routes in the gateway's settings.",
    deleted > 0 && `Left out ${counted(deleted, "pair")} of which a record has since been deleted.`,
    missedDeletions && MISSED_DELETIONS,
    noWrites > 0 && `Left out ${counted(noWrites, "POST")} that only logged in, read or spoke git.`,
    resolved + forgotten > 0 && `Operators resolved ${counted(resolved, "write")}, and forgot ${forgotten}.`,
  ].filter((caveat) => caveat !== false);
}
