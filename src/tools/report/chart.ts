import { html, type Markup } from "../../util/markup.ts";
import type { Timeline } from "./timeline.ts";
import { figure, lapse, moment } from "./words.ts";

/** Draws a bar chart of the writes, and one of the duplicates below it. */
export function timelineChart(timeline: Timeline): Markup {
  const periods = timeline.periods();
  const strip = (series: "writes" | "duplicates"): Markup => {
    // Each chart has its own scale, because there are often a hundred times as many writes as duplicates.
    const peak = Math.max(...periods.map((period) => period[series]));
    const label = `${series}, with a bar for each ${lapse(timeline.widthMs)}`;
    // The bars are HTML boxes and not a drawing, so that the chart's text keeps its size on any screen.
    const bars = periods.map(({ start, [series]: count }) => {
      const bar = count > 0 && html`<i style="height:${((100 * count) / peak).toFixed(2)}%"></i>`;
      return html`<span title="${moment(start)}: ${figure(count)} ${series}">${bar}</span>`;
    });
    return html`<p class="scale">${label}</p><div class="bars ${series}" role="img" aria-label="${label}">${bars}</div>`;
  };
  return html`${strip("writes")}${strip("duplicates")}
    <p class="scale ends"><span>${moment(timeline.from)}</span><span>${moment(timeline.to)} UTC</span></p>`;
}
