import { parse as parseCookies } from "cookie";
import type { JwtRule } from "../../config/caller.ts";
import type { Route } from "../../config/routes.ts";
import { CREDENTIAL_HEADERS } from "../../core/disclose.ts";
import { digest, type Identity } from "../../core/write.ts";
import type { Request } from "../../message/channel.ts";
import type { HeaderList } from "../../message/header-list.ts";
import { type Bearer, bearerNamedBy, tokenIn } from "./bearer.ts";
import { credentialsIn, present, proofIn } from "./credentials.ts";

/** No header has these names, so nothing that a caller sends can pass for them. */
const VERIFIED = "verified claim";
const API = "the api";
const UPSTREAM = "the upstream";

/** Hosts that are a way to a gateway, and name no site. */
const NO_SITE = /^([\d.]*|\[.*\]|localhost)$/;
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])(:\d*)?$/i;

/** By what the request shows, with no token verified. */
export function identify(request: Request, route: Route): Identity {
  const { headers, addresses } = request;
  const { caller: rule } = route;
  const listed = listedCredentials(headers, rule);
  const callerOf = (parts: readonly string[]): string =>
    digest(parts.length > 0 ? parts : ["", ...addresses]);
  const legacyCaller = callerOf(listed);
  const ruleDecides =
    rule === "shared" || (rule !== undefined && named(headers, rule.headers, rule.cookies).length > 0);
  if (ruleDecides) {
    const secret = holdsSecret(listed) ? listed.join("\n") : undefined;
    return withTenant(request, route, undefined, legacyCaller, {
      caller: legacyCaller,
      anonymous: false,
      // Where a token does not verify, it is part of the caller, and so may change.
      named: jwtRuleOf(route) === undefined,
      secret,
    });
  }

  const { usual, others, signed, secret } = credentialsIn(headers, route);
  // A header that only looks like a credential may be the same for all, so it does not replace the address.
  const parts = usual.length > 0 ? usual.concat(others) : ["", ...addresses, ...others];
  const isListed = parts.length === listed.length && parts.every((part, at) => part === listed[at]);
  return withTenant(request, route, undefined, legacyCaller, {
    caller: isListed ? legacyCaller : digest(parts),
    anonymous: usual.length + others.length === 0,
    signed,
    secret: secret ? parts.join("\n") : undefined,
  });
}

/** Takes a token at its word. That is enough to refuse a request, and never to answer one. */
export function presumeIdentity(request: Request, route: Route): Identity {
  const rule = jwtRuleOf(route);
  const token = rule && tokenIn(request.headers);
  const bearer = token && bearerNamedBy(token, rule);
  return bearer ? identifyBearer(request, route, bearer) : identify(request, route);
}

export function jwtRuleOf({ caller }: Route): JwtRule | undefined {
  return typeof caller === "object" ? caller.jwt : undefined;
}

/** The claims stand in for the token. Headers and cookies that the route names still tell callers apart. */
export function identifyBearer(request: Request, route: Route, { subject, tenant }: Bearer): Identity {
  const { headers = [], cookies = [] } = typeof route.caller === "object" ? route.caller : {};
  const others = headers.filter((name) => name !== "authorization");
  const caller = digest([VERIFIED, subject, ...named(request.headers, others, cookies)]);
  const identity = withTenant(request, route, tenant, caller, { caller, anonymous: false, named: true });
  if (/^bearer/i.test(request.headers.get("authorization") ?? "")) return identity;
  const unverified = identify(request, route);
  return {
    ...identity,
    legacy: unverified.legacy ?? { tenant: unverified.tenant, caller: unverified.caller },
  };
}

/** Undefined for a Host that names none. */
export function siteOf(host: string): string | undefined {
  const name = host.toLowerCase().replace(/:\d*$/, "");
  return NO_SITE.test(name) ? undefined : name;
}

/** A page on any site can reach a loopback port, under a name of its own. So a local MCP server checks the name. */
export function hasForeignHost({ headers, route }: Request): boolean {
  return route.isLocalMcp && !LOOPBACK.test(headers.get("host") ?? "localhost");
}

function withTenant(
  request: Request,
  route: Route,
  claimed: string | undefined,
  legacyCaller: string,
  who: Omit<Identity, "tenant">,
): Identity {
  const { headers } = request;
  const parts = present(headers, route.tenantHeaders);
  if (route.tenantHost) {
    const host = headers.get("host")?.toLowerCase() ?? "";
    const name = route.tenantHost === "whole" ? host : siteOf(host);
    if (name !== undefined) parts.push("host", name);
  }
  const place = request.origin ?? request.site;
  if (place !== undefined) parts.push("host", place);
  if (claimed !== undefined) parts.push(VERIFIED, claimed);
  if (route.api !== undefined) parts.push(API, route.api);
  if (route.ownUpstreamId !== undefined) parts.push(UPSTREAM, route.ownUpstreamId);
  const legacyTenant = parts.length === 0 ? "" : digest(parts);

  // An MCP server refuses pages that it does not know, and a replay must not serve them in its place.
  const page =
    route.protocol === "mcp"
      ? present(headers, hasForeignHost(request) ? ["host", "origin"] : ["origin"])
      : [];
  const legacy = { tenant: legacyTenant, caller: legacyCaller };
  if (page.length > 0)
    return { ...who, tenant: digest([...parts, ...page]), caller: digest([who.caller, ...page]), legacy };
  const { caller, anonymous, signed, secret } = who;
  return {
    tenant: legacyTenant,
    caller,
    anonymous,
    signed,
    named: who.named,
    secret,
    legacy: caller === legacyCaller ? undefined : legacy,
  };
}

/** Empty if the request has none of these headers. */
export function digestOfHeaders(headers: HeaderList, names: readonly string[]): string {
  const parts = present(headers, names);
  return parts.length === 0 ? "" : digest(parts);
}

/** What the route's rule names, or else the four usual headers, or else all cookies. Format 1 knows a caller by these. */
function listedCredentials(headers: HeaderList, rule: Route["caller"]): string[] {
  if (rule === "shared") return ["shared"];
  if (rule === undefined || rule.headers.length + rule.cookies.length === 0) {
    const found = present(headers, CREDENTIAL_HEADERS);
    return found.length > 0 ? found : present(headers, ["cookie"]);
  }
  // Two tokens that do not verify are two callers, whatever else they come with.
  const names = rule.jwt ? [...new Set([...CREDENTIAL_HEADERS, ...rule.headers])] : rule.headers;
  return named(headers, names, rule.cookies);
}

function named(headers: HeaderList, names: readonly string[], cookies: readonly string[]): string[] {
  const parts = present(headers, names);
  if (cookies.length === 0) return parts;
  const jar = parseCookies(headers.all("cookie").join("; "));
  return parts.concat(cookies.toSorted().flatMap((name) => (jar[name] ? [`cookie ${name}`, jar[name]] : [])));
}

function holdsSecret(parts: readonly string[]): boolean {
  return parts.some(
    (name, at) =>
      at % 2 === 0 && (name.startsWith("cookie") || proofIn(name, parts[at + 1] ?? "") === "secret"),
  );
}
