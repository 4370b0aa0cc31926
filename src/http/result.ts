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
    // `created` holds the path of the new record, so that a later DELETE of that path is seen to undo this write. The
    // path comes from the Location header, but only if the status is 201. With a 202 or a redirect, Location may name
    // something else, such as a status page.
    created:
      received.status === 201 && location && createdElsewhere(write, id, location) ? [location] : undefined,
    response: fits ? keepAnswer(answer, intent, exchange.log) : undefined,
    lost: late || exchange.delivery.isLost,
    deferred: reading.deferred,
  };
}

/**
 * Returns true if a POST has created its record at a path that cannot be derived from its id. `POST /orders` with the
 * id 7 is assumed to create `/orders/7`. Any other path has to be stored, so that a later DELETE of it is recognised as
 * undoing the POST.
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
  // A redirect to the https form of the request's own URL can mean two things. If the caller used http, the API only
  // demands https and did not run the write, so a retry may be sent. If the caller already used https, the write may
  // have run.
  // Headers tell which scheme the caller used. A header that says "https" is believed even from an untrusted sender. At
  // worst, a false header makes the write count as applied, which cannot cause a duplicate.
  const protocols = [request.headers, channel.upstreamHeaders()].flatMap((each) =>
    each.tokens("x-forwarded-proto"),
  );
  const wasPlain =
    upstream.protocol === "http:" &&
    !protocols.includes("https") &&
    !request.headers.get("origin")?.startsWith("https");
  return {
    from: request.target,
    to: path + url.search,
    toHttps: wasPlain && url.protocol === "https:",
    pays: () => pays(request.verb, parsed?.content.fields),
  };
}
