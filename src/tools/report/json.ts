import { printable } from "../../journal/terminal.ts";
import { type Item, inPairs, itemsOf, LISTED, LISTS, type ListedKind } from "./lists.ts";
import type { Report } from "./report.ts";
import type { Row } from "./rows.ts";
import { FATES } from "./tally.ts";

/** One JSON document, with a route on each line. `docs/report.md` describes the members. */
export function asJson(report: Report): string {
  const { rows, lines, skipped, copies, faults, total, decisions, timeline, suggestedConfig } = report;
  const [from, to] = [timeline.from, timeline.to].map((time) => new Date(time).toJSON());
  const rest = {
    from,
    to,
    lines,
    skipped,
    copies,
    observed: total.counts.observed,
    ...decisions,
    faults,
    suggestedConfig,
  };
  // Inside a JSON string, the escapes that `printable` writes stand for the same text.
  const routes = rows.map((row) => printable(rowAsJson(row))).join(",\n");
  return `{"routes":[\n${routes}\n],${printable(JSON.stringify(rest)).slice(1)}\n`;
}

function rowAsJson(row: Row): string {
  const { name, match, protocol, action, tally } = row;
  const { counts, guard } = tally;
  const { cleanup, retried, unclear, meant, deleted } = counts;
  const pairs = tally.cases.flatMap((found) => found.pairs);
  const { writes, duplicates, collisions, unknowns, mismatches, repeats } = counts;
  const plain = {
    route: name,
    writes,
    duplicates,
    guard,
    match: protocol && match,
    protocol,
    operation: action,
    requestIdShare: tally.requestIdShare,
    collisions,
    unknowns,
    mismatches,
    repeats,
    gapsMs: tally.gaps.summary(),
    fates: Object.fromEntries(FATES.map((fate) => [fate, counts[fate]])),
    cases: { cleanup, retried, unclear, meant, deleted },
  };
  return withIds(plain, {
    pairs: `[${pairs.map((pair) => `[${pair.join(",")}]`).join(",")}]`,
    ...Object.fromEntries(
      LISTED.map((kind) => [
        kind,
        `[${inPairs(itemsOf([row], kind))
          .map((item) => itemAsJson(item, kind))
          .join(",")}]`,
      ]),
    ),
  });
}

function itemAsJson({ path, ids, firstAt, secondAt, evidence }: Item, kind: ListedKind): string {
  const times = [firstAt, secondAt].map((time) => new Date(time ?? Number.NaN).toJSON());
  const named = LISTS[kind].ids.map((name, at) => [name, ids[at] ?? "null"]);
  return withIds({ path, times, evidence }, Object.fromEntries(named));
}

/** Ids are JSON text already, and a 64-bit one would not survive being parsed. */
function withIds(plain: object, texts: Record<string, string>): string {
  const members = Object.entries(texts).map(([name, json]) => `"${name}":${json}`);
  return `${JSON.stringify(plain).slice(0, -1)},${members.join(",")}}`;
}
