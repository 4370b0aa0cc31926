import type { Ms } from "../engine/policy.ts";
import type { WriteFacts } from "../engine/record.ts";
import { withoutOrigin } from "../key/resource.ts";
import { KEYING, optionsUnder } from "./former-defaults.ts";
import { schemesWithTools, withSchemes } from "./key-schemes.ts";
import { given, resolve } from "./resolve-route.ts";
import { GUARDED_METHODS, isGuarded, type Route, routeOfTool } from "./route.ts";
import { DEFAULT_UNKNOWN_WINDOW, DEFAULT_WINDOW, type RouteOptions } from "./route-options.ts";
import { matches, plainSegmentsOf, type RoutePattern, type UndoLink, undoLink } from "./route-pattern.ts";
import type { Config } from "./schema.ts";

const STRICTEST_FIRST = ["enforce", "observe", "off"] as const;

export class Routes {
  private table: { pattern: RoutePattern; byMethod: Map<string, Route> }[];
  private defaults: Map<string, Route>;

  /**
   * Defaults that affect a write's keys may change between releases. `keying` selects a version of those defaults. Pass
   * an older version to look up writes stored by an older release.
   */
  constructor(config: Config, keying = KEYING) {
    const undoWindow = Math.max(
      ...[{}, ...config.routes]
        .map((own) => overlay(given(config.defaults), own))
        .flatMap((route) => [route, ...Object.values(route.tools ?? {}).map((tool) => overlay(route, tool))])
        .map(longestMatchOf),
    );
    const undoLinks = [config.defaults, ...config.routes].flatMap((options) => linksOf(config, options));
    const resolveAll = (options: RouteOptions, pattern?: RoutePattern): Map<string, Route> =>
      new Map(
        [...GUARDED_METHODS, "GET"].map((method) => [
          method,
          withTools(overlay(given(config.defaults), options), (each) => ({
            ...withSchemes(resolve(config, optionsUnder(keying, given(each), config.preset), method), keying),
            name: pattern?.name,
            pattern,
            undoWindow,
            undoneBy: linksOf(config, { match: pattern, ...options }),
            undoLinks,
            // `recognize` relaxes the guard on requests that look like logins or reads. It is off if the route sets its
            // own `window` or `mode`, because the user has then said how to guard that route.
            recognize: each.recognize !== false && options.window === undefined && options.mode === undefined,
          })),
        ]),
      );
    this.table = config.routes.flatMap(({ match, ...options }) => {
      const byMethod = resolveAll(options, match);
      // An MCP route for POST also matches DELETE, so that the gateway sees when a session ends.
      const endsSessions = match.method === "POST" && pick(byMethod, "POST").protocol === "mcp";
      const patterns = endsSessions ? [match, { ...match, method: "DELETE" }] : [match];
      return patterns.map((pattern) => ({ pattern, byMethod }));
    });
    this.defaults = resolveAll({});
  }

  /**
   * Takes over the routes of another `Routes` after a reload. This object is changed in place because several parts of
   * the admin API hold a reference to it, and all of them must see the new routes.
   */
  become({ table, defaults }: Routes): void {
    this.table = table;
    this.defaults = defaults;
  }

  /**
   * Returns the first route that matches, or the defaults. With `anyCase`, letter case in paths is ignored, as in
   * Express.
   */
  find(method: string, target: string, anyCase = false): Route {
    const segments = this.table.length > 0 ? plainSegmentsOf(target) : [];
    const row = this.table.find(({ pattern }) => matches(pattern, method, segments, anyCase));
    return pick(row?.byMethod ?? this.defaults, method);
  }

  /** Returns the route of a stored write, including its tool's own options if it is a tool call. */
  of({
    operation,
    resource,
    action,
  }: Pick<WriteFacts, "operation" | "resource"> & { action?: string }): Route {
    const route = this.find(operation, withoutOrigin(resource));
    return action === undefined ? route : routeOfTool(route, action);
  }

  /**
   * Returns the settings of every route, and of every MCP tool that has its own options. A route's settings depend on
   * the method, and this returns the ones for POST. The last item holds the defaults, which apply when no route
   * matches.
   */
  all(): Route[] {
    const routes = new Set([
      ...this.table.map(({ byMethod }) => pick(byMethod, "POST")),
      this.unmatched("POST"),
    ]);
    return [...routes].flatMap((route) => [...(route.toolRoutes?.named.values() ?? []), route]);
  }

  /** Returns the settings for requests that match no route. */
  unmatched(method: string): Route {
    return pick(this.defaults, method);
  }
}

function pick(byMethod: Map<string, Route>, method: string): Route {
  return byMethod.get(isGuarded(method) ? method : "GET") as Route;
}

function withTools(options: RouteOptions, routeOf: (options: RouteOptions) => Route): Route {
  const others = routeOf(options);
  if (others.protocol !== "mcp" || options.tools === undefined) return others;
  const named = new Map(
    Object.entries(options.tools).map(([name, own]) => [name, routeOf(overlay(options, own))]),
  );
  const all = [others, ...named.values()];
  return {
    ...others,
    // Only a request's body says which tool it calls. Until the body is read, the route's own settings apply, so its
    // `mode` and `maxBody` must suit every tool.
    mode: STRICTEST_FIRST.find((mode) => all.some((route) => route.mode === mode)) ?? others.mode,
    maxBody: Math.max(...all.map((route) => route.maxBody)),
    ...schemesWithTools(others, named),
    toolRoutes: { named, others },
  };
}

/** Returns the longest time for which a write on this route is recognised by its content. */
function longestMatchOf({ window = DEFAULT_WINDOW, unknownWindow }: RouteOptions): Ms {
  // `unknownWindow` can matter even for an applied write. A write that was unknown at first keeps that window after it
  // proves to be applied.
  return Math.max(window, unknownWindow ?? (window === 0 ? 0 : DEFAULT_UNKNOWN_WINDOW));
}

function overlay(inherited: RouteOptions, own: RouteOptions): RouteOptions {
  // A user who sets `window: 0` wants no matching by content at all. An inherited `unknownWindow` would keep that
  // matching on for unknown writes, so it is dropped.
  return { ...inherited, ...(own.window === 0 && { unknownWindow: undefined }), ...given(own) };
}

function linksOf(
  { defaults }: Config,
  { match, undoneBy = defaults.undoneBy }: RouteOptions & { match?: RoutePattern },
): UndoLink[] {
  return (undoneBy ?? []).map((by) => undoLink(match, by));
}
