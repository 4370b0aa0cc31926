import type { Route } from "../config/route.ts";
import type { Ms } from "../engine/policy.ts";
import type { ChartSeries, RequestCounts, RequestKind, RouteRow } from "./contract.ts";
import { KINDS } from "./contract.ts";
import { LabelSet, type Sample } from "./meter.ts";
import { foldIds } from "./route-names.ts";

const KIND_OF_VERDICT: Record<string, RequestKind> = {
  forwarded: "forwarded",
  replayed: "replayed",
  self_duplicate: "duplicate",
  third_party_collision: "collision",
  outcome_unknown: "held",
  in_progress: "held",
  upstream_lost: "forwarded",
  upstream_timeout: "timeout",
  upstream_unavailable: "unsent",
  upstream_unreachable: "unsent",
};

type MutableRouteRow = { -readonly [Member in keyof RouteRow]: RouteRow[Member] };

/** The counts that the console shows, in bounded memory. They start afresh with the process. */
export class Activity {
  /** The charts cover five minutes, an hour and a day. */
  private readonly charts = [new Chart(5000, 60), new Chart(60_000, 60), new Chart(1_800_000, 48)];
  private readonly rows = new Map<string, MutableRouteRow>();
  private readonly paths = new LabelSet();

  /** Each configured route has a row from the start, so that a route which never matches stands out. */
  constructor(routes: readonly Route[]) {
    for (const { name, mode } of routes) if (name !== undefined) this.rowOf(name, null).mode = mode;
  }

  count(sample: Sample, action: string | undefined): void {
    const { verdict, outcome } = sample;
    // The console normally counts a request by its verdict. But a request with one of the three verdicts below is
    // counted as `unknown` if its write's outcome is unknown. An example is a `forwarded` request that the API answered
    // with a 5xx.
    const isUnknown =
      ["forwarded", "internal_error", "upstream_lost"].includes(verdict) && outcome === "unknown";
    const kind = isUnknown ? outcome : (KIND_OF_VERDICT[verdict] ?? "other");
    const now = Date.now();
    for (const chart of this.charts) chart.at(now)[kind]++;

    const row = this.rowFor(sample, action);
    row.mode = sample.mode === "observe" ? "observe" : "enforce";
    row.counts[kind]++;
    row.total_ms += sample.ms;
  }

  /**
   * Handles a timed-out request whose write has now become unknown. The request was already counted under `timeout`, so
   * that count is moved to `unknown`. Adding a second count would put it twice in the console's "Sent" total.
   */
  countAsUnknown(sample: Sample, action: string | undefined, timedOutAt: Ms): void {
    for (const chart of this.charts) {
      chart.removeTimeout(timedOutAt);
      chart.at(Date.now()).unknown++;
    }
    const { counts } = this.rowFor(sample, action);
    counts.timeout = Math.max(counts.timeout - 1, 0);
    counts.unknown++;
  }

  timelines(): ChartSeries[] {
    const now = Date.now();
    return this.charts.map((chart) => chart.upTo(now));
  }

  table(): RouteRow[] {
    return [...this.rows.values()];
  }

  private rowFor(sample: Sample, action: string | undefined): MutableRouteRow {
    const { isAction, operation, path = "" } = sample;
    const method = isAction ? "POST" : operation;
    const route = sample.route ?? this.paths.admit(`${method} ${foldIds(path)}`, sample) ?? "(other)";
    return this.rowOf(route, action ?? null);
  }

  private rowOf(route: string, action: string | null): MutableRouteRow {
    const key = `${route}\n${action}`;
    let row = this.rows.get(key);
    if (!row) {
      row = { route, action, mode: "enforce", counts: noCounts(), total_ms: 0 };
      this.rows.set(key, row);
    }
    return row;
  }
}

/** Counts requests in intervals ("steps") of `step` ms, and keeps the latest `length` of them in a ring buffer. */
class Chart {
  private readonly step: Ms;
  private readonly length: number;
  private readonly ring: { readonly number: number; readonly counts: RequestCounts }[] = [];

  constructor(step: Ms, length: number) {
    this.step = step;
    this.length = length;
  }

  at(time: Ms): RequestCounts {
    const number = Math.floor(time / this.step);
    const slot = number % this.length;
    if (this.ring[slot]?.number !== number) this.ring[slot] = { number, counts: noCounts() };
    return this.ring[slot].counts;
  }

  /** Removes from the chart one request that timed out at `time`. */
  removeTimeout(time: Ms): void {
    const first = Math.floor(time / this.step);
    // The timeout was added to the chart slightly after `time`. By then the next interval may have begun, so both
    // intervals are searched.
    const steps = [first, first + 1].map((number) => this.ring.find((step) => step?.number === number));
    const counts = steps.find((step) => step && step.counts.timeout > 0)?.counts;
    if (counts) counts.timeout--;
  }

  upTo(now: Ms): ChartSeries {
    const { step, length } = this;
    const start = (Math.floor(now / step) - length + 1) * step;
    return {
      step_ms: step,
      start,
      steps: Array.from({ length }, (_, index) => this.at(start + index * step)),
    };
  }
}

function noCounts(): RequestCounts {
  return Object.fromEntries(KINDS.map((kind) => [kind, 0])) as RequestCounts;
}
