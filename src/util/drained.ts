import type { Writable } from "node:stream";

/** Resolves once the stream can take more data, or has closed. */
export function drained(output: Writable): Promise<void> {
  return new Promise((resolve) => {
    const done = (): void => {
      output.off("drain", done).off("close", done);
      resolve();
    };
    if (output.writableNeedDrain) output.on("drain", done).on("close", done);
    else resolve();
  });
}
