import type { IncomingMessage } from "node:http";
import { PassThrough } from "node:stream";
import type { BodySettings } from "../config/route.ts";
import { bodyLimitOf } from "../config/route.ts";
import type { Ms } from "../engine/policy.ts";
import { NO_ROOM, tooLarge } from "../flow/explain.ts";
import { type Problem, ProblemError, setting } from "../flow/problem.ts";
import type { Share } from "../http/body/budget.ts";
import type { RequestBody } from "../http/body/large-body.ts";
import { Spool } from "../http/body/spool.ts";
import { SMALL_BODY } from "../http/channel.ts";
import { endOfTurn } from "../util/turn.ts";

/**
 * A body that grows by less than this in one `bodyTimeout` is refused, so that a trickling upload cannot hold memory
 * for long.
 */
const MIN_PROGRESS_BYTES = 64 * 1024;
/**
 * Each write is charged this many bytes against the memory limit `maxBuffered`, on top of its body. That limits the
 * number of concurrent writes even if their bodies are empty.
 */
export const OVERHEAD_BYTES = 16 * 1024;
/**
 * The estimated memory overhead of keeping one chunk of a body. It is charged against `maxBuffered` for each chunk
 * after the first. Otherwise a body that arrives one byte at a time would use far more memory than is counted.
 */
const CHUNK_BYTES = 128;

const TOO_SLOW: Problem = {
  reason: "body_timeout",
  detail: `The body came too slowly, so nothing was sent. Try again.${setting("a longer bodyTimeout")}`,
  retryable: true,
};

export function hasBody({ headers }: IncomingMessage): boolean {
  return headers["transfer-encoding"] !== undefined || Number(headers["content-length"]) > 0;
}

export function hasSmallBody({ headers }: IncomingMessage): boolean {
  const length = Number(headers["content-length"]);
  return length > 0 && length <= SMALL_BODY;
}

/** Returns the whole body, or undefined if the caller hangs up before its end. Throws a ProblemError past a limit. */
export async function readBody(
  request: IncomingMessage,
  route: BodySettings,
  timeout: Ms,
  memory: Share,
): Promise<RequestBody | undefined> {
  const length = Number(request.headers["content-length"]);
  if (length > bodyLimitOf(route)) throw new ProblemError(tooLarge(bodyLimitOf(route)));
  if (!memory.take(OVERHEAD_BYTES)) throw new ProblemError(NO_ROOM);
  if (length > route.maxBody) return spool(request, [], timeout, memory);
  if (request.destroyed) return undefined;
  // Most bodies arrive in the same packet as their headers, and can be read without listeners or a timer.
  const isBuffered = length > 0 && request.readableLength === length && request.readableFlowing === null;
  if (isBuffered && request.complete) return takeWhole(request, memory);
  const body = await collect(request, route, timeout, memory);
  await endOfTurn();
  return body;
}

function takeWhole(request: IncomingMessage, memory: Share): Buffer {
  if (!memory.take(request.readableLength)) throw new ProblemError(NO_ROOM);
  const body = request.read(request.readableLength) as Buffer;
  request.resume();
  return body;
}

function collect(
  request: IncomingMessage,
  { maxBody, spools, onOversize, mode }: BodySettings,
  timeout: Ms,
  memory: Share,
): Promise<RequestBody | undefined> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;

    const stop = (): void => {
      clearInterval(progress);
      request.off("data", onData).off("end", onEnd).off("close", onClose);
    };
    const refuse = (problem: Problem): void => {
      stop();
      reject(new ProblemError(problem));
    };
    const onData = (chunk: Buffer): void => {
      size += chunk.length;
      if (size > maxBody && spools) {
        stop();
        resolve(spool(request, [...chunks.splice(0), chunk], timeout, memory));
      } else if (size > maxBody) {
        refuse(tooLarge(maxBody));
        // Under `onOversize: forward` the request goes on to the API unguarded, so the chunks that were read are put
        // back. Under `mode: observe` there is no need, because they were streamed to the API as they arrived.
        if (onOversize === "forward" && mode !== "observe")
          request.pause().unshift(Buffer.concat([...chunks, chunk]));
      } else if (memory.take(chunk.length + (chunks.length === 0 ? 0 : CHUNK_BYTES))) chunks.push(chunk);
      else {
        // `maxBuffered` is used up, so this upload is refused. Its memory is given back at once, so that the other
        // uploads under way can finish instead of being refused too.
        memory.close();
        refuse(NO_ROOM);
      }
    };
    const onEnd = (): void => {
      stop();
      resolve(chunks.length === 1 ? chunks[0] : Buffer.concat(chunks.splice(0), size));
    };
    const onClose = (): void => {
      stop();
      resolve(undefined);
    };
    const progress = watchProgress(
      () => size,
      timeout,
      () => refuse(TOO_SLOW),
    );
    request.on("data", onData).on("end", onEnd).on("close", onClose);
  });
}

/** Writes the body to disk, beginning with the `chunks` that have already been read. */
async function spool(
  request: IncomingMessage,
  chunks: Buffer[],
  timeout: Ms,
  memory: Share,
): Promise<Spool | undefined> {
  if (request.destroyed) return undefined;
  const body = new Spool(memory);
  // Under `mode: observe`, the request is already piped to the API. Using a second pipe for the disk makes Node read
  // the request at the pace of the slower destination.
  const source = new PassThrough();
  for (const chunk of chunks.splice(0)) source.write(chunk);
  request.once("close", () => request.readableEnded || source.destroy()).pipe(source);
  const progress = watchProgress(
    () => body.length,
    timeout,
    () => source.destroy(new ProblemError(TOO_SLOW)),
  );
  try {
    return (await body.fill(source, Number(request.headers["content-length"]) || 0)) ? body : undefined;
  } finally {
    clearInterval(progress);
    memory.giveBack(memory.held - OVERHEAD_BYTES);
    // This discards the rest of a body that was refused midway. Left unread, `source` would fill up and pause the
    // request, which under `mode: observe` still has to reach the API.
    source.resume();
  }
}

function watchProgress(size: () => number, timeout: Ms, onSlow: () => void): NodeJS.Timeout {
  let sizeAtLastCheck = 0;
  return setInterval(() => {
    if (size() - sizeAtLastCheck < MIN_PROGRESS_BYTES) onSlow();
    sizeAtLastCheck = size();
  }, timeout);
}
