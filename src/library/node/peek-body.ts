import type { IncomingMessage } from "node:http";
import { Readable } from "node:stream";
import type { BodySettings } from "../../config/route.ts";
import { bodyLimitOf } from "../../config/route.ts";
import { NO_ROOM, tooLarge } from "../../flow/explain.ts";
import { ProblemError } from "../../flow/problem.ts";
import type { Share } from "../../http/body/budget.ts";
import type { RequestBody } from "../../http/body/large-body.ts";
import { Spool } from "../../http/body/spool.ts";
import { endOfTurn } from "../../util/turn.ts";
import { streamOf } from "./http2.ts";

export function mayHaveBody({ headers, httpVersionMajor }: IncomingMessage): boolean {
  const length = headers["content-length"];
  return length === undefined
    ? headers["transfer-encoding"] !== undefined || httpVersionMajor > 1
    : Number(length) > 0;
}

/**
 * Reads a request's body, and puts it back for the application's own parser. Returns undefined if the caller hangs up
 * before the body ends. Throws a ProblemError if the body is too large, or there is no memory for it.
 */
export async function peekBody(
  request: IncomingMessage,
  route: BodySettings,
  memory: Share,
): Promise<RequestBody | undefined> {
  const limit = bodyLimitOf(route);
  const length = Number(request.headers["content-length"]);
  if (length > limit) throw new ProblemError(tooLarge(limit));
  // After one turn of the event loop, most bodies have arrived in full, and can be read without a `readable` listener.
  await endOfTurn();
  const http2 = streamOf(request);
  if ((http2 ?? request).destroyed) return undefined;
  const hasArrived = http2 ? http2.readableEnded : request.complete;
  // An empty body must not get a `readable` listener. The stream would emit `end` before the application listens for
  // it, and the application would wait forever.
  if (!mayHaveBody(request) || (hasArrived && request.readableLength === 0 && !length))
    return Buffer.alloc(0);
  if (!(hasArrived && request.readableLength === length)) return await awaitBody(request, route, memory);
  if (!memory.take(length)) throw new ProblemError(NO_ROOM);
  // `read` is given a size, because without one the streams of Bun and Deno return only their first chunk.
  const body = request.read(length) as Buffer;
  request.unshift(body);
  return body;
}

/**
 * Waits for the whole body while leaving it in the stream's buffer. To detect the end, it asks the stream for one byte
 * more than is buffered: `read` then returns null until the stream has ended.
 */
function awaitBody(
  request: IncomingMessage,
  route: BodySettings,
  memory: Share,
): Promise<RequestBody | undefined> {
  const limit = bodyLimitOf(route);
  return new Promise((resolve, reject) => {
    let charged = 0;
    const stop = (): void => void request.off("readable", onReadable).off("close", onClose);
    const onReadable = (): void => {
      const size = request.readableLength;
      if (size > limit || !memory.take(size - charged)) {
        stop();
        reject(new ProblemError(size > limit ? tooLarge(limit) : NO_ROOM));
        return;
      }
      charged = size;
      const body: Buffer | null = size === 0 ? Buffer.alloc(0) : request.read(size + 1);
      if (body === null && size <= route.maxBody) return;
      if (body?.length) request.unshift(body);
      if (body && body.length > size) return void onReadable();
      stop();
      resolve(body ?? spool(request, memory));
    };
    const onClose = (): void => {
      stop();
      resolve(undefined);
    };
    request.on("readable", onReadable).on("close", onClose);
  });
}

/** Saves a body to disk because it is too large for memory, and still lets the application read it from the request. */
async function spool(request: IncomingMessage, memory: Share): Promise<Spool | undefined> {
  const body = new Spool(memory);
  const [push, read] = [request.push.bind(request), request._read.bind(request)];
  const source = new Readable({ read });
  source.push(request.read(request.readableLength));
  const pushToSource = (chunk: unknown): boolean => source.push(chunk);
  // Node delivers the rest of the body by calling `request.push`. That method is replaced, so that the chunks go to
  // `source` and from there to disk.
  request.push = pushToSource;
  request.once("close", () => source.destroy());
  async function* whole(): AsyncGenerator<Uint8Array> {
    yield* body.read();
    if (!source.readableEnded) yield* source;
  }
  try {
    return (await body.fill(source, Number(request.headers["content-length"]) || 0)) ? body : undefined;
  } finally {
    memory.giveBack(memory.held);
    const slices = whole();
    const readNextSlice = (): void => {
      slices.next().then(
        // `read(0)` triggers the next read, which Deno's request stream does not do by itself.
        ({ done, value }) => push(done ? null : value) && request.read(0),
        () => push(null),
      );
    };
    // From now on, the application's reads of the request are served from the file.
    request._read = readNextSlice;
    // A stream does not call `_read` again until the previous `_read` has been answered with a `push`. This empty push
    // answers the previous `_read`, so that the next read reaches `readNextSlice`.
    push(Buffer.alloc(0));
  }
}
