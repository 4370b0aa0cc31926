import { randomUUID } from "node:crypto";
import { linkName, linksMatching } from "../config/route-pattern.ts";
import type { Route } from "../config/routes.ts";
import { tracksAnswers } from "../core/answered.ts";
import { maskCredentials } from "../core/mask.ts";
import type { Ms } from "../core/policy.ts";
import { verbOf } from "../core/verbs.ts";
import { locate, type OtherViews, type Write } from "../core/write.ts";
import type { Request } from "../message/channel.ts";
import { digestOf } from "../message/probe-params.ts";
import { saysRetry } from "../message/request-id.ts";
import { type Body, valueOfLazy } from "../protocols/inspect/content.ts";
import { type Identify, type ParsedWrite, refused } from "../protocols/protocol.ts";
import type { Context, GuardDeps } from "./context.ts";
import { digestOfHeaders, presumeIdentity } from "./identity/caller.ts";

/** Turns a request into what the gate judges. */
export function writeOf(request: Request, arrivedAt: Ms, parsed: ParsedWrite, views?: OtherViews): Write {
  const { method, target, headers, verb } = request;
  const { identity, content, operation } = parsed;
  const { print, requestId, probeParams } = content;
  const { route } = operation;
  const repeat = headers.tokens("write-repeat");
  const masked = maskCredentials(print.resource, route.secrets);
  return locate(
    {
      tenant: identity.tenant,
      caller: identity.caller,
      anonymous: identity.anonymous,
      signed: identity.signed,
      named: identity.named,
      legacy: identity.legacy,
      operation: method,
      action: parsed.action,
      idSpansActions: parsed.idSpansActions,
      resource: print.resource,
      shownResource: (request.origin ?? "") + masked,
      route: route.name,
      contentKey: print.key,
      holdsSecret: content.holdsSecret || masked !== print.resource,
      blank: print.blank,
      form: content.form,
      // A tool's call is all in its body.
      headers: parsed.action === undefined ? digestOfHeaders(headers, route.keyHeaders) : "",
      requestId: requestId ?? randomUUID(),
      idIsNewKind: parsed.idIsNewKind === true,
      minted: requestId === undefined,
      quoted: headers.get("idempotency-key")?.startsWith('"'),
      repeat: repeat.includes("true") || (repeat.includes("false") ? false : undefined),
      session: parsed.call?.session,
      call: parsed.call?.call,
      gist: parsed.call?.gist,
      clues: probeParams && digestOf(probeParams),
      saysRetry: tracksAnswers(route) && saysRetry(headers),
      arrivedAt,
      verb,
      fields: () => valueOfLazy(content.fields) ?? [],
      undoes: linksMatching(route.undoLinks, method, target),
      undoneBy: route.undoneBy.map((link) => linkName(link, route.pattern, target)),
      policy: route,
      rules: request.route.rules,
    },
    views,
  );
}

/** The request as gateways with these routes would see it: as this caller's, and as that of whom they take it for. */
export async function otherViewsOf(
  { protocols, identifier }: GuardDeps,
  { request, body, operation, arrivedAt }: Context,
  routes: readonly Route[],
): Promise<OtherViews> {
  const identify: Identify = ({ tenantHost, api, protocol }) =>
    identifier.identify(request, { ...operation.route, tenantHost, api, protocol });
  await protocols.loadFor(routes);
  const counterparts: Write[] = [];
  const formerSelves: Write[] = [];
  for (const route of routes) {
    const verb = request.method === "POST" && route.protocol === "http" ? verbOf(request.target) : undefined;
    const seen = { ...request, route, verb };
    const parsed = await protocols
      .of(route)
      .parse(seen, body as Body, identify)
      .catch((error: unknown) => refused(operation, error));
    if (parsed.kind !== "write") continue;
    if (route.rules !== request.route.rules) counterparts.push(writeOf(seen, arrivedAt, parsed));
    if (route.callerRules === request.route.callerRules) continue;
    const { secrets, ownUpstreamId } = request.route;
    const identity = presumeIdentity(request, { ...parsed.operation.route, secrets, ownUpstreamId });
    formerSelves.push(writeOf(seen, arrivedAt, { ...parsed, identity }));
  }
  return { counterparts, formerSelves };
}
