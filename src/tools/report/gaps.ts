export interface GapSummary {
  readonly count: number;
  readonly min: number;
  readonly median: number;
  readonly p95: number;
  readonly max: number;
}

/** A histogram of the milliseconds between attempts. Gaps are rounded to two significant digits, to keep it small. */
export class Gaps {
  private readonly counts = new Map<number, number>();
  private min = Infinity;
  private max = 0;

  add(ms: number): void {
    const whole = Math.round(ms);
    this.count(Number(whole.toPrecision(2)), 1);
    this.min = Math.min(this.min, whole);
    this.max = Math.max(this.max, whole);
  }

  absorb(other: Gaps): void {
    for (const [ms, count] of other.counts) this.count(ms, count);
    this.min = Math.min(this.min, other.min);
    this.max = Math.max(this.max, other.max);
  }

  summary(): GapSummary | null {
    const { min, max } = this;
    const count = [...this.counts.values()].reduce((sum, many) => sum + many, 0);
    const rising = [...this.counts].sort(([a], [b]) => a - b);
    const quantile = (share: number): number => {
      let rank = Math.ceil(share * count);
      for (const [ms, many] of rising) {
        rank -= many;
        if (rank <= 0) return Math.min(Math.max(ms, min), max);
      }
      return max;
    };
    return count === 0 ? null : { count, min, median: quantile(0.5), p95: quantile(0.95), max };
  }

  private count(ms: number, more: number): void {
    this.counts.set(ms, (this.counts.get(ms) ?? 0) + more);
  }
}
