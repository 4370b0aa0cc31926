import { LIST_NAMES, type ListName, type WriteGroup } from "./group.ts";
import { type Findings, Inventory } from "./inventory.ts";
import { type JournalFile, type JournalsRead, readJournals } from "./journals.ts";
import { OTHERS } from "./rows.ts";
import { suggestedSettings } from "./suggest.ts";
import { counted, moment } from "./words.ts";

export interface RoutedGroup extends WriteGroup {
  /** The name of the route's row in the report. */
  readonly route: string;
}

export interface JournalReport extends Findings, JournalsRead {
  /**
   * The writes that reached the API more than once, on all routes. They are sorted by the section of the report in
   * which they appear (see `LISTS`). Within a section, the oldest comes first.
   */
  readonly groups: readonly RoutedGroup[];
  /** The suggested settings, as the text of a YAML file. */
  readonly suggestedConfig: string;
}

export async function reportOn(
  journals: readonly JournalFile[],
  onProgress: (lines: number) => void = () => undefined,
): Promise<JournalReport> {
  const inventory = new Inventory();
  const reading = await readJournals(journals, inventory.add, onProgress);
  const findings = inventory.finish();
  const timeOf = ({ attempts: [first, second] }: WriteGroup): number => first.time ?? second.time ?? 0;
  const groups = findings.rows
    .flatMap(({ name, tally }) => tally.groups.map((group) => ({ ...group, route: name })))
    .sort((a, b) => LIST_NAMES.indexOf(a.list) - LIST_NAMES.indexOf(b.list) || timeOf(a) - timeOf(b));
  return { ...findings, ...reading, groups, suggestedConfig: suggestedSettings(findings) };
}

export function groupsOn(list: ListName, { groups }: JournalReport): RoutedGroup[] {
  return groups.filter((group) => group.list === list);
}

/**
 * Returns how many entries are missing from the report's lists. To limit memory use, the report keeps only so many
 * entries, and merely counts the rest.
 */
export function unlistedIn({ total: { counts }, groups }: JournalReport): number {
  return LIST_NAMES.reduce((sum, list) => sum + counts[list], 0) - groups.length;
}

/**
 * Returns the report's headline, which states its most urgent finding. The headline never claims that there were no
 * retries, because some retries leave no trace in a journal.
 */
export function headlineOf({ total: { counts }, faults }: JournalReport): string {
  const { writes, retried, unsure, harmless, stopped, lookalike, unchecked, proxied } = counts;
  if (writes === 0) return "No writes to report on";
  if (retried > 0) return `${counted(retried, "retried write")} may have been stored more than once`;
  if (unsure > 0) return `${counted(unsure, "repeat")} may be ${unsure === 1 ? "a retry" : "retries"}`;
  if (lookalike > 0)
    return `${counted(lookalike, "separate write")} may be ${lookalike === 1 ? "a retry" : "retries"}`;
  if (stopped > 0) return `The gateway stopped ${counted(stopped, "duplicate")}`;
  if (faults.length + unchecked > 0) return "Not every write could be checked";
  if (harmless > 0) return `${counted(harmless, "retried write")}, with no sign of a second record`;
  if (proxied > 0) return "Lost answers cannot be seen behind another proxy";
  return `No sign of a retry in ${counted(writes, "write")}`;
}

/** Says in one sentence what the report covers. */
export function scopeOf({ total, rows, timeline }: JournalReport): string {
  if (rows.length === 0) return "No writes.";
  const span = `from ${moment(timeline.from)} to ${moment(timeline.to)} UTC`;
  return `${counted(total.counts.writes, "write")} on ${counted(rows.length, "route")}, ${span}.`;
}

/** Returns what a reader must know before trusting the figures. */
export function caveatsOf({ faults, skipped, copies, total, rows, groups }: JournalReport): string[] {
  const { writes, observed, stopped, unchecked, proxied, sameId } = total.counts;
  return [
    ...faults.map((fault) => `${fault}.`),
    skipped > 0 && `Skipped ${counted(skipped, "line")} that the journal did not write.`,
    copies > 0 && `Read ${counted(copies, "line")} only once that two of the journals share.`,
    observed === 0 &&
      stopped > 0 &&
      total.guard === "unobserved" &&
      "The gateway was enforcing, so duplicates did not reach the API. To learn its guards, run with --observe.",
    proxied > 0 &&
      "Writes came through another proxy. An answer that is lost beyond it cannot be seen, and counts as delivered.",
    sameId > 0 &&
      "The API gave some duplicates the same id again. That proves nothing: it may be the id of a cart that gained a second line.",
    unchecked > 0 &&
      "The gateway could not check some writes: they were too large or malformed, or its store was down.",
    writes > 0 &&
      groups.length + stopped === 0 &&
      "A retry is not seen if it lacks the first attempt's request id, and differs in more than a timestamp.",
    rows.some(({ name }) => name === OTHERS) &&
      "Some paths were too many or too long for a row of their own. Name your routes in the gateway's settings.",
  ].filter((caveat) => caveat !== false);
}
