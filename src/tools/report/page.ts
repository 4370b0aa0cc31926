import { printable } from "../../journal/terminal.ts";
import { html, type Markup } from "../../util/markup.ts";
import type { Kind } from "./case.ts";
import { fateBar, fateLegend, gapChart, timelineChart } from "./charts.ts";
import { CASE_COLUMNS, COLUMNS } from "./columns.ts";
import { type Item, idTexts, inPairs, itemsOf, LISTED, LISTS, type ListedKind, NO_ID } from "./lists.ts";
import { caveatsOf, headlineOf, type Report, scopeOf } from "./report.ts";
import type { Row } from "./rows.ts";
import { STYLE } from "./style.ts";
import { type ApiGuard, GUARDS } from "./tally.ts";
import { counted, figure, GUARD_MEANINGS, lapse, moment } from "./words.ts";

/** The page needs nothing but its own styles, so nothing else may run or load in it. */
const POLICY = "default-src 'none'; style-src 'unsafe-inline'";
const MAX_ITEMS = 1000;
/** A longer table is folded, so that it does not bury the next section. */
const OPEN_LINES = 6;
const OPEN_ROUTES = 12;
/** A UUID with a prefix fits on a phone's line. */
const MAX_UNBROKEN_ID = 40;

const ALL_COLUMNS = [...CASE_COLUMNS, ...COLUMNS];
const ANCHORS = { retried: "retried", cleanup: "pairs", unclear: "unclear", meant: "routes" };
const TILES: Record<Kind, string> = {
  retried: "retries that may have run twice",
  cleanup: "second records to clean up",
  unclear: "cannot tell: a retry, or a new write",
  meant: "repeats that were probably meant",
};

type Section = readonly [anchor: string, title: string, content: Markup];

