import { printable } from "../../journal/terminal.ts";
import { html, type Markup } from "../../util/markup.ts";
import { timelineChart } from "./chart.ts";
import { ATTEMPT_HEADINGS, attemptCells, ROUTE_COLUMNS } from "./columns.ts";
import { contentDiffers, LIST_NAMES, LISTS, type ListName } from "./group.ts";
import { caveatsOf, groupsOn, headlineOf, type JournalReport, type RoutedGroup, scopeOf } from "./report.ts";
import type { ReportRow } from "./rows.ts";
import { STYLE } from "./style.ts";
import { type ApiGuard, GUARDS } from "./tally.ts";
import { counted, DIFFERS, figure, GUARD_MEANINGS, NO_WRITES, takenFor } from "./words.ts";

/** The page needs nothing but its own styles, so nothing else may run or load in it. */
const POLICY = "default-src 'none'; style-src 'unsafe-inline'";
/** These limits keep the page small enough to mail. What they cut off is in the output of `--csv` and `--json`. */
const MAX_GROUPS = 1000;
const MAX_ATTEMPTS_OF_A_GROUP = 50;
/** A table shows this many items and collapses the rest, so that the next section stays in sight. */
const OPEN_GROUPS = 4;
const OPEN_ROUTES = 12;

type Section = readonly [anchor: string, title: string, content: Markup];

