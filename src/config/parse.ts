import { distance } from "fastest-levenshtein";
import type { z } from "zod";
import { routeOptions } from "./route-options.ts";
import { type Config, settingsSchema } from "./schema.ts";

/** A setting is wrong. The message names the place and the fix, one fault a line. */
export class SettingsError extends Error {
  override readonly name = "SettingsError";
}

export type SettingPath = readonly PropertyKey[];

/** Where the setting at this path was given, such as `gate.yaml:12` or `WRITEGATE_LEASE`. */
export type Whereabouts = (path: SettingPath) => string | undefined;

const TOP_NAMES = Object.keys(settingsSchema.shape);
const ROUTE_NAMES = Object.keys(routeOptions.shape);
const INNER_NAMES: Record<string, string[]> = {
  tls: ["cert", "key"],
  cors: ["origins", "credentials"],
  journal: ["arguments"],
  probe: ["get", "idFrom", "absent", "after"],
  caller: ["headers", "cookies", "jwt"],
  jwt: ["jwks", "issuer", "audience", "claim", "tenantClaim"],
  admin: ["listen", "token"],
  defaults: ROUTE_NAMES,
  routes: ["match", ...ROUTE_NAMES],
};

export function parseSettings(settings: unknown, whereabouts: Whereabouts = () => undefined): Config {
  const parsed = settingsSchema.safeParse(settings);
  if (parsed.success) return parsed.data;
  const lines = parsed.error.issues.flatMap(faultsOf).map(([path, fix]) => {
    return [whereabouts(path), nameOf(path), fix].filter(Boolean).join(": ");
  });
  throw new SettingsError(lines.join("\n"));
}

/** The value itself is never repeated, because it may hold a credential. */
function faultsOf(issue: z.core.$ZodIssue): [SettingPath, string][] {
  if (issue.code !== "unrecognized_keys") return [[issue.path, issue.message]];
  return issue.keys.map((name) => [[...issue.path, name], `no such setting. ${advice(issue.path, name)}`]);
}

function advice(parent: SettingPath, name: string): string {
  if (parent.length === 0 && ROUTE_NAMES.includes(name)) return "Put it under defaults, or in a route";
  if (parent.length > 0 && TOP_NAMES.includes(name)) return "Put it at the top level";
  const known =
    parent.length === 0
      ? TOP_NAMES
      : (INNER_NAMES[String(parent.findLast((step) => typeof step === "string"))] ?? []);
  const gap = (candidate: string): number => distance(candidate.toLowerCase(), name.toLowerCase());
  const [nearest] = known.toSorted((a, b) => gap(a) - gap(b));
  return nearest && gap(nearest) <= 2 ? `Did you mean ${nearest}?` : "See docs/settings.md";
}

function nameOf(path: SettingPath): string {
  return path
    .map((step, index) => (typeof step === "number" ? `[${step}]` : `${index ? "." : ""}${String(step)}`))
    .join("");
}