/** One page, with no script, that can be mailed or attached to a ticket. */
export function asPage(report: Report): string {
  const sections = report.rows.length > 0 ? sectionsOf(report) : [];
  const links = sections.map(([anchor, title]) => html`<a href="#${anchor}">${title}</a>`);
  const body = html`<nav>${links}</nav>
<main>${tiles(report)}
${sections.map(([anchor, title, content]) => html`<section id="${anchor}"><h2>${title}</h2>${content}</section>\n`)}</main>`;
  return html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>writegate report</title>
${STYLE}
<header>
  <p>writegate report</p>
  <h1>${headlineOf(report)}</h1>
  ${[scopeOf(report), ...caveatsOf(report)].map((sentence) => html`<p>${printable(sentence)}</p>`)}
</header>
${sections.length > 0 && body}
</html>
`.source;
}

function sectionsOf(report: Report): Section[] {
  const { rows, total, timeline, suggestedConfig } = report;
  const lists = LISTED.filter((kind) => total.counts[kind] > 0);
  const fates = html`<h3>What the API did with the duplicates</h3>${fateBar(total.counts)}${fateLegend(total.counts)}`;
  const charts = html`<div class="beside">
    <div><h3>Over time</h3>${timelineChart(timeline)}</div>
    <div><h3>Gaps between attempts</h3>${gapChart(total.gaps)}</div>
  </div>${total.counts.duplicates > 0 && fates}`;
  return [
    ...lists.map((kind): Section => [ANCHORS[kind], LISTS[kind].title, list(report, kind)]),
    ["routes", "Routes", routes(rows)],
    ["settings", "Suggested settings", html`<pre tabindex="0">${withDimReasons(suggestedConfig)}</pre>`],
    ["charts", "Charts", charts],
    ["columns", "What the columns mean", glossary()],
  ];
}

function tiles({ total: { counts } }: Report): Markup {
  const all = (Object.keys(TILES) as Kind[]).map((kind) => {
    const content = html`<b>${figure(counts[kind])}</b>${TILES[kind]}`;
    return counts[kind] > 0
      ? html`<a class="${kind}" href="#${ANCHORS[kind]}">${content}</a>`
      : html`<div>${content}</div>`;
  });
  return html`<div class="tiles">${all}</div>`;
}

function list({ rows, total }: Report, kind: ListedKind): Markup {
  const { note, ids } = LISTS[kind];
  const items = itemsOf(rows, kind).slice(0, MAX_ITEMS);
  const lines = items.map((item) => itemLine(item, ids));
  const table = (part: Markup[]): Markup =>
    tableOf("cases", [...ids, "path", "when, in UTC", "evidence"], part);
  const unlisted = total.counts[kind] - inPairs(items).length;
  return html`<p class="note">${note}${kind === "cleanup" && html` <code>writegate report --csv</code> lists them for a spreadsheet.`}</p>
    ${table(lines.slice(0, OPEN_LINES))}
    ${folded(`${figure(lines.length - OPEN_LINES)} more`, lines.slice(OPEN_LINES), table)}
    ${unlisted > 0 && html`<p>And ${figure(unlisted)} more: see <code>--json</code>.</p>`}`;
}

function itemLine(item: Item, labels: readonly string[]): Markup {
  const { path, firstAt, secondAt, evidence } = item;
  const code = (id: string, at: number): Markup => {
    const style = id === NO_ID ? "nil" : id.length > MAX_UNBROKEN_ID ? "long" : "id";
    return html`${at > 0 && html`<br>`}<code class="${style}">${printable(id)}</code>`;
  };
  const idCells = idTexts(item).map((ids, at) => html`<td data-label="${labels[at]}">${ids.map(code)}</td>`);
  const gap =
    firstAt !== undefined && html`, <span>again after ${lapse(Math.abs(secondAt - firstAt))}</span>`;
  return html`<tr>${idCells}<td data-label="path"><code class="long">${printable(path)}</code></td>
<td data-label="when" title="again at ${moment(secondAt)}"><span>${moment(firstAt ?? secondAt)}</span>${gap}</td><td data-label="why">${evidence}</td></tr>\n`;
}

function routes(rows: readonly Row[]): Markup {
  const busy = rows
    .filter((row) => !isQuiet(row))
    .sort(mostPressingFirst)
    .map(routeLine);
  const open = Math.max(OPEN_ROUTES, rows.filter(ranTwice).length);
  const quiet = rows.filter(isQuiet).map(routeLine);
  const headings = ["route", "guard", ...ALL_COLUMNS.map(([heading]) => heading)];
  const table = (part: Markup[]): Markup => tableOf("routes", headings, part);
  return html`<p class="note">Those that need action come first. <a href="#columns">What the columns mean</a></p>
    ${busy.length > 0 && table(busy.slice(0, open))}
    ${folded(counted(busy.length - open, "more route"), busy.slice(open), table)}
    ${folded(counted(quiet.length, "quiet route"), quiet, table)}`;
}

function isQuiet({ tally: { counts } }: Row): boolean {
  const { duplicates, collisions, unknowns, retried, unclear, meant } = counts;
  return duplicates + collisions + unknowns + retried + unclear + meant === 0;
}

/** Such a route is never folded away. */
function ranTwice({ tally: { guard, counts } }: Row): boolean {
  return guard === "none" || counts.cleanup + counts.retried > 0;
}

function mostPressingFirst(one: Row, other: Row): number {
  const [a, b] = [one.tally.counts, other.tally.counts];
  return (
    Number(ranTwice(other)) - Number(ranTwice(one)) ||
    b.cleanup + b.retried - (a.cleanup + a.retried) ||
    b.unclear - a.unclear ||
    b.unknowns - a.unknowns
  );
}

function routeLine({ name, tally }: Row): Markup {
  const cells = ALL_COLUMNS.map(([heading, , cell]) => {
    const text = cell(tally);
    return html`<td data-label="${heading}"${["0", "-"].includes(text) && html` class="nil"`}>${text}</td>`;
  });
  return html`<tr><th scope="row"><code class="long">${printable(name)}</code></th><td>${badge(tally.guard)}</td>${cells}</tr>\n`;
}

function glossary(): Markup {
  const guards = GUARDS.map((guard) => html`<dt>guard ${badge(guard)}</dt><dd>${GUARD_MEANINGS[guard]}</dd>`);
  const columns = ALL_COLUMNS.map(([heading, meaning]) => html`<dt>${heading}</dt><dd>${meaning}</dd>`);
  return html`<dl class="glossary">${guards}${columns}</dl>`;
}

function tableOf(style: string, headings: readonly string[], lines: Markup[]): Markup {
  const head = headings.map((heading) => html`<th>${heading}</th>`);
  return html`<table class="${style}"><thead><tr>${head}</tr></thead><tbody>${lines}</tbody></table>`;
}

function folded(summary: string, lines: Markup[], table: (lines: Markup[]) => Markup): Markup | false {
  return lines.length > 0 && html`<details><summary>${summary}</summary>${table(lines)}</details>`;
}

function badge(guard: ApiGuard): Markup {
  return html`<span class="guard ${guard}">${guard}</span>`;
}

function withDimReasons(yaml: string): Markup[] {
  return yaml
    .split(/(?<=^| )(# .*)/m)
    .map((part, at) => (at % 2 === 1 ? html`<span>${part}</span>` : html`${part}`));
}
