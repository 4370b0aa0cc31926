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

  /** With an earlier `keying`, the routes show how the writes that a release has stored were keyed. */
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
            // A route that says how it is to be guarded is not second-guessed.
            recognize: each.recognize !== false && options.window === undefined && options.mode === undefined,
          })),
        ]),
      );
    this.table = config.routes.flatMap(({ match, ...options }) => {
      const byMethod = resolveAll(options, match);
      // The DELETE that ends an MCP session belongs with that session's calls.
      const endsSessions = match.method === "POST" && pick(byMethod, "POST").protocol === "mcp";
      const patterns = endsSessions ? [match, { ...match, method: "DELETE" }] : [match];
      return patterns.map((pattern) => ({ pattern, byMethod }));
    });
    this.defaults = resolveAll({});
  }

  /** For the admin listener, whose parts all hold one table and must follow a reload. */
  become({ table, defaults }: Routes): void {
    this.table = table;
    this.defaults = defaults;
  }

  /** With `anyCase`, paths match as they do in Express. */
  find(method: string, target: string, anyCase = false): Route {
    const segments = this.table.length > 0 ? plainSegmentsOf(target) : [];
    const row = this.table.find(({ pattern }) => matches(pattern, method, segments, anyCase));
    return pick(row?.byMethod ?? this.defaults, method);
  }

  /** What holds for a stored write, with its tool's own options. */
  of({
    operation,
    resource,
    action,
  }: Pick<WriteFacts, "operation" | "resource"> & { action?: string }): Route {
    const route = this.find(operation, withoutOrigin(resource));
    return action === undefined ? route : routeOfTool(route, action);
  }

  /** Each route and each of its tools, and last what holds where none matches, as for a POST. */
  all(): Route[] {
    const routes = new Set([
      ...this.table.map(({ byMethod }) => pick(byMethod, "POST")),
      this.unmatched("POST"),
    ]);
    return [...routes].flatMap((route) => [...(route.toolRoutes?.named.values() ?? []), route]);
  }

  /** What holds where no route matches. */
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
    mode: STRICTEST_FIRST.find((mode) => all.some((route) => route.mode === mode)) ?? others.mode,
    maxBody: Math.max(...all.map((route) => route.maxBody)),
    ...schemesWithTools(others, named),
    toolRoutes: { named, others },
  };
}

/** A write that is confirmed late is applied, and so can be undone, for all of `unknownWindow`. */
function longestMatchOf({ window = DEFAULT_WINDOW, unknownWindow }: RouteOptions): Ms {
  return Math.max(window, unknownWindow ?? (window === 0 ? 0 : DEFAULT_UNKNOWN_WINDOW));
}

function overlay(inherited: RouteOptions, own: RouteOptions): RouteOptions {
  // What turns content matching off does not inherit it back for unknown writes.
  return { ...inherited, ...(own.window === 0 && { unknownWindow: undefined }), ...given(own) };
}

function linksOf(
  { defaults }: Config,
  { match, undoneBy = defaults.undoneBy }: RouteOptions & { match?: RoutePattern },
): UndoLink[] {
  return (undoneBy ?? []).map((by) => undoLink(match, by));
}
