import type { Route } from "../config/routes.ts";
import type { Ms } from "../engine/policy.ts";
import type { Counts, Kind, RouteRow, Timeline } from "./contract.ts";
import { KINDS } from "./contract.ts";
import { Names, type Sample } from "./meter.ts";
import { foldIds } from "./route-names.ts";

const KIND_OF_VERDICT: Record<string, Kind> = {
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

type Row = { -readonly [Member in keyof RouteRow]: RouteRow[Member] };

/** The counts that the console shows, in bounded memory. They start afresh with the process. */
export class Activity {
  /** Five minutes, an hour and a day. */
  private readonly charts = [new Chart(5000, 60), new Chart(60_000, 60), new Chart(1_800_000, 48)];
  private readonly rows = new Map<string, Row>();
  private readonly paths = new Names();

  /** These have a row from the start, so that one which never matches stands out. */
  constructor(routes: readonly Route[]) {
    for (const { name, mode } of routes) if (name !== undefined) this.rowOf(name, null).mode = mode;
  }

  count(sample: Sample, action: string | undefined): void {
    const { verdict, outcome, operation, path = "" } = sample;
    // A 5xx reaches its caller as the API's own answer, but it leaves an unknown write behind.
    const wasLost =
      ["forwarded", "internal_error", "upstream_lost"].includes(verdict) && outcome === "unknown";
    const kind = wasLost ? outcome : (KIND_OF_VERDICT[verdict] ?? "other");
    const now = Date.now();
    for (const chart of this.charts) chart.at(now)[kind]++;

    const method = sample.isAction ? "POST" : operation;
    const route = sample.route ?? this.paths.admit(`${method} ${foldIds(path)}`, sample) ?? "(other)";
    const row = this.rowOf(route, action ?? null);
    row.mode = sample.mode === "observe" ? "observe" : "enforce";
    row.counts[kind]++;
    row.total_ms += sample.ms;
  }

  timelines(): Timeline[] {
    const now = Date.now();
    return this.charts.map((chart) => chart.upTo(now));
  }

  table(): RouteRow[] {
    return [...this.rows.values()];
  }

  private rowOf(route: string, action: string | null): Row {
    const key = `${route}\n${action}`;
    let row = this.rows.get(key);
    if (!row) {
      row = { route, action, mode: "enforce", counts: noCounts(), total_ms: 0 };
      this.rows.set(key, row);
    }
    return row;
  }
}

/** Counts for the latest `length` steps of time, in a ring. */
class Chart {
  private readonly step: Ms;
  private readonly length: number;
  private readonly ring: { readonly number: number; readonly counts: Counts }[] = [];

  constructor(step: Ms, length: number) {
    this.step = step;
    this.length = length;
  }

  at(time: Ms): Counts {
    const number = Math.floor(time / this.step);
    const slot = number % this.length;
    if (this.ring[slot]?.number !== number) this.ring[slot] = { number, counts: noCounts() };
    return this.ring[slot].counts;
  }

  upTo(now: Ms): Timeline {
    const { step, length } = this;
    const start = (Math.floor(now / step) - length + 1) * step;
    return {
      step_ms: step,
      start,
      steps: Array.from({ length }, (_, index) => this.at(start + index * step)),
    };
  }
}

function noCounts(): Counts {
  return Object.fromEntries(KINDS.map((kind) => [kind, 0])) as Counts;
}
