import { parse as parseCookies } from "cookie";
import type { JwtRule } from "../../config/caller.ts";
import { FIRST_KEYING } from "../../config/former-defaults.ts";
import type { CallerSettings, Route } from "../../config/route.ts";
import type { Identity } from "../../engine/write.ts";
import { tenantOf } from "../../flow/intent.ts";
import { digest } from "../../util/digest.ts";
import type { Request } from "../channel.ts";
import type { HeaderList } from "../message/header-list.ts";
import { CREDENTIAL_HEADERS } from "../message/header-names.ts";
import { type Bearer, bearerNamedBy, tokenIn } from "./bearer.ts";
import { credentialsIn, present, proofIn } from "./credentials.ts";

/** No header has this name, so nothing that a caller sends can pass for it. */
const VERIFIED = "verified claim";

/** Hosts that are a way to a gateway, and name no site. */
const NO_SITE = /^([\d.]*|\[.*\]|localhost)$/;
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])(:\d*)?$/i;

/** By what the request shows, with no token verified. */
export function identify(request: Request, route: CallerSettings): Identity {
  const { headers, addresses } = request;
  const { caller: rule } = route;
  const callerOf = (parts: readonly string[]): string =>
    digest(parts.length > 0 ? parts : ["", ...addresses]);
  const ruleDecides =
    rule === "shared" || (rule !== undefined && named(headers, rule.headers, rule.cookies).length > 0);
  if (ruleDecides || route.keying === FIRST_KEYING) {
    const listed = listedCredentials(headers, rule);
    return withTenant(request, route, undefined, {
      caller: callerOf(listed),
      anonymous: listed.length === 0,
      // Where a token does not verify, it is part of the caller, and so may change.
      named: ruleDecides && jwtRuleOf(route) === undefined,
      secret: holdsSecret(listed) ? listed.join("\n") : undefined,
    });
  }

  const { usual, others, signed, secret } = credentialsIn(headers, route);
  // A header that only looks like a credential may be the same for all, so it does not replace the address.
  const parts = usual.length > 0 ? usual.concat(others) : ["", ...addresses, ...others];
  return withTenant(request, route, undefined, {
    caller: digest(parts),
    anonymous: usual.length + others.length === 0,
    signed,
    secret: secret ? parts.join("\n") : undefined,
  });
}

/** Takes a token at its word. That is enough to refuse a request, and never to answer one. */
export function presumeIdentity(request: Request, route: CallerSettings): Identity {
  const rule = jwtRuleOf(route);
  const token = rule && tokenIn(request.headers);
  const bearer = token && bearerNamedBy(token, rule);
  return bearer ? identifyBearer(request, route, bearer) : identify(request, route);
}

export function jwtRuleOf({ caller }: CallerSettings): JwtRule | undefined {
  return typeof caller === "object" ? caller.jwt : undefined;
}

/** The claims stand in for the token. Headers and cookies that the route names still tell callers apart. */
export function identifyBearer(
  request: Request,
  route: CallerSettings,
  { subject, tenant }: Bearer,
): Identity {
  const { headers = [], cookies = [] } = typeof route.caller === "object" ? route.caller : {};
  const others = headers.filter((name) => name !== "authorization");
  const caller = digest([VERIFIED, subject, ...named(request.headers, others, cookies)]);
  // The first release verified only tokens that came under this scheme.
  const wasUnverified =
    route.keying === FIRST_KEYING && !/^bearer/i.test(request.headers.get("authorization") ?? "");
  if (wasUnverified) return identify(request, route);
  return withTenant(request, route, tenant, { caller, anonymous: false, named: true });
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
  route: CallerSettings,
  claimed: string | undefined,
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

  // An MCP server refuses pages that it does not know, and a replay must not serve them in its place.
  const page =
    route.protocol === "mcp" && route.keying !== FIRST_KEYING
      ? present(headers, hasForeignHost(request) ? ["host", "origin"] : ["origin"])
      : [];
  const { anonymous, signed, secret } = who;
  const caller = page.length > 0 ? digest([who.caller, ...page]) : who.caller;
  return { tenant: tenantOf(parts, route, page), caller, anonymous, signed, named: who.named, secret };
}

/** Empty if the request has none of these headers. */
export function digestOfHeaders(headers: HeaderList, names: readonly string[]): string {
  const parts = present(headers, names);
  return parts.length === 0 ? "" : digest(parts);
}

/** What the route's rule names, or else the four usual headers, or else all cookies. */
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
