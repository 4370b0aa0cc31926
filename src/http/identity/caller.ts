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
 * Labels a verified JWT claim in an identity's hash. No header name can have a space, so a caller cannot forge the
 * label.
 */
const VERIFIED = "verified claim";

/** Matches IP addresses and localhost, which are only ways to reach a gateway and do not name a site. */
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
      // `named` is false under a JWT rule, because the unverified token is part of the hash, and so a new token gives a
      // new caller.
      named: ruleDecides && jwtRuleOf(route) === undefined,
      secret: holdsSecret(listed) ? listed.join("\n") : undefined,
    });
  }

  const { usual, others, signed, secret } = credentialsIn(headers, route);
  // A header that only looks like a credential may be the same for all callers, so the address is hashed along with it.
  const parts = usual.length > 0 ? usual.concat(others) : ["", ...addresses, ...others];
  return withTenant(request, route, undefined, {
    caller: digest(parts),
    anonymous: usual.length + others.length === 0,
    signed,
    secret: secret ? parts.join("\n") : undefined,
  });
}

/**
 * Identifies the caller by its token's claims without verifying them. The result may be used to refuse a request, but
 * never to replay an answer.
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
 * Identifies the caller by a token's claims instead of its text, together with the headers and cookies that the route
 * names.
 */
export function identifyBearer(
  request: Request,
  route: CallerSettings,
  { subject, tenant }: Bearer,
): Identity {
  const { headers = [], cookies = [] } = typeof route.caller === "object" ? route.caller : {};
  const others = headers.filter((name) => name !== "authorization");
  const caller = digest([VERIFIED, subject, ...named(request.headers, others, cookies)]);
  // The first release verified only Bearer tokens, and identified a DPoP caller by the token's text. The same is done
  // here when a request is keyed to match that release's records.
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
 * Returns true if a request to a local MCP server has a Host other than loopback. Such servers reject it, because it
 * may come from a web page that has pointed its own domain at a loopback address (DNS rebinding).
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

  // An MCP server rejects requests from web origins that it does not know. The origin is part of the identity, so that
  // such a page cannot get a replay instead.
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
 * Returns the credentials that the route's `caller` rule names, or else the four usual credential headers, or else all
 * cookies.
 */
function listedCredentials(headers: HeaderList, rule: Route["caller"]): string[] {
  if (rule === "shared") return ["shared"];
  if (rule === undefined || rule.headers.length + rule.cookies.length === 0) {
    const found = present(headers, CREDENTIAL_HEADERS);
    return found.length > 0 ? found : present(headers, ["cookie"]);
  }
  // The credential headers are included, so that two unverified tokens are two callers even if the named headers are
  // equal.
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
 * The length of the hash of the User-Agent of a guest (a caller without credentials). It is short, because it is stored
 * with each of the guest's writes.
 */
const PROGRAM_LENGTH = 8;

/** Describes the client program of a caller without credentials. Returns undefined if the caller has credentials. */
export function guestOf({ anonymous }: Identity, headers: HeaderList): Guest | undefined {
  if (!anonymous) return undefined;
  const [agent = "", browses] = [headers.get("user-agent"), isBrowser(headers)];
  const program = agent || browses ? digest([agent, String(browses)]).slice(0, PROGRAM_LENGTH) : undefined;
  return { program, isBrowser: browses };
}
