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
    // Once lines are being dropped, they are dropped until the stream's buffer is empty. If writing resumed as soon as
    // one line fitted, a slow reader would make the dropping start and stop all the time, with a warning each time.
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

  /** Ends a period of dropping lines, and tells `onGap` how many were dropped. Does nothing if none were. */
  readonly endGap = (): void => {
    const { dropped } = this;
    if (dropped === 0) return;
    this.dropped = 0;
    this.output.off("drain", this.endGap);
    this.limit.onGap(dropped);
  };
}
