import type { IncomingMessage, ServerResponse } from "node:http";
import { isGuarded } from "../../config/route.ts";
import { isLookup, lookUp } from "../../http/lookup.ts";
import { jsonAnswer } from "../../http/message/problem-answer.ts";
import type { InProcess } from "../in-process.ts";
import { AppChannel, isBodyGone, requestOf } from "./channel.ts";
import { closeDelayOf, Diversion } from "./diversion.ts";
import { AppReply } from "./reply.ts";
import { Shield, type ShieldedCall } from "./shield.ts";

/** What Express and Connect add to a request. */
type AppRequest = IncomingMessage & { readonly originalUrl?: string; readonly ip?: string };

const BEHIND_PARSER =
  "writegate's middleware is mounted behind a body parser, which has already read the body. " +
  "Mount it first: app.use(guard.middleware), and then app.use(express.json())";

/**
 * Guards one request to an Express, Connect or node:http application. Calling `next` runs the application's handler.
 */
export function middleware(
  host: InProcess,
  raw: AppRequest,
  response: ServerResponse,
  next: () => void,
): void {
  const request = requestOf(host, raw, { url: raw.originalUrl ?? raw.url ?? "/", ip: raw.ip, anyCase: true });
  const { method, route } = request;
  const looksUp = isLookup(request);
  const guards = isGuarded(method, route) && route.mode !== "off";
  const isTooLate = guards && isBodyGone(raw);
  if (isTooLate) host.deps.log.warnOnce(BEHIND_PARSER);
  if (!looksUp && (!guards || (isTooLate && route.mode === "observe"))) {
    next();
    return;
  }

  const shield = new Shield();
  const reply = new AppReply(raw, response, shield);
  const channel = new AppChannel(host, request, raw, reply, shield);
  const { readable } = raw;
  const runHandler = (call: ShieldedCall): void => {
    reply.diversion = new Diversion(response, call, closeDelayOf(route));
    try {
      asUnread(raw, readable, next);
    } catch (error) {
      call.abort("the handler threw");
      // The error is thrown again outside any promise, so that it is an uncaught exception, as it would be without the
      // guard.
      queueMicrotask(() => {
        throw error;
      });
    }
  };
  channel.handle = runHandler;
  const serve = async (): Promise<void> => {
    if (looksUp) return reply.send(await lookUp(host.deps, request));
    // The error is not passed to `next`, because a plain node:http listener may ignore it and run the write unguarded.
    if (isTooLate) return reply.send(jsonAnswer(500, JSON.stringify({ error: BEHIND_PARSER })));
    await host.guard(request, channel);
  };
  serve().catch((error: Error) => {
    host.deps.log.warn(`internal error, please report it: ${error.stack}`);
    response.destroy();
  });
}

/** Calls `next` with the request looking as it did before the guard read its body. */
function asUnread(raw: IncomingMessage, wasReadable: boolean, next: () => void): void {
  // The body is back in its stream, but Hono would refuse to read it while `readableDidRead` is true.
  if (raw.readableDidRead)
    Object.defineProperty(raw, "readableDidRead", { value: false, configurable: true });
  // An adapter for AWS Lambda sets `readable` to false while the guard is still at work. The application's body parser
  // would then skip the body, so `readable` is set to true while `next` runs.
  const isMarked = wasReadable && !raw.readable && !raw.readableEnded;
  if (isMarked) raw.readable = true;
  next();
  if (isMarked) raw.readable = false;
}
