import { styleText } from "node:util";
import { printable } from "../../journal/terminal.ts";
import { COLUMNS } from "./columns.ts";
import { idTexts, inPairs, itemsOf, LISTED, LISTS, type ListedKind } from "./lists.ts";
import { caveatsOf, headlineOf, type Report, scopeOf } from "./report.ts";
import type { Row } from "./rows.ts";
import { type ApiGuard, GUARDS } from "./tally.ts";
import { counted, figure, GUARD_MEANINGS, lapse, moment } from "./words.ts";

type Paint = (style: Parameters<typeof styleText>[0], text: string) => string;

const COLOURS = { none: "red", incidental: "yellow", idempotent: "green", unobserved: "dim" } as const;
const GUARD_WIDTH = Math.max(...GUARDS.map((guard) => guard.length));
const SHOWN_ITEMS = 10;

export function asText(report: Report, coloured: boolean): string {
  const paint: Paint = (style, text) => (coloured ? styleText(style, text, { validateStream: false }) : text);
  const { rows, total, suggestedConfig } = report;
  const { meant } = total.counts;
  const guards = GUARDS.filter((guard) => rows.some(({ tally }) => tally.guard === guard));
  const head = [scopeOf(report), ...caveatsOf(report)].map(printable);
  if (rows.length === 0) return `${head.join("\n")}\n`;
  const parts = [
    head,
    [paint("bold", `${headlineOf(report)}.`)],
    ...LISTED.filter((kind) => total.counts[kind] > 0).map((kind) => list(report, kind, paint)),
    ...(meant > 0
      ? [[`Probably meant, and not listed: ${counted(meant, "repeat")} well after an answer.`]]
      : []),
    table(rows, paint),
    guards.map((guard) => `${guardCell(guard, paint)}  ${GUARD_MEANINGS[guard]}`),
    [suggestedConfig],
  ];
  return parts.map((lines) => lines.join("\n")).join("\n\n");
}

/** The route comes last, so that a long one moves no figure. */
function table(rows: readonly Row[], paint: Paint): string[] {
  const headings = COLUMNS.map(([heading]) => heading);
  const cells = rows.map(({ tally }) => COLUMNS.map(([, , cell]) => cell(tally)));
  const widths = headings.map((heading, at) =>
    Math.max(heading.length, ...cells.map((line) => line[at].length)),
  );
  const aligned = (line: string[]): string => line.map((cell, at) => cell.padStart(widths[at])).join("  ");
  return [
    paint("bold", `${"guard".padEnd(GUARD_WIDTH)}  ${aligned(headings)}  route`),
    ...rows.map(
      ({ name, tally }, at) => `${guardCell(tally.guard, paint)}  ${aligned(cells[at])}  ${printable(name)}`,
    ),
  ];
}

function guardCell(guard: ApiGuard, paint: Paint): string {
  return paint(COLOURS[guard], guard.padEnd(GUARD_WIDTH));
}

function list({ rows, total }: Report, kind: ListedKind, paint: Paint): string[] {
  const { title, note, ids: labels } = LISTS[kind];
  const items = itemsOf(rows, kind).slice(0, SHOWN_ITEMS);
  const lines = items.map((item) => {
    const { path, firstAt, secondAt, evidence } = item;
    const named = idTexts(item)
      .map((ids, at) => `${labels[at]}: ${ids.join(" and ")}`)
      .join(", ");
    const gap = firstAt === undefined ? "" : ` +${lapse(Math.abs(secondAt - firstAt))}`;
    return printable(`  ${moment(firstAt ?? secondAt)}${gap}  ${path}  ${named}  (${evidence})`);
  });
  const more = total.counts[kind] - inPairs(items).length;
  return [
    paint("bold", `${title}: ${figure(total.counts[kind])}`),
    paint("dim", note),
    ...lines,
    ...(more > 0 ? [`  and ${figure(more)} more: see ${kind === "cleanup" ? "--csv" : "--json"}`] : []),
  ];
}
