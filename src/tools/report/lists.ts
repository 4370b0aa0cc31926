import { plainText } from "../../json/text.ts";
import type { Case } from "./case.ts";
import { SIGNS } from "./case.ts";
import { followsLoss } from "./cases.ts";
import type { Report } from "./report.ts";

/** The kinds whose cases are listed one by one, the most pressing first. */
export const LISTS = {
  retried: {
    title: "Retries that may have run twice",
    note: "The API accepted each retry, and the first attempt may have been applied too. Look at both before you delete one, because the other may not exist.",
    ids: ["first", "retry"],
  },
  cleanup: {
    title: "Second records to clean up",
    note: "Each line is one write, whose retries made more records. Check that the one to keep still exists, and that nothing uses the others.",
    ids: ["keep", "extra"],
  },
  unclear: {
    title: "Cannot tell",
    note: "Each may be a retry, or a new write. Ask the caller's owner before you delete anything.",
    ids: ["first", "second"],
  },
} as const;

export const NO_ID = "no id";

export type ListedKind = keyof typeof LISTS;
export const LISTED = Object.keys(LISTS) as ListedKind[];

/** A case as a reader gets it. */
export interface Item {
  readonly route: string;
  readonly path: string;
  /** JSON text. The first goes under the first of its list's `ids`, and all others under the second. */
  readonly ids: readonly (string | undefined)[];
  readonly firstAt: number | undefined;
  readonly secondAt: number;
  readonly evidence: string;
}

/** Those after a lost answer come first, and then the oldest. */
export function itemsOf(rows: Report["rows"], kind: ListedKind): Item[] {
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
      const sides = [found.first, ...found.others];
      const times = sides.flatMap(({ time }) => time ?? []);
      const holdsMore = kind === "cleanup" && found.others.some(({ told }) => told);
      return {
        route: name,
        path: tool ? `${found.path} ${tool}` : found.path,
        ids: sides.map(({ id }) => id),
        firstAt: found.first.time && Math.min(...times),
        secondAt: Math.max(...times),
        evidence: SIGNS[found.sign][1] + (holdsMore ? "; the caller may hold several ids" : ""),
      };
    });
}

/** For programs, one item for each of a write's other records. */
export function inPairs(items: readonly Item[]): Item[] {
  return items.flatMap(({ ids: [first, ...others], ...item }) =>
    others.map((other) => ({ ...item, ids: [first, other] })),
  );
}

/** For people, the item's ids under its list's two labels. */
export function idTexts({ ids: [first, ...others] }: Item): [string[], string[]] {
  return [[idText(first)], others.map(idText)];
}

export function idText(json: string | undefined): string {
  return json === undefined ? NO_ID : plainText(json);
}

function timeOf({ others }: Case): number {
  return others[0].time as number;
}
