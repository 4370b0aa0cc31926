import { html, type Markup } from "../../util/markup.ts";
import type { Gaps } from "./gaps.ts";
import { type Counts, FATES } from "./tally.ts";
import type { Timeline } from "./timeline.ts";
import { counted, FATE_NAMES, figure, lapse, moment } from "./words.ts";

// The charts are boxes and not drawings, so that their text keeps its size on any screen.

const GAP_BORDERS_MS = [0, 10, 100, 1000, 10_000, 60_000, 300_000, 3_600_000, Infinity];

function share(part: number, whole: number): string {
  return `${((100 * part) / Math.max(whole, 1)).toFixed(2)}%`;
}

/** Writes above duplicates, each on its own scale, because duplicates are often a hundredth of the writes. */
export function timelineChart(timeline: Timeline): Markup {
  const periods = timeline.periods();
  const strip = (series: "writes" | "duplicates"): Markup => {
    const peak = Math.max(...periods.map((period) => period[series]));
    const label = `${series}, at most ${figure(peak)} in ${lapse(timeline.widthMs)}`;
    const bars = periods.map(({ start, [series]: count }) => {
      const bar = count > 0 && html`<i style="height:${share(count, peak)}"></i>`;
      return html`<span title="${moment(start)}: ${figure(count)} ${series}">${bar}</span>`;
    });
    return html`<p class="scale">${label}</p><div class="bars ${series}" role="img" aria-label="${label}">${bars}</div>`;
  };
  return html`${strip("writes")}${strip("duplicates")}
    <p class="scale ends"><span>${moment(timeline.from)}</span><span>${moment(timeline.to)} UTC</span></p>`;
}

export function gapChart(gaps: Gaps): Markup {
  const bins = GAP_BORDERS_MS.slice(1).map((to, at) => ({
    label: to === Infinity ? "longer" : `under ${lapse(to)}`,
    count: gaps.between(GAP_BORDERS_MS[at], to),
  }));
  const peak = Math.max(...bins.map(({ count }) => count));
  const rows = bins.map(({ label, count }) => {
    const bar = count > 0 && html`<i style="width:${share(count, peak)}"></i>`;
    return html`<dt>${label}</dt><dd>${bar}</dd><dd>${figure(count)}</dd>`;
  });
  return html`<dl class="histogram">${rows}</dl>`;
}

/** One bar, split by what became of the duplicates. */
export function fateBar(counts: Counts): Markup {
  const parts = FATES.filter((fate) => counts[fate] > 0).map((fate) => {
    const title = `${counted(counts[fate], "duplicate")}: ${FATE_NAMES[fate]}`;
    return html`<i class="${fate}" style="width:${share(counts[fate], counts.duplicates)}" title="${title}"></i>`;
  });
  return html`<div class="split">${parts}</div>`;
}

export function fateLegend(counts: Counts): Markup {
  const items = FATES.filter((fate) => counts[fate] > 0).map(
    (fate) => html`<li><i class="${fate}"></i><b>${figure(counts[fate])}</b> ${FATE_NAMES[fate]}</li>`,
  );
  return html`<ul class="legend">${items}</ul>`;
}
