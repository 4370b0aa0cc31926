import type { Readable } from "node:stream";

/** The default limit of a line, which equals the largest `maxBody` that the settings allow. */
const MAX_LINE_BYTES = 2 ** 28;
const LINE_FEED = 0x0a;

/**
 * Yields a stream's lines as bytes, without their line feed. Node's readline is not used, because it would decode them,
 * and would also split at other characters.
 */
export async function* linesOf(input: Readable, maxBytes = MAX_LINE_BYTES): AsyncGenerator<Buffer> {
  const pieces: Buffer[] = [];
  let size = 0;
  const checkSize = (bytes: number): void => {
    if (bytes > maxBytes) throw new Error(`a message is longer than ${maxBytes} bytes`);
  };
  for await (let chunk of input as AsyncIterable<Buffer>) {
    for (let end = chunk.indexOf(LINE_FEED); end !== -1; end = chunk.indexOf(LINE_FEED)) {
      checkSize(size + end);
      size = 0;
      yield Buffer.concat([...pieces.splice(0), chunk.subarray(0, end)]);
      chunk = chunk.subarray(end + 1);
    }
    size += chunk.length;
    checkSize(size);
    if (chunk.length > 0) pieces.push(chunk);
  }
  if (pieces.length > 0) yield Buffer.concat(pieces);
}
