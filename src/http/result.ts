import type { Failure, Outcome, Result } from "../engine/outcome.ts";
import { outcomeOfFailure } from "../engine/outcome.ts";
import type { Write } from "../engine/write.ts";
import type { Intent } from "../flow/intent.ts";
import { fitsStore, withError } from "../flow/result.ts";
import type { Head } from "./channel.ts";
import type { Exchange } from "./exchange.ts";
import type { Answer } from "./message/answer.ts";
import { resolveLocation } from "./message/location.ts";
import { outcomeOfAnswer, outcomeOfStatus, readsBody } from "./outcome.ts";
import { pays } from "./rest/payment.ts";
import type { Redirect } from "./rest/redirect.ts";
import { childPath } from "./rest/undo.ts";
import { idAndLocationOf, keepAnswer } from "./stored-answer.ts";

/** Returns the outcome that an answer's status and Location show, ignoring its body. */
export function outcomeByStatus(head: Head, exchange: Exchange): Outcome {
  return outcomeOfStatus(head.status, exchange.operation.route, redirectIn(head, exchange));
}

/** Returns the outcome if the head alone decides it, or undefined if the route needs the body too. */
export function outcomeOfHead(head: Head, exchange: Exchange): Outcome | undefined {
  const { route } = exchange.operation;
  return route.protocol === "http" && !readsBody(route) ? outcomeByStatus(head, exchange) : undefined;
}

/**
 * Returns a write's outcome and what to store of its answer. `late` is true if the caller has already been sent a 504.
 */
export function resultOf(received: Answer | Failure, write: Write, exchange: Exchange, late = false): Result {
  if ("sent" in received) return outcomeOfFailure(received);
  const { route, codec } = exchange.operation;
  const intent = exchange.parsed as Intent;
  const reading = codec.read(received, write);
  const judged = outcomeOfAnswer(received.status, redirectIn(received, exchange), reading, route);
  if (judged.outcome !== "applied") return withError(judged, reading, intent, exchange.log);

  const { keep: answer } = reading;
  const { id, location } = idAndLocationOf(reading, route);
  const fits = answer.body.whole && fitsStore(answer.body.bytes, route);
  return {
    outcome: "applied",
    id,
    // Only a 201's Location is taken as the new record's path. With a 202 or a redirect, it may name a status page.
    created:
      received.status === 201 && location && createdElsewhere(write, id, location) ? [location] : undefined,
    response: fits ? keepAnswer(answer, intent, exchange.log) : undefined,
    lost: late || exchange.delivery.isLost,
    deferred: reading.deferred,
  };
}

/**
 * A `POST /orders` that returns the id 7 usually creates `/orders/7`. Returns true if `location` is a different path.
 * The location must then be stored, so that a DELETE of it undoes the POST.
 */
function createdElsewhere(
  { operation, resource, undo }: Write,
  id: string | undefined,
  location: string,
): boolean {
  return (
    undo !== undefined && operation === "POST" && (id === undefined || location !== childPath(resource, id))
  );
}

function redirectIn({ status, headers }: Head, { request, channel, parsed }: Exchange): Redirect | undefined {
  const location = status === 302 || status === 303 ? headers.get("location") : undefined;
  if (!location) return undefined;
  const { upstream } = request.route;
  const resolved = resolveLocation(location, upstream, request.target);
  if (resolved === undefined) return undefined;
  const { url, path } = resolved;
  const protocols = [request.headers, channel.upstreamHeaders()].flatMap((each) =>
    each.tokens("x-forwarded-proto"),
  );
  // A header that says https is believed, even from an untrusted caller. If the header lies, a write that was only
  // redirected to https is recorded as applied, which causes no duplicate.
  const wasPlain =
    upstream.protocol === "http:" &&
    !protocols.includes("https") &&
    !request.headers.get("origin")?.startsWith("https");
  return {
    from: request.target,
    to: path + url.search,
    // A redirect from http to https suggests that the API did not run the write. That does not follow if the caller
    // already used https.
    toHttps: wasPlain && url.protocol === "https:",
    pays: () => pays(request.verb, parsed?.content.fields),
  };
}
