import { basePathOf } from "../config/values.ts";
import type { Request } from "../http/channel.ts";
import type { HeaderList } from "../http/message/header-list.ts";

// Callers use the gateway's address, but the API knows only its own. This file rewrites the API's address in answers,
// and detects when the API rejects a request because the gateway replaced its Host header.

const ADDRESS_HEADERS = [
  ["location", "Location"],
  ["content-location", "Content-Location"],
];
const ORIGIN = /^(?:https?:)?\/\/[^/?#]*/i;

export const PRESERVE_HOST =
  "the API refused a request that is signed for, or comes from a page of, the gateway's own host name. " +
  "It was sent the API's own name as Host. Set preserveHost: true";

/**
 * Rewrites Location and Content-Location to point at the gateway, because a caller that follows them would otherwise
 * bypass it. `originOf` returns the gateway's origin.
 */
export function pointAtGateway(headers: HeaderList, upstream: URL, originOf: () => string): void {
  for (const [name, spelling] of ADDRESS_HEADERS) {
    const address = headers.get(name);
    const rewritten = address && throughGateway(address, upstream, originOf);
    if (rewritten && rewritten !== address) headers.set(spelling, rewritten);
  }
}

/**
 * Turns a URL of the API into the URL that reaches it through the gateway, or returns undefined if there is none. Only
 * the origin and the base path are changed, because the rest may carry a signature.
 */
function throughGateway(address: string, upstream: URL, originOf: () => string): string | undefined {
  const [origin = ""] = ORIGIN.exec(address) ?? [];
  // Only the hosts are compared, not the schemes. An API that trusts X-Forwarded-Proto builds its URLs from its own
  // host but the gateway's scheme, such as `https://api:8080` although it serves plain http.
  const host = origin && URL.parse(origin.replace(/^https?:/i, ""), upstream.origin)?.host;
  if (origin ? host !== upstream.host : !address.startsWith("/")) return undefined;
  const basePath = basePathOf(upstream);
  const path = address.slice(origin.length);
  const rest = path.slice(basePath.length);
  // An address outside the upstream's base path is left alone, because it cannot be reached through the gateway.
  if (!path.startsWith(basePath) || !/^([/?#]|$)/.test(rest)) return undefined;
  const target = rest.startsWith("/") ? rest : `/${rest}`;
  const own = (origin && URL.parse(originOf())?.origin) || "";
  // If the rewritten URL would be relative and start with `//`, the original is kept. A client would read `//name` as a
  // host, not a path.
  return own === "" && /^\/[/\\]/.test(target) ? undefined : own + target;
}

/** Returns true if a 401 or 403 is probably caused by the gateway having replaced the caller's Host header. */
export function wantsCallersHost({ route, headers, target }: Request, status: number): boolean {
  if (route.preserveHost || (status !== 401 && status !== 403)) return false;
  const signed =
    /^AWS4-/.test(headers.get("authorization") ?? "") || /[?&]X-(Amz|Goog)-Signature=/i.test(target);
  if (signed || status === 401) return signed;
  const page = URL.parse(headers.get("origin") ?? "");
  return page !== null && page.host === headers.get("host")?.toLowerCase();
}
