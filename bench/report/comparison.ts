import { type Spread, spreadText } from "./spread.ts";
import { figure, printTable } from "./table.ts";

/** writegate's rate at some work, as a multiple of a peer's. */
export interface Comparison {
  readonly work: string;
  readonly peer: string;
  readonly ratio: Spread;
  readonly target: number;
}

export function printComparisons(comparisons: readonly Comparison[]): void {
  printTable(
    "Against the targets: the median of paired ratios, and their range",
    comparisons.map(({ work, peer, ratio, target }) => ({
      Work: work,
      Beside: peer,
      Ratio: spreadText(ratio),
      Target: `${figure(target, 1)}×`,
      Met: ratio.median >= target ? "yes" : `no, ${figure(100 * (1 - ratio.median / target), 1)}% short`,
    })),
  );
}
