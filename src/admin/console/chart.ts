import { type Counts, KINDS, type Kind, type Timeline } from "../contract.ts";
import { element, fill, moment, one, span } from "./dom.ts";

export const LABELS: Record<Kind, string> = {
  forwarded: "Forwarded",
  replayed: "Replayed",
  duplicate: "Duplicates",
  collision: "Collisions",
  unknown: "Unknown",
  other: "Other",
};

export function totalOf(counts: Counts): number {
  return KINDS.reduce((sum, kind) => sum + counts[kind], 0);
}

export function drawVerdicts({ start, step_ms: step, steps }: Timeline): void {
  const totals = KINDS.map((kind) => {
    const total = steps.reduce((sum, counts) => sum + counts[kind], 0);
    return element("div", kind, element("dt", "", LABELS[kind]), element("dd", "", total.toLocaleString()));
  });
  fill(one("#totals"), ...totals);

  const peak = Math.max(...steps.map(totalOf));
  const bars = steps.map((counts, index) => barOf(counts, peak, start + index * step));
  const scale = peak > 0 ? `at most ${peak.toLocaleString()} in ${span(step)}` : "no writes in this time";
  const axis = [`${span(step * steps.length)} ago`, scale, "now"].map((text) => element("span", "", text));
  fill(one("#chart"), element("div", "bars", ...bars), element("div", "axis faint", ...axis));
}

function barOf(counts: Counts, peak: number, time: number): HTMLElement {
  const kinds = KINDS.filter((kind) => counts[kind] > 0);
  const bar = element("div", "bar");
  bar.title = [moment(time), ...kinds.map((kind) => `${LABELS[kind]}: ${counts[kind]}`)].join("\n");
  for (const kind of kinds)
    bar.appendChild(element("div", kind)).style.height = `${(100 * counts[kind]) / peak}%`;
  return bar;
}
