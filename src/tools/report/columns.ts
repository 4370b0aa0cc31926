import type { Counts, Tally } from "./tally.ts";
import { figure, lapse, percent } from "./words.ts";

export type Column = readonly [heading: string, meaning: string, cell: (tally: Tally) => string];

const countOf =
  (name: keyof Counts) =>
  ({ counts }: Tally): string =>
    figure(counts[name]);

/** The figures that the terminal and the page give for each route. */
export const COLUMNS: readonly Column[] = [
  ["writes", "requests, duplicates included", countOf("writes")],
  ["with id", "the share that brought a request id", ({ requestIdShare }) => percent(requestIdShare)],
  ["duplicates", "requests that matched an earlier write, whether meant or not", countOf("duplicates")],
  ["collisions", "requests with the content of another caller's write", countOf("collisions")],
  ["unknowns", "writes that ended in a 5xx, a reset or a timeout", countOf("unknowns")],
  [
    "median gap",
    "the usual time between two attempts at a write",
    ({ gaps }) => lapse(gaps.summary()?.median),
  ],
  ["longest", "the longest such time", ({ gaps }) => lapse(gaps.summary()?.max)],
];

/** The page has room for these too. */
export const CASE_COLUMNS: readonly Column[] = [
  ["to check", "retries that the API accepted, and that may have run twice", countOf("retried")],
  ["to clean up", "second records that an evident retry made", countOf("cleanup")],
  ["cannot tell", "accepted requests that may be retries, or new writes", countOf("unclear")],
  ["meant", "equal writes sent well after the first was answered", countOf("meant")],
];
