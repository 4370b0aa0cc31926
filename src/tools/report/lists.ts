import { plainText } from "../../json/text.ts";
import type { Case, Side } from "./case.ts";
import { SIGNS } from "./case.ts";
import { followsLoss, keepAndExtra } from "./cases.ts";
import type { Report } from "./report.ts";

/** The kinds whose cases are listed one by one, the most pressing first. */
export const LISTS = {
  retried: {
    title: "Retries that may have run twice",
    note: "The API accepted each retry, and the first attempt may have been applied too. Look for its record. Do not delete the retry's, which may be the only one.",
    ids: ["first", "retry"],
  },
  cleanup: {
    title: "Second records to clean up",
    note: "An evident retry made each pair. Check that both records still exist, and that nothing uses the extra one.",
    ids: ["keep", "extra"],
  },
  unclear: {
    title: "Cannot tell",
    note: "Each may be a retry, or a new write. Ask the caller's owner before you delete anything.",
    ids: ["first", "second"],
  },
} as const;

export type Listed = keyof typeof LISTS;
export const LISTED = Object.keys(LISTS) as Listed[];

/** A case as a reader gets it. */
export interface Item {
  readonly route: string;
  readonly path: string;
  /** JSON text, in the order of its list's `ids`. */
  readonly ids: readonly (string | undefined)[];
  readonly firstAt: number | undefined;
  readonly secondAt: number;
  readonly evidence: string;
}

/** Those after a lost answer come first, and then the oldest. */
export function itemsOf(rows: Report["rows"], kind: Listed): Item[] {
  return rows
    .flatMap(({ name, protocol, action, tally }) =>
      tally.cases
        .filter((found) => found.kind === kind)
        .map((found) => ({ name, tool: protocol && action, found })),
    )
    .sort(
      ({ found: a }, { found: b }) =>
        Number(followsLoss(b)) - Number(followsLoss(a)) || timeOf(a) - timeOf(b),
    )
    .map(({ name, tool, found }) => {
      const [one, other]: readonly Side[] =
        kind === "cleanup" ? keepAndExtra(found) : [found.first, found.second];
      const warning = kind === "cleanup" && other.told ? "; the caller may hold both ids" : "";
      return {
        route: name,
        path: tool ? `${found.path} ${tool}` : found.path,
        ids: [one.id, other.id],
        firstAt: found.first.time,
        secondAt: timeOf(found),
        evidence: SIGNS[found.sign][1] + warning,
      };
    });
}

export function idText(json: string | undefined): string {
  return json === undefined ? "no id" : plainText(json);
}

function timeOf({ second }: Case): number {
  return second.time as number;
}
