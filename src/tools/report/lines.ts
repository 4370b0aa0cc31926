import { pipeline, Readable } from "node:stream";
import { createGunzip } from "node:zlib";

/** Longer lines are cut to this size. Only `arguments`, which may be as large as a body, can make a line that long. */
export const MAX_LINE_BYTES = 256 * 1024;

const LF = 0x0a;
const GZIP_MAGIC = Buffer.from([0x1f, 0x8b]);

/**
 * Yields the lines of a stream, in a batch for each chunk, and cuts each line at MAX_LINE_BYTES.
 * node:readline is not used, because it would hold a line of any length in memory.
 */
export async function* linesOf(source: AsyncIterable<Buffer>): AsyncGenerator<string[]> {
  let unfinished: Buffer = Buffer.alloc(0);
  const joined = (more: Buffer): Buffer => {
    const room = MAX_LINE_BYTES - unfinished.length;
    return room > 0 ? Buffer.concat([unfinished, more.subarray(0, room)]) : unfinished;
  };
  for await (const chunk of await inUtf8(await gunzipped(source))) {
    const [first, last] = [chunk.indexOf(LF), chunk.lastIndexOf(LF)];
    if (first === -1) {
      unfinished = joined(chunk);
      continue;
    }
    const lines = chunk.toString("utf8", first, last).split("\n");
    lines[0] = joined(chunk.subarray(0, first)).toString();
    unfinished = chunk.subarray(last + 1);
    yield lines;
  }
  if (unfinished.length > 0) yield [unfinished.toString()];
}

/**
 * Decompresses the stream if it is gzipped. Gzip is detected by the first bytes and not by a `.gz` suffix, because
 * standard input has no file name.
 */
async function gunzipped(source: AsyncIterable<Buffer>): Promise<AsyncIterable<Buffer>> {
  const [head, whole] = await peek(source);
  if (!head.equals(GZIP_MAGIC)) return whole;
  // The callback can ignore errors, because the returned stream also throws them to its reader.
  return pipeline(Readable.from(whole), createGunzip({ chunkSize: 64 * 1024 }), () => undefined);
}

/** Converts a UTF-16 stream to UTF-8, because `>` in Windows PowerShell saves a journal as UTF-16. */
async function inUtf8(source: AsyncIterable<Buffer>): Promise<AsyncIterable<Buffer>> {
  const [[first, second], whole] = await peek(source);
  const littleEndian = (first === 0xff && second === 0xfe) || (first > 0 && second === 0);
  const bigEndian = (first === 0xfe && second === 0xff) || (first === 0 && second > 0);
  if (!littleEndian && !bigEndian) return whole;
  const decoder = new TextDecoder(littleEndian ? "utf-16le" : "utf-16be");
  return (async function* () {
    for await (const chunk of whole) yield Buffer.from(decoder.decode(chunk, { stream: true }));
  })();
}

/** Returns the first two bytes of a stream, and the whole stream with those bytes still in it. */
async function peek(source: AsyncIterable<Buffer>): Promise<[Buffer, AsyncIterable<Buffer>]> {
  const chunks = source[Symbol.asyncIterator]();
  let head = Buffer.alloc(0);
  while (head.length < 2) {
    const { done, value } = await chunks.next();
    if (done) break;
    head = Buffer.concat([head, value]);
  }
  const whole = (async function* () {
    yield head;
    yield* { [Symbol.asyncIterator]: () => chunks };
  })();
  return [head.subarray(0, 2), whole];
}
