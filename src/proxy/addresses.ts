import { basePathOf } from "../config/values.ts";
import type { Request } from "../http/channel.ts";
import type { HeaderList } from "../http/message/header-list.ts";

// What goes wrong because the API does not know by which address its callers know it.

const ADDRESS_HEADERS = [
  ["location", "Location"],
  ["content-location", "Content-Location"],
];
const ORIGIN = /^(?:https?:)?\/\/[^/?#]*/i;

export const PRESERVE_HOST =
  "the API refused a request that is signed for, or comes from a page of, the gateway's own host name. " +
  "It was sent the API's own name as Host. Set preserveHost: true";

/** Makes an address of the API's name the gateway, or the caller would go around it. `originOf` gives the gateway's. */
export function pointAtGateway(headers: HeaderList, upstream: URL, originOf: () => string): void {
  for (const [name, spelling] of ADDRESS_HEADERS) {
    const address = headers.get(name);
    const rewritten = address && throughGateway(address, upstream, originOf);
    if (rewritten && rewritten !== address) headers.set(spelling, rewritten);
  }
}

/** Only the beginning changes, because the rest may be signed. */
function throughGateway(address: string, upstream: URL, originOf: () => string): string | undefined {
  const [origin = ""] = ORIGIN.exec(address) ?? [];
  // An API that trusts X-Forwarded-Proto joins the gateway's scheme to its own host.
  const host = origin && URL.parse(origin.replace(/^https?:/i, ""), upstream.origin)?.host;
  if (origin ? host !== upstream.host : !address.startsWith("/")) return undefined;
  const basePath = basePathOf(upstream);
  const path = address.slice(origin.length);
  const rest = path.slice(basePath.length);
  // The gateway cannot reach what lies outside the base path.
  if (!path.startsWith(basePath) || !/^([/?#]|$)/.test(rest)) return undefined;
  const target = rest.startsWith("/") ? rest : `/${rest}`;
  const own = (origin && URL.parse(originOf())?.origin) || "";
  // Without an origin before it, `//name` would be another host.
  return own === "" && /^\/[/\\]/.test(target) ? undefined : own + target;
}

/** Whether an answer looks like the API's complaint about a Host that is not the caller's. */
export function wantsCallersHost({ route, headers, target }: Request, status: number): boolean {
  if (route.preserveHost || (status !== 401 && status !== 403)) return false;
  const signed =
    /^AWS4-/.test(headers.get("authorization") ?? "") || /[?&]X-(Amz|Goog)-Signature=/i.test(target);
  if (signed || status === 401) return signed;
  const page = URL.parse(headers.get("origin") ?? "");
  return page !== null && page.host === headers.get("host")?.toLowerCase();
}
