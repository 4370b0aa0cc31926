import type { Writable } from "node:stream";

export interface BacklogLimit {
  readonly maxBytes: number;
  /** Called when the backlog starts to drop lines. */
  onFull?(): void;
  /** Called when the backlog stops dropping lines, with the number that were dropped. */
  onGap(dropped: number): void;
}

/** Writes lines to a stream, and drops them while its reader is too far behind, so that they cannot fill the memory. */
export class Backlog {
  private readonly output: Writable;
  private readonly limit: BacklogLimit;
  private dropped = 0;

  constructor(output: Writable, limit: BacklogLimit) {
    this.output = output;
    this.limit = limit;
  }

  write(lines: readonly string[]): void {
    const { output, limit } = this;
    if (output.writableLength === 0) this.endGap();
    // Lines are dropped until the reader has fully caught up. Otherwise a slow reader would cause a warning for each
    // line.
    if (this.dropped === 0 && output.writableLength < limit.maxBytes) {
      output.write(`${lines.join("\n")}\n`);
      return;
    }
    const first = this.dropped === 0;
    this.dropped += lines.length;
    if (!first) return;
    output.once("drain", this.endGap);
    limit.onFull?.();
  }

  /** Reports the lines that were dropped, if there are any. */
  readonly endGap = (): void => {
    const { dropped } = this;
    if (dropped === 0) return;
    this.dropped = 0;
    this.output.off("drain", this.endGap);
    this.limit.onGap(dropped);
  };
}
