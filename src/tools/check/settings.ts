import { readPem } from "../../config/pem.ts";
import { matches, type RoutePattern } from "../../config/route-pattern.ts";
import { Routes } from "../../config/routes.ts";
import type { Config } from "../../config/schema.ts";
import { ProxySettings } from "../../proxy/settings.ts";

/**
 * Reads the files and environment variables that the settings name, as the gateway does at startup. Throws a
 * SettingsError if one cannot be used.
 */
export function readNamedFiles(config: Config): void {
  const { storeCa, store } = config;
  new ProxySettings(config, new Routes(config));
  if (storeCa && typeof store !== "string") readPem("storeCa", storeCa);
}

/**
 * Returns a warning for each route that can never match, because a wider route comes first and the first match wins.
 */
export function hiddenRoutes({ routes }: Config): string[] {
  return routes.flatMap(({ match }, at) => {
    const wider = routes.slice(0, at).find((earlier) => covers(earlier.match, match));
    return wider ? `${match.name} is never reached, because ${wider.match.name} comes before it` : [];
  });
}

function covers(wider: RoutePattern, { method, segments }: RoutePattern): boolean {
  // A trailing * may match nothing, so `/orders/*` also matches `/orders`. To cover such a route, `wider` must match
  // the path both with and without the last segment.
  const paths = segments.at(-1) === "*" ? [segments.slice(0, -1), segments] : [segments];
  return paths.every((path) => matches(wider, method, path));
}
