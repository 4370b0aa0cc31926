import { availableParallelism, cpus, totalmem } from "node:os";

/** Cells by their column's heading. */
export type Row = Record<string, string>;

export function figure(value: number, decimals = 0): string {
  return value.toLocaleString("en-US", { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
}

/** In Markdown, and padded so that it also reads well in a terminal. */
export function printTable(title: string, rows: readonly Row[]): void {
  if (rows.length === 0) return;
  const headings = Object.keys(rows[0]);
  const cells = rows.map((row) => headings.map((heading) => row[heading]));
  const widths = headings.map((_, at) => Math.max(...[headings, ...cells].map((line) => line[at].length)));
  const lines = [headings, widths.map((width) => "-".repeat(width)), ...cells].map(
    (line) => `| ${line.map((cell, at) => cell.padEnd(widths[at])).join(" | ")} |`,
  );
  console.log(`\n### ${title}\n\n${lines.join("\n")}`);
}

export function printMachine(): void {
  const memory = `${figure(totalmem() / 2 ** 30)} GiB`;
  console.log(`${availableParallelism()} cores of ${cpus()[0].model}, ${memory}, Node ${process.version}.`);
}
