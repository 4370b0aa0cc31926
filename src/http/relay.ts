import type { Route } from "../config/route.ts";
import { isSafe } from "../config/route.ts";
import type { Failure } from "../engine/outcome.ts";
import { TIMEOUT } from "../engine/outcome.ts";
import { flightLimit, type Ms } from "../engine/policy.ts";
import { unguardedProblem } from "../flow/explain.ts";
import { MAX_OWN_TIMEOUT } from "../flow/finding.ts";
import { isJson, mediaType } from "../key/media-type.ts";
import { NO_BYTES } from "../util/bytes.ts";
import type {
  Channel,
  Head,
  Reply,
  Request,
  Reservation,
  Response,
  UpstreamCall,
  UpstreamRequest,
} from "./channel.ts";
import { Answer, readLimit } from "./message/answer.ts";
import { AnswerRoom } from "./message/answer-room.ts";
import { problemFor } from "./message/problem-page.ts";

// The functions here pass an answer from the API on to the caller, or read it into memory.

export const HUNG_UP = "the caller hung up";

/**
 * Returns how long an unguarded request waits for the head of its answer. Under `mode: observe` it waits beyond the
 * route's `timeout`, for as long as a guarded write may stay in flight, so that late answers are observed too.
 */
export function relayTimeout(route: Route): Ms {
  return route.mode === "observe" ? flightLimit(route) : route.timeout;
}

/** Passes on the answer to a request that is not guarded. */
export async function relay(request: Request, call: UpstreamCall, reply: Reply): Promise<void> {
  const head = await call.head;
  if ("sent" in head) return reply.send(failureAnswer(request, head));
  // An answer that has fully arrived is cheaper to send in one piece. That is done only for a GET. With another method
  // the caller may still be uploading its body, and `reply.send` would cut the upload short.
  if (call.state === "complete" && request.method === "GET")
    return reply.send({ status: head.status, headers: head.headers, body: call.take() ?? NO_BYTES });
  reply.start(head.status, head.headers);
  await pump(call, reply);
}

/**
 * Returns true if the head shows that the answer is a stream. Returns false for JSON without a Content-Length, because
 * the head does not show whether that is a stream or a single document.
 */
export function isStream({ status, headers }: Head): boolean {
  if (status === 204 || status === 304) return false;
  const type = mediaType(headers.get("content-type") ?? "");
  return type === "text/event-stream" || (headers.get("content-length") === undefined && !isJson(type));
}

export function failureAnswer({ method, headers }: Request, failure: Failure): Response {
  return problemFor(headers, unguardedProblem(isSafe(method), failure));
}

/** Sends the rest of an answer on, at the caller's pace. */
export async function pump(call: UpstreamCall, reply: Reply): Promise<void> {
  if (call.state === "open") reply.onClose(() => call.abort(HUNG_UP));
  if (!call.readable) reply.flush();
  for (;;) {
    const chunk = call.readable ? call.take() : await call.next();
    if (chunk === undefined) break;
    if (!reply.write(chunk)) await reply.drained();
  }
  if (call.state === "complete") reply.end();
  else reply.cut();
}

/** The hooks through which `readAnswer` lets an answer be passed on to the caller while it is still being read. */
export interface Relaying {
  onChunk(chunk: Uint8Array): void;
  /**
   * Returns true if the caller gets each chunk as it arrives. `readAnswer` then never pauses to wait for free memory,
   * because a pause would stall the caller's stream.
   */
  isLive(): boolean;
}

/**
 * Reads an answer to its end, or until it is too large or is interrupted. It reads as fast as the API sends, even if
 * the caller reads more slowly. Otherwise a slow caller would delay storing the outcome, and keep the write in flight.
 */
export async function readAnswer(
  call: UpstreamCall,
  head: Head,
  route: Route,
  memory: Reservation,
  relaying?: Relaying,
): Promise<Answer> {
  const chunks: Uint8Array[] = [];
  const limit = readLimit(route);
  const expected = Math.min(Number(head.headers.get("content-length")), limit) || undefined;
  const room = new AnswerRoom(memory);
  let size = 0;
  let chunk: Uint8Array | undefined;
  for (;;) {
    chunk = call.readable ? call.take() : await call.next();
    if (chunk === undefined) break;
    chunks.push(chunk);
    size += chunk.length;
    relaying?.onChunk(chunk);
    if (size > limit) break;
    const waiting = relaying?.isLive() ? undefined : room.waitAt(size, expected);
    if (waiting) await waiting;
    if (!room.growTo(size)) break;
  }
  const turn = room.endAt(size);
  if (turn) await turn;
  const bytes = chunks.length === 1 ? chunks[0] : Buffer.concat(chunks, size);
  return new Answer(head, { bytes, whole: chunk === undefined && call.state === "complete" }, route);
}

/**
 * Waits for `reading`, but interrupts the call to the API if it lasts longer than the route's `timeout` plus
 * `lateAnswerWait`. Use this where the engine does not already limit the call's time.
 */
export function interruptAtLimit<T>(call: UpstreamCall, route: Route, reading: Promise<T>): Promise<T> {
  const timer = setTimeout(() => call.interrupt(), call.startedAt + flightLimit(route) - performance.now());
  return reading.finally(() => clearTimeout(timer));
}

/**
 * Sends a request of the gateway's own, such as a probe, and reads the answer. Its timeout is short, as a caller may be
 * waiting.
 */
export async function fetchAnswer(
  channel: Pick<Channel, "send" | "memory">,
  route: Route,
  request: UpstreamRequest,
): Promise<Answer | Failure> {
  const call = channel.send(request);
  const timer = setTimeout(() => call.abort(TIMEOUT), Math.min(route.timeout, MAX_OWN_TIMEOUT));
  const head = await call.head;
  const answer = "sent" in head ? head : await readAnswer(call, head, route, channel.memory);
  clearTimeout(timer);
  call.abort("enough has been read");
  return answer;
}
