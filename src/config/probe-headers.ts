import { SettingsError } from "./parse.ts";
import type { KeySettings, Route } from "./route.ts";
import type { Routes } from "./routes.ts";

const HEADER_VALUE = /^[ -~]+$/;

/** Whether the gateway probes this route's unknown writes in the background, without waiting for a retry. */
export function hasOwnProbe({ probe, mode, ownUpstreamId }: Route, routes: Routes): boolean {
  // A background probe has no request to take credentials from, so it needs its own in `probe.headers`.
  if (probe?.headers === undefined || mode !== "enforce") return false;
  // A probe that is inherited from `defaults` has credentials for the default upstream. They must not be sent to a
  // route's own upstream, which is a different API.
  return ownUpstreamId === undefined || !probesOf(routes.unmatched("POST")).includes(probe);
}

function probesOf(route: Route): Route["probe"][] {
  return [route, ...(route.toolRoutes?.named.values() ?? [])].map(({ probe }) => probe);
}

/**
 * Returns a probe's headers as a flat list of names and values. A value may come from an environment variable. It is
 * read only here, so that the secret is never part of the parsed settings, which can reach the log or the store.
 */
export function readProbeHeaders({ probe, name = "defaults" }: KeySettings): string[] {
  return Object.entries(probe?.headers ?? {}).flatMap(([header, source]) => {
    const value = typeof source === "string" ? source : process.env[source.env]?.trim();
    if (value && HEADER_VALUE.test(value)) return [header, value];
    const fix = typeof source === "string" ? "use" : `set the variable ${source.env} to`;
    throw new SettingsError(
      `${name}: probe.headers.${header}: ${fix} the header's whole value, in printable ASCII`,
    );
  });
}

/** Throws a SettingsError if the variable for a probe's header is missing or invalid. */
export function checkProbeHeaders(routes: Routes): void {
  for (const route of routes.all()) readProbeHeaders(route);
}
