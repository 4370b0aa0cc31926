import type { Route } from "../config/route.ts";
import { linkName, linksMatching } from "../config/route-pattern.ts";
import type { Ms } from "../engine/policy.ts";
import { tracksAnswers } from "../engine/rules/answered.ts";
import type { Rekeyings, Write } from "../engine/write.ts";
import type { Intent } from "../flow/intent.ts";
import { rekeyingsOf, writeOf } from "../flow/intent.ts";
import type { Body } from "./body/body.ts";
import type { Request } from "./channel.ts";
import { verbOfRequest } from "./channel.ts";
import type { Exchange, HttpServices } from "./exchange.ts";
import { digestOfHeaders, guestOf, presumeIdentity } from "./identity/caller.ts";
import { saysRetry } from "./message/request-id.ts";
import type { Identify } from "./protocol.ts";
import { refused } from "./protocol.ts";
import { RestUndo } from "./rest/undo.ts";

/** Turns an HTTP request into the `Write` that the engine judges. */
export function writeOfRequest(
  request: Request,
  arrivedAt: Ms,
  intent: Intent,
  rekeyings?: Rekeyings,
  receipt?: Write["receipt"],
): Write {
  const { method, headers } = request;
  const { route } = intent.operation;
  const repeat = headers.tokens("write-repeat");
  // Only MCP tool calls and GraphQL mutations have an `action`. What they do depends on the body alone, so they skip
  // `keyHeaders` and the URL-based undo rules.
  const isPlain = intent.action === undefined;
  const arrival = {
    operation: method,
    arrivedAt,
    keyScheme: request.route.keyScheme,
    origin: request.origin,
    variant: isPlain ? digestOfHeaders(headers, route.keyHeaders) : "",
    quoted: headers.get("idempotency-key")?.startsWith('"'),
    repeat: repeat.includes("true") || (repeat.includes("false") ? false : undefined),
    saysRetry: tracksAnswers(route) && saysRetry(headers),
    // Several callers without credentials may share one address, so `guest` holds a hash of the User-Agent to help tell
    // them apart. It is left out in two cases. MCP callers are told apart by their sessions. An outgoing `fetch` has
    // only one caller, which is this program.
    guest:
      route.protocol === "mcp" || request.origin !== undefined
        ? undefined
        : guestOf(intent.identity, headers),
    undo: isPlain ? undoOf(request, intent) : undefined,
    receipt,
  };
  return writeOf(intent, arrival, rekeyings);
}

function undoOf(
  { method, target, verb }: Request,
  { identity, content, operation: { route } }: Intent,
): RestUndo {
  return new RestUndo({
    tenant: identity.tenant,
    caller: identity.caller,
    operation: method,
    resource: content.print.resource,
    policy: route,
    verb,
    fields: content.fields,
    hasBody: !(content.form ?? content.print).blank,
    undoes: linksMatching(route.undoLinks, method, target),
    undoneBy: route.undoneBy.map((link) => linkName(link, route.pattern, target)),
  });
}

/**
 * The store may hold writes from gateways whose settings give the same request different keys. `routes` holds those
 * settings. This function computes the request's keys under each of them, so that a retry still finds its first
 * attempt.
 */
export async function rekeyingsOfRequest(
  { protocols, identifier }: HttpServices,
  { request, body, operation, arrivedAt }: Exchange,
  routes: readonly Route[],
): Promise<Rekeyings> {
  const identify: Identify = ({ tenantHost, api, protocol, keying }) =>
    identifier.identify(request, { ...operation.route, tenantHost, api, protocol, keying });
  await protocols.loadFor(routes);
  return rekeyingsOf(request.route, routes, async (route, asFormerIdentity) => {
    const verb = verbOfRequest(request.method, request.target, route);
    const seen = { ...request, route, verb };
    const parsed = await protocols
      .of(route)
      .parse(seen, body as Body, identify)
      .catch((error: unknown) => refused(operation, error));
    if (parsed.kind !== "write") return undefined;
    const { secrets, ownUpstreamId } = request.route;
    const identity = asFormerIdentity
      ? presumeIdentity(request, { ...parsed.operation.route, secrets, ownUpstreamId })
      : parsed.identity;
    return writeOfRequest(seen, arrivedAt, { ...parsed, identity });
  });
}
