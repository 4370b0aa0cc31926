import { styleText } from "node:util";
import { printable } from "../../journal/terminal.ts";
import { attemptCells, ROUTE_COLUMNS } from "./columns.ts";
import { contentDiffers, LIST_NAMES, LISTS, type ListName } from "./group.ts";
import { caveatsOf, groupsOn, headlineOf, type JournalReport, type RoutedGroup, scopeOf } from "./report.ts";
import type { ReportRow } from "./rows.ts";
import { type ApiGuard, GUARDS } from "./tally.ts";
import { counted, DIFFERS, figure, GUARD_MEANINGS, NO_WRITES, takenFor } from "./words.ts";

type Paint = (style: Parameters<typeof styleText>[0], text: string) => string;

const COLOURS = { none: "red", incidental: "yellow", idempotent: "green", unobserved: "dim" } as const;
const GUARD_WIDTH = Math.max(...GUARDS.map((guard) => guard.length));
const SHOWN_GROUPS = 10;
const SHOWN_ATTEMPTS = 10;

export function asText(report: JournalReport, coloured: boolean): string {
  const paint: Paint = (style, text) => (coloured ? styleText(style, text, { validateStream: false }) : text);
  const { rows, rowsOfNoWrites, total, suggestedConfig } = report;
  const guards = GUARDS.filter((guard) => rows.some(({ tally }) => tally.guard === guard));
  const noWrites = rowsOfNoWrites.map(({ name, tally }) =>
    printable(`  ${name}: ${figure(tally.counts.noWrites)}, taken for ${takenFor(tally.rules)}`),
  );
  const hasWrites = rows.length > 0;
  const parts = [
    [scopeOf(report), ...caveatsOf(report)].map(printable),
    hasWrites && [paint("bold", `${headlineOf(report)}.`)],
    ...LIST_NAMES.map((name) => total.counts[name] > 0 && list(report, name, paint)),
    hasWrites && table(rows, paint),
    hasWrites && guards.map((guard) => `${guardCell(guard, paint)}  ${GUARD_MEANINGS[guard]}`),
    noWrites.length > 0 && [paint("bold", NO_WRITES.title), paint("dim", NO_WRITES.note), ...noWrites],
    hasWrites && [suggestedConfig.trimEnd()],
  ];
  return `${parts.flatMap((lines) => (lines ? lines.join("\n") : [])).join("\n\n")}\n`;
}

function list(report: JournalReport, name: ListName, paint: Paint): string[] {
  const { title, note } = LISTS[name];
  const count = report.total.counts[name];
  const groups = groupsOn(name, report).slice(0, SHOWN_GROUPS);
  return [
    paint("bold", `${title}: ${figure(count)}`),
    paint("dim", note),
    ...groups.flatMap(groupLines).map(printable),
    ...(count > groups.length ? [`  and ${figure(count - groups.length)} more: see --html or --json`] : []),
  ];
}

function groupLines(group: RoutedGroup): string[] {
  const { operation, path, requestId, minted, attempts } = group;
  const differs = contentDiffers(group);
  const cells = attempts.slice(0, SHOWN_ATTEMPTS).map((attempt) => attemptCells(attempt, differs));
  const widths = widthsOf(cells);
  const more = attempts.length - cells.length;
  return [
    `  ${[`${operation} ${path}`, !minted && requestId && `request id ${requestId}`, differs && DIFFERS].filter(Boolean).join(", ")}`,
    ...cells.map((line) => `    ${line.map((cell, at) => cell.padEnd(widths[at])).join("  ")}`.trimEnd()),
    ...(more > 0 ? [`    and ${counted(more, "more attempt")}: see --csv or --json`] : []),
  ];
}

/**
 * Lays out the table of routes. The route's name comes last, so that a long one does not push the figures out of line.
 */
function table(rows: readonly ReportRow[], paint: Paint): string[] {
  const headings = ROUTE_COLUMNS.map(([heading]) => heading);
  const cells = rows.map(({ tally }) => ROUTE_COLUMNS.map(([, , cell]) => cell(tally)));
  const widths = widthsOf([headings, ...cells]);
  const aligned = (line: string[]): string => line.map((cell, at) => cell.padStart(widths[at])).join("  ");
  return [
    paint("bold", `${"guard".padEnd(GUARD_WIDTH)}  ${aligned(headings)}  route`),
    ...rows.map(
      ({ name, tally }, at) => `${guardCell(tally.guard, paint)}  ${aligned(cells[at])}  ${printable(name)}`,
    ),
  ];
}

function widthsOf(lines: readonly string[][]): number[] {
  return lines[0].map((_, at) => Math.max(...lines.map((line) => line[at].length)));
}

function guardCell(guard: ApiGuard, paint: Paint): string {
  return paint(COLOURS[guard], guard.padEnd(GUARD_WIDTH));
}
