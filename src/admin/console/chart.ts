import { type ChartSeries, KINDS, type RequestCounts, type RequestKind } from "../contract.ts";
import { element, fill, moment, one, span } from "./dom.ts";

export const LABELS: Record<RequestKind, string> = {
  forwarded: "answered",
  unknown: "became unknown",
  timeout: "timed out",
  replayed: "not resent",
  duplicate: "duplicates",
  collision: "collisions",
  held: "held retries",
  unsent: "while the API was down",
  other: "other",
};
const OF_ONE: Partial<typeof LABELS> = { duplicate: "duplicate", collision: "collision", held: "held retry" };

/** The three totals above the chart, and the kinds of request that each adds up. */
export const GROUPS: Record<string, readonly RequestKind[]> = {
  Sent: ["forwarded", "unknown", "timeout"],
  Replayed: ["replayed"],
  Refused: ["duplicate", "collision", "held", "unsent", "other"],
};

export function totalOf(counts: RequestCounts, kinds: readonly RequestKind[] = KINDS): number {
  return kinds.reduce((sum, kind) => sum + counts[kind], 0);
}

/**
 * Draws the totals and the chart. The time before the gateway started (`startedAt`) is shaded. Nothing was counted
 * then, and without the shading it would look like a time with no traffic.
 */
export function drawVerdicts({ start, step_ms: step, steps }: ChartSeries, startedAt: number): void {
  const count = (...kinds: RequestKind[]): string =>
    steps.reduce((sum, counts) => sum + totalOf(counts, kinds), 0).toLocaleString();
  const totals = Object.entries(GROUPS).map(([name, kinds]) =>
    element(
      "div",
      "",
      element("dt", "", name),
      element("dd", "total", count(...kinds)),
      ...kinds.map((kind) =>
        element(
          "dd",
          `outcome faint ${kind}`,
          kinds.length > 1 && `${count(kind)} `,
          (count(kind) === "1" && OF_ONE[kind]) || LABELS[kind],
        ),
      ),
    ),
  );
  fill(one("#totals"), ...totals);

  const peak = Math.max(...steps.map((counts) => totalOf(counts)));
  const bars = steps.map((counts, index) => {
    const time = start + index * step;
    return time + step <= startedAt ? element("div", "bar uncounted") : barOf(counts, peak, time);
  });
  const isPartial = startedAt > start;
  const none = isPartial ? "none since the start" : "no writes in this time";
  const scale = peak > 0 ? `at most ${peak.toLocaleString()} in ${span(step)}` : none;
  const axis = [`${span(step * steps.length)} ago`, scale, "now"].map((text) => element("span", "", text));
  fill(one("#chart"), element("div", "bars", ...bars), element("div", "axis faint", ...axis));
  fill(
    one("#uncounted"),
    isPartial ? `This gateway started at ${moment(startedAt)}. Earlier requests are not counted.` : "",
  );
}

function barOf(counts: RequestCounts, peak: number, time: number): HTMLElement {
  const kinds = KINDS.filter((kind) => counts[kind] > 0);
  const bar = element("div", "bar");
  bar.title = [moment(time), ...kinds.map((kind) => `${LABELS[kind]}: ${counts[kind]}`)].join("\n");
  for (const kind of kinds)
    bar.appendChild(element("div", kind)).style.height = `${(100 * counts[kind]) / peak}%`;
  return bar;
}
