import { printable } from "../../journal/terminal.ts";
import { withNewMembers } from "../../json/text.ts";
import { contentDiffers, type GroupAttempt, REASONS, whyOf } from "./group.ts";
import { type JournalReport, type RoutedGroup, unlistedIn } from "./report.ts";
import type { ReportRow } from "./rows.ts";

// Record ids are spliced into the output as raw JSON text. Parsing a 64-bit id into a JavaScript number would round it.

/** Returns one JSON document, with each route and each group on a line. `docs/report.md` describes the members. */
export function asJson(report: JournalReport): string {
  const { rows, groups, rowsOfNoWrites, lines, skipped, copies, faults, total, timeline } = report;
  const [from, to] = [timeline.from, timeline.to].map((time) => new Date(time).toJSON());
  const rest = {
    unlistedGroups: unlistedIn(report),
    noWrites: rowsOfNoWrites.map(({ name, tally }) => ({
      route: name,
      requests: tally.counts.noWrites,
      rules: [...tally.rules],
    })),
    from,
    to,
    lines,
    skipped,
    copies,
    observed: total.counts.observed,
    ...report.rulings,
    faults,
    suggestedConfig: report.suggestedConfig,
  };
  // `printable` replaces control characters with `\uXXXX`, so that the output is safe to show in a terminal. Those are
  // valid JSON escapes, so the strings still parse to the same values.
  const list = (items: string[]): string => `[\n${items.map(printable).join(",\n")}\n]`;
  const tail = printable(JSON.stringify(rest)).slice(1);
  const [retries, lookalikes] = [false, true].map((isLookalike) =>
    list(groups.filter((group) => (group.list === "lookalike") === isLookalike).map(groupAsJson)),
  );
  return `{"routes":${list(rows.map(rowAsJson))},"groups":${retries},"lookalikes":${lookalikes},${tail}\n`;
}

function rowAsJson({ name, match, protocol, action, tally }: ReportRow): string {
  const {
    writes,
    duplicates,
    collisions,
    unknowns,
    mismatches,
    repeats,
    retried,
    unsure,
    lookalike,
    harmless,
  } = tally.counts;
  const { secondRecord, acceptedWithoutId, refused, sameId, sameRecord, inconclusive, stopped } =
    tally.counts;
  const plain = {
    route: name,
    writes,
    duplicates,
    guard: tally.guard,
    match: protocol && match,
    protocol,
    operation: action,
    requestIdShare: tally.requestIdShare,
    collisions,
    unknowns,
    mismatches,
    repeats,
    gapsMs: tally.gaps.summary(),
    fates: { secondRecord, acceptedWithoutId, refused, sameId: sameId + sameRecord, inconclusive, stopped },
    lists: { retried, unsure, lookalike, harmless },
  };
  const pairs = tally.groups.flatMap((group) => group.pairs).map((pair) => `[${pair.join(",")}]`);
  return withNewMembers(JSON.stringify(plain), { pairs: `[${pairs.join(",")}]` });
}

function groupAsJson(group: RoutedGroup): string {
  const { route, path, requestId = null, minted, list, attempts } = group;
  const plain = {
    route,
    path,
    request_id: requestId,
    minted,
    list,
    why: whyOf(group),
    content_differs: contentDiffers(group),
  };
  return withNewMembers(JSON.stringify(plain), { attempts: `[${attempts.map(attemptAsJson).join(",")}]` });
}

function attemptAsJson(attempt: GroupAttempt): string {
  const { time, status = null, outcome, id = "null", location, delivered = null, content, reason } = attempt;
  const plain = {
    time: time === undefined ? null : new Date(time).toJSON(),
    status,
    outcome,
    delivered,
    content,
    content_differs: content > 1,
    why: reason ? REASONS[reason].text : null,
    location,
  };
  return withNewMembers(JSON.stringify(plain), { id });
}
