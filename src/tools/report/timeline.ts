export interface TimelinePeriod {
  readonly start: number;
  writes: number;
  duplicates: number;
}

const MAX_PERIODS = 120;
/**
 * The widths that a period of the timeline can have. Each is a multiple of the one before, so that narrow periods merge
 * exactly into wider ones. Beyond one day, the width keeps doubling.
 */
const WIDTHS_MS = [1, 5, 15, 60, 300, 900, 1800, 3600, 10_800, 21_600, 86_400].map(
  (seconds) => seconds * 1000,
);

/**
 * Counts writes and duplicates in equal periods of time. The periods start at one second, and are merged into wider
 * ones whenever the journal spans more than `MAX_PERIODS` of them.
 */
export class Timeline {
  widthMs = WIDTHS_MS[0];
  from = Infinity;
  to = -Infinity;
  private byIndex = new Map<number, TimelinePeriod>();

  at(time: number): TimelinePeriod {
    this.from = Math.min(this.from, time);
    this.to = Math.max(this.to, time);
    while (this.to - this.from > this.widthMs * MAX_PERIODS) this.widen();
    const index = Math.floor(time / this.widthMs);
    const period = this.byIndex.get(index) ?? this.empty(index);
    this.byIndex.set(index, period);
    return period;
  }

  /** Returns every period from the first to the last, including those without writes. */
  periods(): TimelinePeriod[] {
    const [first, last] = [this.from, this.to].map((time) => Math.floor(time / this.widthMs));
    const length = Math.max(last - first + 1, 0);
    return Array.from({ length }, (_, at) => this.byIndex.get(first + at) ?? this.empty(first + at));
  }

  private empty(index: number): TimelinePeriod {
    return { start: index * this.widthMs, writes: 0, duplicates: 0 };
  }

  private widen(): void {
    const narrow = this.byIndex.values();
    this.widthMs = WIDTHS_MS.find((width) => width > this.widthMs) ?? this.widthMs * 2;
    this.byIndex = new Map();
    for (const { start, writes, duplicates } of narrow) {
      const index = Math.floor(start / this.widthMs);
      const period = this.byIndex.get(index) ?? this.empty(index);
      period.writes += writes;
      period.duplicates += duplicates;
      this.byIndex.set(index, period);
    }
  }
}
