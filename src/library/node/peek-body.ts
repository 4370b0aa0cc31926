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

export function mayHaveBody({ headers, httpVersionMajor }: IncomingMessage): boolean {
  const length = headers["content-length"];
  return length === undefined
    ? headers["transfer-encoding"] !== undefined || httpVersionMajor > 1
    : Number(length) > 0;
}

/**
 * Reads a request's body, and puts it back for the application's own parser. Undefined if the caller hangs up before
 * its end. Throws a Refusal past a limit.
 */
export async function peekBody(
  request: IncomingMessage,
  route: BodySettings,
  memory: Share,
): Promise<RequestBody | undefined> {
  const limit = bodyLimitOf(route);
  const length = Number(request.headers["content-length"]);
  if (length > limit) throw new ProblemError(tooLarge(limit));
  // Most bodies have arrived by then. And to listen to an empty stream that has ended would use up its end.
  await endOfTurn();
  if (request.destroyed) return undefined;
  if (!mayHaveBody(request) || (request.complete && request.readableLength === 0 && !length))
    return Buffer.alloc(0);
  if (!(request.complete && request.readableLength === length))
    return await awaitBody(request, route, memory);
  if (!memory.take(length)) throw new ProblemError(NO_ROOM);
  // Without a size, the streams of Bun and Deno give only their first chunk.
  const body = request.read(length) as Buffer;
  request.unshift(body);
  return body;
}

/** The body stays in the stream while it arrives. A stream gives less than it is asked for only at its end. */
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
    const onClose = (): void => resolve(undefined);
    request.on("readable", onReadable).on("close", onClose);
  });
}

/**
 * A stream cannot take back more than fits in memory. So the rest of the body goes to disk before it enters the
 * request, which is then fed from there.
 */
async function spool(request: IncomingMessage, memory: Share): Promise<Spool | undefined> {
  const body = new Spool(memory);
  const [push, read] = [request.push.bind(request), request._read.bind(request)];
  const source = new Readable({ read });
  source.push(request.read(request.readableLength));
  const pushToSource = (chunk: unknown): boolean => source.push(chunk);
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
        // Deno's request does not ask for the next slice by itself.
        ({ done, value }) => push(done ? null : value) && request.read(0),
        () => push(null),
      );
    };
    request._read = readNextSlice;
    // An empty push ends the read that was under way, so that the next one comes here.
    push(Buffer.alloc(0));
  }
}
