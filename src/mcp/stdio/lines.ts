import type { Readable } from "node:stream";

/** The most that `maxBody` may be. */
const MAX_LINE_BYTES = 2 ** 28;
const LINE_FEED = 0x0a;

/** The lines of a stream as they are, without their line feed. Not readline, which decodes them and also splits at other characters. */
export async function* linesOf(input: Readable): AsyncGenerator<Buffer> {
  const pieces: Buffer[] = [];
  let size = 0;
  for await (let chunk of input as AsyncIterable<Buffer>) {
    for (let end = chunk.indexOf(LINE_FEED); end !== -1; end = chunk.indexOf(LINE_FEED)) {
      size = 0;
      yield Buffer.concat([...pieces.splice(0), chunk.subarray(0, end)]);
      chunk = chunk.subarray(end + 1);
    }
    size += chunk.length;
    if (size > MAX_LINE_BYTES) throw new Error(`a message is longer than ${MAX_LINE_BYTES} bytes`);
    if (chunk.length > 0) pieces.push(chunk);
  }
  if (pieces.length > 0) yield Buffer.concat(pieces);
}
