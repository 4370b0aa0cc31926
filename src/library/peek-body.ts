import type { IncomingMessage } from "node:http";
import { Readable } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import { NO_ROOM, tooLarge } from "../adapter/explain.ts";
import { Refusal } from "../adapter/problem.ts";
import { bodyLimitOf, type Route } from "../config/routes.ts";
import type { Share } from "../http/body/budget.ts";
import type { RequestBody } from "../http/body/large-body.ts";
import { Spool } from "../http/body/spool.ts";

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
  route: Route,
  memory: Share,
): Promise<RequestBody | undefined> {
  const limit = bodyLimitOf(route);
  if (!mayHaveBody(request)) return Buffer.alloc(0);
  if (Number(request.headers["content-length"]) > limit) throw new Refusal(tooLarge(limit));
  // To listen to an empty stream that has ended is to use up its end, so the parser gets to finish first.
  if (request.headers["content-length"] === undefined) await nextTurn();
  if (hasEnded(request) && request.readableLength === 0) return Buffer.alloc(0);
  if (request.destroyed) return undefined;

  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    const putBack = (): Buffer => {
      request.off("readable", onReadable).off("close", onClose);
      const body = Buffer.concat(chunks.splice(0), size);
      if (size > 0) request.unshift(body);
      return body;
    };
    const onReadable = (): void => {
      while (request.readableLength > 0) {
        const chunk = Buffer.from(request.read());
        chunks.push(chunk);
        size += chunk.length;
        if (size <= limit && memory.take(chunk.length)) continue;
        putBack();
        reject(new Refusal(size > limit ? tooLarge(limit) : NO_ROOM));
        return;
      }
      if (hasEnded(request)) resolve(putBack());
      else if (size > route.maxBody) {
        request.off("readable", onReadable).off("close", onClose);
        resolve(spool(request, chunks, memory));
      }
    };
    const onClose = (): void => resolve(undefined);
    request.on("readable", onReadable).on("close", onClose);
  });
}

/**
 * A stream cannot take back more than fits in memory. So the rest of the body goes to disk before it enters the
 * request, which is then fed from there.
 */
async function spool(request: IncomingMessage, chunks: Buffer[], memory: Share): Promise<Spool | undefined> {
  const body = new Spool(memory);
  const [push, read] = [request.push.bind(request), request._read.bind(request)];
  const source = new Readable({ read });
  for (const chunk of chunks.splice(0)) source.push(chunk);
  request.push = (chunk) => source.push(chunk);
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
    request._read = (): void => {
      slices.next().then(
        ({ done, value }) => push(done ? null : value),
        () => push(null),
      );
    };
    // An empty push ends the read that was under way, so that the next one comes here.
    push(Buffer.alloc(0));
  }
}

/** Whether all of it has arrived. Not `complete`, which the requests of HTTP/2 and of test tools lack until they are read. */
function hasEnded(request: IncomingMessage): boolean {
  return (request as unknown as { _readableState: { ended: boolean } })._readableState.ended;
}
