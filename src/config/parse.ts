import type { z } from "zod";
import { nearestTo } from "./nearest.ts";
import { type RouteOptions, routeOptions } from "./route-options.ts";
import { type Config, settingsSchema } from "./schema.ts";

/** The settings are invalid. The message has one line for each mistake, saying where it is and how to fix it. */
export class SettingsError extends Error {
  override readonly name = "SettingsError";
}

export type SettingPath = readonly PropertyKey[];

/** Returns where the setting at a path was given, such as `gate.yaml:12` or `WRITEGATE_LEASE`. */
export type Locator = (path: SettingPath) => string | undefined;

const TOP_NAMES = Object.keys(settingsSchema.shape);
const ROUTE_NAMES = Object.keys(routeOptions.shape);
const INNER_NAMES: Record<string, string[]> = {
  tls: ["cert", "key"],
  upstreamTls: ["cert", "key"],
  storeTls: ["cert", "key"],
  cors: ["origins", "credentials"],
  journal: ["arguments"],
  secrets: ["names", "paths"],
  probe: ["get", "tool", "arguments", "idFrom", "absent", "after", "headers", "seesAll"],
  receipts: ["env"],
  breaker: ["after", "pause"],
  caller: ["headers", "cookies", "jwt"],
  jwt: ["jwks", "issuer", "audience", "claim", "tenantClaim"],
  admin: ["listen", "token", "tokens"],
  defaults: ROUTE_NAMES,
  routes: ["match", "upstream", "receipts", ...ROUTE_NAMES],
};

export function parseSettings(settings: unknown, locator: Locator = () => undefined): Config {
  const parsed = settingsSchema.safeParse(settings);
  const faults = parsed.success ? strayTools(parsed.data) : parsed.error.issues.flatMap(faultsOf);
  if (parsed.success && faults.length === 0) return parsed.data;
  const lines = faults.map(([path, fix]) => {
    return [locator(path), nameOf(path), fix].filter(Boolean).join(": ");
  });
  throw new SettingsError(lines.join("\n"));
}

/**
 * Returns a fault for each `tools` or `probe.tool` option that is set without `protocol: mcp`. Under any other
 * protocol, these options would silently do nothing.
 */
function strayTools({ defaults, routes }: Config): [SettingPath, string][] {
  const fix = "set protocol: mcp, without which there are no tools";
  const speaksMcp = ({ protocol = defaults.protocol }: RouteOptions): boolean => protocol === "mcp";
  const faults = routes.flatMap((route, index): [SettingPath, string][] =>
    route.tools && !speaksMcp(route) ? [[["routes", index, "tools"], fix]] : [],
  );
  const probeFix = "set protocol: mcp, or probe a URL with get";
  for (const [index, route] of routes.entries())
    if (route.probe?.tool && !speaksMcp(route)) faults.push([["routes", index, "probe", "tool"], probeFix]);
  if (defaults.probe?.tool && ![defaults, ...routes].some(speaksMcp))
    faults.push([["defaults", "probe", "tool"], probeFix]);
  if (defaults.tools && ![defaults, ...routes].some(speaksMcp)) faults.push([["defaults", "tools"], fix]);
  return faults;
}

/** Turns a Zod issue into paths and messages. The messages never quote the value, because it may hold a credential. */
function faultsOf(issue: z.core.$ZodIssue): [SettingPath, string][] {
  if (issue.code !== "unrecognized_keys") return [[issue.path, issue.message]];
  return issue.keys.map((name) => [[...issue.path, name], `no such setting. ${advice(issue.path, name)}`]);
}

function advice(parent: SettingPath, name: string): string {
  if (parent[0] !== "routes" && nearestTo(name, ["receipts"], 2))
    return 'Put receipts in a route. To cover all writes, use one with match: "* /*"';
  if (parent.length === 0 && ROUTE_NAMES.includes(name)) return "Put it under defaults, or in a route";
  if (parent.length > 0 && TOP_NAMES.includes(name)) return "Put it at the top level";
  const ofTool = parent.at(-2) === "tools";
  if (ofTool && ROUTE_NAMES.includes(name)) return "Put it in the route";
  const holder = ofTool ? "routes" : String(parent.findLast((step) => typeof step === "string"));
  const known = parent.length === 0 ? TOP_NAMES : (INNER_NAMES[holder] ?? []);
  const nearest = nearestTo(name, known, 2);
  return nearest ? `Did you mean ${nearest}?` : "See docs/settings.md";
}

function nameOf(path: SettingPath): string {
  return path
    .map((step, index) => (typeof step === "number" ? `[${step}]` : `${index ? "." : ""}${String(step)}`))
    .join("");
}
