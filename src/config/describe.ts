import { resolve } from "node:path";
import { maskCredentials } from "../secrets/mask.ts";
import type { ReceiptsAddress } from "./receipts.ts";
import type { Route } from "./route.ts";
import { mayWrite } from "./route-pattern.ts";
import type { Routes } from "./routes.ts";
import type { Config } from "./schema.ts";
import { formatDuration } from "./values.ts";

const DURATIONS = [
  "window",
  "answeredWindow",
  "unknownWindow",
  "retention",
  "unknownRetention",
  "timeout",
  "wait",
];
const HEADLINE_OPTIONS = [
  "mode",
  "window",
  "unknownWindow",
  "retention",
  "others",
  "onDuplicate",
  "onUnknown",
  "preset",
  "breaker",
];

/** Returns the first lines of the log, which show the address, the store and the policy in force. */
export function describe(config: Config, routes: Routes, url: string): string {
  return `writegate listening on ${url}\n${describeSettings(config, routes)}`;
}

export function describeSettings(config: Config, routes: Routes): string {
  const store = typeof config.store === "string" ? resolve(config.store) : config.store.shown;
  const unmatched = routes.unmatched("POST");
  const usual = unmatched.toolRoutes?.others ?? unmatched;
  const noWindow = routes.unmatched("PUT").window === usual.window ? "" : " (window 0 for PUT and DELETE)";
  const routeLines = config.routes.map(({ match, ...own }) => {
    const mode = config.observe && own.mode === "enforce" ? { mode: "observe" } : {};
    const replays = own.protocol === "mcp" && { onDuplicate: config.defaults.onDuplicate ?? "replay" };
    const upstream = own.upstream && shownUpstream({ ...config, upstream: own.upstream });
    const options = { ...replays, ...own, ...mode, upstream };
    const name = mayWrite(match.method) ? match.name : `${match.name} (not guarded)`;
    return `  route     ${name}: ${list(options, Object.keys({ ...own, ...replays })) || "as above"}`;
  });
  return [
    `  upstream  ${shownUpstream(config)}`,
    `  store     ${store} (when it is down: ${config.onStoreDown})`,
    `  policy    ${list(usual, [...new Set([...HEADLINE_OPTIONS, ...Object.keys(config.defaults)])])}${noWindow}`,
    ...routeLines,
  ].join("\n");
}

export function shownUpstream({ upstream, secrets }: Pick<Route, "upstream" | "secrets">): string {
  return upstream.origin + maskCredentials(upstream.pathname, secrets);
}

function list(options: Route | Record<string, unknown>, names: readonly string[]): string {
  return names
    .map((name) => {
      const value = (options as Record<string, unknown>)[name];
      if (name === "probe") return "with a probe";
      if (name === "receipts") return `receipts in ${(value as ReceiptsAddress).shown}`;
      if (name === "breaker") return `breaker ${value ? "on" : "off"}`;
      if (name === "undoneBy") return "with undoneBy";
      if (name === "tools") return `tools [${Object.keys(value ?? {}).join(", ")}]`;
      if (DURATIONS.includes(name)) return `${name} ${formatDuration(value as number)}`;
      return `${name} ${typeof value === "object" ? JSON.stringify(value) : value}`;
    })
    .join(", ");
}
