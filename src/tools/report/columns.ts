import { plainText } from "../../json/text.ts";
import { type GroupAttempt, LIST_NAMES, LISTS, REASONS } from "./group.ts";
import type { RouteCounts, Tally } from "./tally.ts";
import { figure, lapse, moment, percent } from "./words.ts";

// The columns of the report's tables, shared by the terminal output and the HTML page.

type RouteColumn = readonly [heading: string, meaning: string, cell: (tally: Tally) => string];

const countOf =
  (name: keyof RouteCounts) =>
  ({ counts }: Tally): string =>
    figure(counts[name]);

export const ROUTE_COLUMNS: readonly RouteColumn[] = [
  ...LIST_NAMES.map((list): RouteColumn => [list, LISTS[list].title.toLowerCase(), countOf(list)]),
  ["writes", "requests, duplicates included", countOf("writes")],
  ["with id", "the share that brought a request id", ({ requestIdShare }) => percent(requestIdShare)],
  [
    "duplicates",
    "requests, meant or not, after an attempt at the same write that may have been stored",
    countOf("duplicates"),
  ],
  ["stopped", "duplicates that the gateway kept from the API", countOf("stopped")],
  ["collisions", "requests with the content of another caller's write", countOf("collisions")],
  [
    "unknowns",
    "writes that ended in a 5xx, a reset or a timeout, whether or not they were retried",
    countOf("unknowns"),
  ],
  [
    "median gap",
    "the usual time between two attempts at a write",
    ({ gaps }) => lapse(gaps.summary()?.median),
  ],
];

export const ATTEMPT_HEADINGS = ["when, in UTC", "answer", "outcome", "id", "why it is listed"];

const STORED = { applied: "accepted", unknown: "possibly stored", "not-applied": "not stored" };

/**
 * Returns one attempt's cells, in the order of ATTEMPT_HEADINGS. Set `differs` if the write's attempts vary in content.
 * The last cell then says which content this attempt had, as in "content 2".
 */
export function attemptCells(attempt: GroupAttempt, differs: boolean): string[] {
  const { time, status, outcome, id, location, delivered, content, reason } = attempt;
  const delivery = delivered === undefined ? undefined : delivered ? "delivered" : "lost";
  const why = [reason ? REASONS[reason].text : "first attempt", differs && `content ${content}`];
  return [
    time === undefined ? "not in this journal" : moment(time),
    [status, delivery].filter(Boolean).join(", ") || "-",
    STORED[outcome],
    location ?? (id === undefined ? "-" : plainText(id)),
    why.filter(Boolean).join(", with "),
  ];
}
