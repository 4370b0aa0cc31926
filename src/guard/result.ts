import { basePathOf } from "../config/values.ts";
import type { Mark } from "../core/answered.ts";
import { isToken } from "../core/credentials.ts";
import { mayStoreHeader } from "../core/disclose.ts";
import { maskCredentials, namesSecretMember } from "../core/mask.ts";
import {
  type Failure,
  type Outcome,
  outcomeOfAnswer,
  outcomeOfFailure,
  outcomeOfStatus,
  readsBody,
} from "../core/outcome.ts";
import type { Redirect } from "../core/redirect.ts";
import type { Result } from "../core/settle.ts";
import { createdPaths } from "../core/undo.ts";
import type { Write } from "../core/write.ts";
import { lastSegmentOf } from "../key/path.ts";
import type { Answer } from "../message/answer.ts";
import type { Head } from "../message/channel.ts";
import type { Context } from "./context.ts";
import { keep } from "./seal.ts";

/** What the head of an answer says, leaving its body aside. */
export function outcomeByStatus(head: Head, context: Context): Outcome {
  return outcomeOfStatus(head.status, context.operation.route, redirectIn(head, context));
}

/** Undefined where only the body can tell. */
export function outcomeOfHead(head: Head, context: Context): Outcome | undefined {
  const { route } = context.operation;
  return route.protocol === "http" && !readsBody(route) ? outcomeByStatus(head, context) : undefined;
}

/** What became of a write, and what of its answer is to be stored. A `late` answer comes after the caller's 504. */
export function resultOf(heard: Answer | Failure, write: Write, context: Context, late = false): Result {
  if ("sent" in heard) return outcomeOfFailure(heard);
  const { route, codec } = context.operation;
  const reading = codec.read(heard, write);
  const redirect = redirectIn(heard, context);
  const judged = outcomeOfAnswer(redirect ? { ...reading, redirect } : reading, route);
  if (judged.outcome === "unknown" && reading.error) {
    const { status, headers } = reading.error;
    return {
      ...judged,
      error: reading.errorText,
      response: keep(reading.error, { status, headers: headers.flat }, write.resource, context),
    };
  }
  if (judged.outcome !== "applied") return judged;

  const { idFrom, secrets, maxStoredResponse } = route;
  const isClean = (path: string): boolean => maskCredentials(path, secrets) === path;
  const location = reading.location !== undefined && isClean(reading.location) ? reading.location : undefined;
  const found = idFrom === undefined ? reading.id : reading.json?.textAt(idFrom);
  // Operators and the journal see an id, so one that is a credential is not taken.
  const isSecret =
    found !== undefined &&
    (isToken(found) ||
      (location !== reading.location && found === JSON.stringify(lastSegmentOf(reading.location ?? ""))) ||
      (idFrom !== undefined && namesSecretMember(idFrom.slice(idFrom.lastIndexOf("/") + 1), secrets)));
  const id = isSecret ? undefined : found;

  const { status, headers, body } = reading.keep;
  const fits = body.whole && maxStoredResponse > 0 && body.bytes.length <= maxStoredResponse;
  const callerHeaders = typeof route.caller === "object" ? route.caller.headers : [];
  const head = { status, headers: headers.without((name) => !mayStoreHeader(name, callerHeaders)).flat };
  return {
    outcome: "applied",
    id,
    created: createdPaths(write, route, id, location).filter(isClean),
    response: fits ? keep(reading.keep, head, write.resource, context) : undefined,
    lost: late || context.delivery.isLost,
    deferred: reading.deferred,
  };
}

/** What it will mean that the caller has this answer. */
export function marksOf(result: Result, { parsed }: Context): Mark[] {
  if (result.outcome === "applied") return result.deferred ? [] : ["answered"];
  if (result.outcome === "not-applied" || !result.response) return [];
  // The tool has failed because its user said no, so the next equal call is a new question.
  return parsed?.declined?.() ? ["failed", "lifted"] : ["failed"];
}

function redirectIn({ status, headers }: Head, { request, channel }: Context): Redirect | undefined {
  const location = status === 302 || status === 303 ? headers.get("location") : undefined;
  if (!location) return undefined;
  const { upstream } = request.route;
  const basePath = basePathOf(upstream);
  const url = URL.parse(location, upstream.origin + basePath + request.target);
  if (url === null) return undefined;
  // Whoever says that the request was encrypted is believed: the doubt counts toward `applied`.
  const protocols = [request.headers, channel.upstreamHeaders()].flatMap((each) =>
    each.tokens("x-forwarded-proto"),
  );
  const wasPlain =
    upstream.protocol === "http:" &&
    !protocols.includes("https") &&
    !request.headers.get("origin")?.startsWith("https");
  const path = url.pathname.startsWith(`${basePath}/`) ? url.pathname.slice(basePath.length) : url.pathname;
  return { from: request.target, to: path + url.search, toHttps: wasPlain && url.protocol === "https:" };
}