/** Returns the report as one HTML page with no script, which can be mailed or attached to an issue. */
export function asPage(report: JournalReport): string {
  const sections = sectionsOf(report).map(
    ([anchor, title, content]) => html`<section id="${anchor}"><h2>${title}</h2>${content}</section>\n`,
  );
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
<main>${report.rows.length > 0 && tiles(report)}
${sections}</main>
</html>
`.source;
}

function sectionsOf(report: JournalReport): Section[] {
  const { rows, rowsOfNoWrites, total, timeline, suggestedConfig } = report;
  const noWrites: Section[] =
    rowsOfNoWrites.length > 0 ? [["no-writes", NO_WRITES.title, noWritesTable(rowsOfNoWrites)]] : [];
  if (rows.length === 0) return noWrites;
  const lists = LIST_NAMES.filter((name) => total.counts[name] > 0);
  return [
    ...lists.map((name): Section => [name, LISTS[name].title, list(report, name)]),
    ["routes", "Routes", routes(rows)],
    ...noWrites,
    ["settings", "Suggested settings", html`<pre tabindex="0">${withDimReasons(suggestedConfig)}</pre>`],
    ["chart", "Over time", timelineChart(timeline)],
    ["columns", "What the columns mean", glossary()],
  ];
}

function tiles({ total: { counts } }: JournalReport): Markup {
  const all = LIST_NAMES.map((name) => {
    const content = html`<b>${figure(counts[name])}</b>${LISTS[name].title}`;
    return counts[name] > 0
      ? html`<a class="${name}" href="#${name}">${content}</a>`
      : html`<div>${content}</div>`;
  });
  return html`<nav class="tiles">${all}</nav>
<nav><a href="#routes">Routes</a><a href="#settings">Suggested settings</a><a href="#chart">Over time</a></nav>`;
}

function list(report: JournalReport, name: ListName): Markup {
  const groups = groupsOn(name, report).slice(0, MAX_GROUPS).map(groupBody);
  const table = (part: Markup[]): Markup => tableOf("groups", ATTEMPT_HEADINGS, part);
  const unlisted = report.total.counts[name] - groups.length;
  return html`<p class="note">${LISTS[name].note}</p>
    ${table(groups.slice(0, OPEN_GROUPS))}
    ${folded(`${figure(groups.length - OPEN_GROUPS)} more`, groups.slice(OPEN_GROUPS), table)}
    ${unlisted > 0 && html`<p>And ${figure(unlisted)} more: see <code>--json</code>.</p>`}`;
}

function groupBody(group: RoutedGroup): Markup {
  const { operation, path, requestId, minted, attempts } = group;
  const differs = contentDiffers(group);
  const lines = attempts.slice(0, MAX_ATTEMPTS_OF_A_GROUP).map((attempt) => {
    const [when, answer, stored, id, why] = attemptCells(attempt, differs).map(printable);
    return html`<tr><td>${when}</td><td>${answer}</td><td class="${attempt.outcome}">${stored}</td>
<td data-label="id"${id === "-" && html` class="nil"`}><code class="id">${id}</code></td><td>${why}</td></tr>`;
  });
  const more = attempts.length - lines.length;
  const name =
    !minted && requestId !== undefined && html` <span>request id <code>${printable(requestId)}</code></span>`;
  return html`<tbody><tr><th colspan="5" scope="rowgroup"><code>${printable(`${operation} ${path}`)}</code>${name}${differs && html` <span class="guard incidental">${DIFFERS}</span>`}</th></tr>
${lines}${more > 0 && html`<tr><td colspan="5">And ${counted(more, "more attempt")}: see <code>--csv</code>.</td></tr>`}</tbody>\n`;
}

function routes(rows: readonly ReportRow[]): Markup {
  const busy = rows
    .filter((row) => !isQuiet(row))
    .sort(mostPressingFirst)
    .map(routeLine);
  const open = Math.max(OPEN_ROUTES, rows.filter(needsAction).length);
  const quiet = rows.filter(isQuiet).map(routeLine);
  const headings = ["route", "guard", ...ROUTE_COLUMNS.map(([heading]) => heading)];
  const table = (part: Markup[]): Markup => tableOf("routes", headings, [html`<tbody>${part}</tbody>`]);
  return html`<p class="note">Those that need action come first. <a href="#columns">What the columns mean</a></p>
    ${busy.length > 0 && table(busy.slice(0, open))}
    ${folded(counted(busy.length - open, "more route"), busy.slice(open), table)}
    ${busy.length > 0 ? folded(counted(quiet.length, "quiet route"), quiet, table) : table(quiet)}`;
}

function isQuiet({ tally: { counts } }: ReportRow): boolean {
  return counts.duplicates + counts.collisions + counts.unknowns + counts.harmless + counts.lookalike === 0;
}

/**
 * True if the API ran a duplicate on this route, or may have stored a retried write twice. The page always shows such a
 * route, and never hides it in a collapsed section.
 */
function needsAction({ tally: { guard, counts } }: ReportRow): boolean {
  return guard === "none" || counts.retried > 0;
}

function mostPressingFirst(one: ReportRow, other: ReportRow): number {
  const [a, b] = [one.tally.counts, other.tally.counts];
  return (
    Number(needsAction(other)) - Number(needsAction(one)) ||
    b.retried - a.retried ||
    b.unsure - a.unsure ||
    b.unknowns - a.unknowns
  );
}

function routeLine({ name, tally }: ReportRow): Markup {
  const cells = ROUTE_COLUMNS.map(([heading, , cell]) => {
    const text = cell(tally);
    return html`<td data-label="${heading}"${["0", "-"].includes(text) && html` class="nil"`}>${text}</td>`;
  });
  return html`<tr><th scope="row"><code>${printable(name)}</code></th><td>${badge(tally.guard)}</td>${cells}</tr>\n`;
}

function noWritesTable(rows: readonly ReportRow[]): Markup {
  const lines = rows.map(
    ({ name, tally }) => html`<tr><th scope="row"><code>${printable(name)}</code></th>
<td data-label="taken for">${printable(takenFor(tally.rules))}</td><td data-label="requests">${figure(tally.counts.noWrites)}</td></tr>\n`,
  );
  return html`<p class="note">${NO_WRITES.note}</p>${tableOf("routes", ["route", "taken for", "requests"], [html`<tbody>${lines}</tbody>`])}`;
}

function glossary(): Markup {
  const guards = GUARDS.map((guard) => html`<dt>guard ${badge(guard)}</dt><dd>${GUARD_MEANINGS[guard]}</dd>`);
  const columns = ROUTE_COLUMNS.map(([heading, meaning]) => html`<dt>${heading}</dt><dd>${meaning}</dd>`);
  return html`<dl class="glossary">${guards}${columns}</dl>`;
}

function tableOf(style: string, headings: readonly string[], bodies: Markup[]): Markup {
  const head = headings.map((heading) => html`<th>${heading}</th>`);
  return html`<table class="${style}"><thead><tr>${head}</tr></thead>${bodies}</table>`;
}

function folded(summary: string, items: Markup[], table: (items: Markup[]) => Markup): Markup | false {
  return items.length > 0 && html`<details><summary>${summary}</summary>${table(items)}</details>`;
}

function badge(guard: ApiGuard): Markup {
  return html`<span class="guard ${guard}">${guard}</span>`;
}

function withDimReasons(yaml: string): Markup[] {
  return yaml
    .split(/(?<=^| )(# .*)/m)
    .map((part, at) => (at % 2 === 1 ? html`<span>${part}</span>` : html`${part}`));
}
