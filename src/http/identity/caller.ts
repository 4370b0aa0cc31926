import { parse as parseCookies } from "cookie";
import type { JwtRule } from "../../config/caller.ts";
import { FIRST_KEYING } from "../../config/former-defaults.ts";
import type { CallerSettings, Route } from "../../config/route.ts";
import type { Guest, Identity } from "../../engine/write.ts";
import { tenantOf } from "../../flow/intent.ts";
import { digest } from "../../util/digest.ts";
import type { Request } from "../channel.ts";
import { isBrowser } from "../message/browser.ts";
import type { HeaderList } from "../message/header-list.ts";
import { CREDENTIAL_HEADERS } from "../message/header-names.ts";
import { type Bearer, bearerNamedBy, tokenIn } from "./bearer.ts";
import { credentialsIn, present, proofIn } from "./credentials.ts";

/**
 * This label goes before a verified JWT claim in the hash that identifies a caller or a tenant. Headers go into the
 * same hash, labelled by their names. No header name has a space, so nobody can imitate a claim by sending a header.
 */
const VERIFIED = "verified claim";

/**
 * Matches IP addresses and localhost. As a Host, these only say how the gateway was reached, not which site is meant.
 */
const NO_SITE = /^([\d.]*|\[.*\]|localhost)$/;
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])(:\d*)?$/i;

/** Identifies the caller and the tenant from the request's headers and address, without verifying any token. */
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
      // `named` means that the caller keeps its identity when its credentials change. That is not so here if the route
      // identifies callers by JWT: this function hashes the whole token, so a renewed token looks like a new caller.
      named: ruleDecides && jwtRuleOf(route) === undefined,
      secret: holdsSecret(listed) ? listed.join("\n") : undefined,
    });
  }

  const { usual, others, signed, secret } = credentialsIn(headers, route);
  // The values in `others` only look like credentials, and may be the same for all callers. So without a `usual`
  // credential, such as Authorization, the client's IP address is added to tell callers apart.
  const parts = usual.length > 0 ? usual.concat(others) : ["", ...addresses, ...others];
  return withTenant(request, route, undefined, {
    caller: digest(parts),
    anonymous: usual.length + others.length === 0,
    signed,
    secret: secret ? parts.join("\n") : undefined,
  });
}

/**
 * Identifies the caller by its token's claims without verifying them. Anyone could forge those claims, so the result
 * may be used to refuse a request, but never to replay an answer, which might be another caller's.
 */
export function presumeIdentity(request: Request, route: CallerSettings): Identity {
  const rule = jwtRuleOf(route);
  const token = rule && tokenIn(request.headers);
  const bearer = token && bearerNamedBy(token, rule);
  return bearer ? identifyBearer(request, route, bearer) : identify(request, route);
}

export function jwtRuleOf({ caller }: CallerSettings): JwtRule | undefined {
  return typeof caller === "object" ? caller.jwt : undefined;
}

/**
 * Identifies the caller by its token's claims, so that it stays the same caller when the token is renewed. Any headers
 * and cookies that the route's `caller` rule lists are part of the identity too.
 */
export function identifyBearer(
  request: Request,
  route: CallerSettings,
  { subject, tenant }: Bearer,
): Identity {
  const { headers = [], cookies = [] } = typeof route.caller === "object" ? route.caller : {};
  const others = headers.filter((name) => name !== "authorization");
  const caller = digest([VERIFIED, subject, ...named(request.headers, others, cookies)]);
  // The gateway's first release verified only Bearer tokens, and identified a caller with a DPoP token by the token's
  // text. To find a write stored by that release (`FIRST_KEYING`), the caller must be identified in the same way.
  const wasUnverified =
    route.keying === FIRST_KEYING && !/^bearer/i.test(request.headers.get("authorization") ?? "");
  if (wasUnverified) return identify(request, route);
  return withTenant(request, route, tenant, { caller, anonymous: false, named: true });
}

/** Returns the site that a Host header names, or undefined for an IP address or localhost. */
export function siteOf(host: string): string | undefined {
  const name = host.toLowerCase().replace(/:\d*$/, "");
  return NO_SITE.test(name) ? undefined : name;
}

/**
 * Returns true if a request to a local MCP server has a Host other than loopback. Local MCP servers reject these
 * requests, which may come from a web page that has pointed its own domain at a loopback address (DNS rebinding).
 */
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

  // An MCP server checks a web page's Origin, but a replay never reaches the server. So Origin is part of the caller's
  // identity, which keeps one page from getting the replay of another's write.
  const page =
    route.protocol === "mcp" && route.keying !== FIRST_KEYING
      ? present(headers, hasForeignHost(request) ? ["host", "origin"] : ["origin"])
      : [];
  const { anonymous, signed, secret } = who;
  const caller = page.length > 0 ? digest([who.caller, ...page]) : who.caller;
  return { tenant: tenantOf(parts, route, page), caller, anonymous, signed, named: who.named, secret };
}

/** Returns a hash of the named headers, or an empty string if the request has none of them. */
export function digestOfHeaders(headers: HeaderList, names: readonly string[]): string {
  const parts = present(headers, names);
  return parts.length === 0 ? "" : digest(parts);
}

/**
 * Returns the headers and cookies that the route's `caller` rule lists, as alternating names and values. If it lists
 * none, returns the standard credential headers, such as Authorization.
 */
function listedCredentials(headers: HeaderList, rule: Route["caller"]): string[] {
  if (rule === "shared") return ["shared"];
  if (rule === undefined || rule.headers.length + rule.cookies.length === 0) {
    const found = present(headers, CREDENTIAL_HEADERS);
    // The whole Cookie header is the last resort, for a request with no standard credential header.
    return found.length > 0 ? found : present(headers, ["cookie"]);
  }
  // If the rule has `jwt`, only an unverified token gets here. The standard credential headers, such as Authorization,
  // are then included too, because they may carry that token. Otherwise requests with different tokens could count as
  // one caller.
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

/**
 * An anonymous caller's client program is identified by this many characters of a hash of its User-Agent. The hash is
 * kept short, because it is stored with each of that caller's writes.
 */
const PROGRAM_LENGTH = 8;

/**
 * Describes the client program of a caller without credentials. The description helps to tell anonymous callers apart
 * when they share an IP address. Returns undefined if the caller has credentials.
 */
export function guestOf({ anonymous }: Identity, headers: HeaderList): Guest | undefined {
  if (!anonymous) return undefined;
  const [agent = "", browses] = [headers.get("user-agent"), isBrowser(headers)];
  const program = agent || browses ? digest([agent, String(browses)]).slice(0, PROGRAM_LENGTH) : undefined;
  return { program, isBrowser: browses };
}
