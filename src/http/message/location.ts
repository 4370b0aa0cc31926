import { basePathOf } from "../../config/values.ts";

export interface ResolvedLocation {
  readonly url: URL;
  /** The URL's path as the gateway's callers would write it, which is without the upstream's base path. */
  readonly path: string;
}

/** Resolves the Location header of the API's answer to a request for `target`. Returns undefined if it is no URL. */
export function resolveLocation(
  location: string,
  upstream: URL,
  target: string,
): ResolvedLocation | undefined {
  const basePath = basePathOf(upstream);
  const url = URL.parse(location, upstream.origin + basePath + target);
  if (url === null) return undefined;
  const { pathname } = url;
  return { url, path: pathname.startsWith(`${basePath}/`) ? pathname.slice(basePath.length) : pathname };
}
