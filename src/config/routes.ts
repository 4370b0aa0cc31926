import type { Policy } from "../core/policy.ts";
import type { KeyOptions } from "../key/options.ts";
import { type RouteOptions, USUAL, USUAL_UNKNOWN_WINDOW, USUAL_WINDOW } from "./route-options.ts";
import { matches, type RoutePattern, segmentsOf } from "./route-pattern.ts";
import type { Config } from "./schema.ts";

const GUARDED_METHODS = ["POST", "PUT", "PATCH", "DELETE"];

/** The options in force for one method on one route. */
export interface Route extends Policy, Omit<RouteOptions, keyof Policy> {
  /** The route's `match`. Undefined where no route matched. */
  readonly name: string | undefined;
  readonly pattern: RoutePattern | undefined;
  readonly probe?: RouteOptions["probe"];
  readonly mode: "enforce" | "observe" | "off";
  readonly tenantHeaders: string[];
  readonly maxBody: number;
  readonly maxStoredResponse: number;
  readonly keyOptions: KeyOptions;
  readonly refusalStatuses: readonly number[];
  readonly refusalPointers: readonly string[];
}

export function isGuarded(method: string): boolean {
  return GUARDED_METHODS.includes(method);
}

export class Routes {
  private readonly table: { pattern: RoutePattern; byMethod: Map<string, Route> }[];
  private readonly defaults: Map<string, Route>;

  constructor(config: Config) {
    const windows = config.routes.map((route) => route.window ?? 0);
    const undoWindow = Math.max(config.defaults.window ?? USUAL_WINDOW, ...windows);
    const resolveAll = (options: RouteOptions, pattern?: RoutePattern): Map<string, Route> =>
      new Map(
        [...GUARDED_METHODS, "GET"].map((method) => [
          method,
          { ...resolve(config, options, method), name: pattern?.name, pattern, undoWindow },
        ]),
      );
    this.table = config.routes.map(({ match, ...options }) => ({
      pattern: match,
      byMethod: resolveAll(options, match),
    }));
    this.defaults = resolveAll({});
  }

  find(method: string, target: string): Route {
    const segments = this.table.length > 0 ? segmentsOf(target) : [];
    const row = this.table.find(({ pattern }) => matches(pattern, method, segments));
    return pick(row?.byMethod ?? this.defaults, method);
  }

  /** Each route, and last what holds where none matches, as for a POST. */
  all(): Route[] {
    return [...this.table.map(({ byMethod }) => pick(byMethod, "POST")), this.unmatched("POST")];
  }

  /** What holds where no route matches. */
  unmatched(method: string): Route {
    return pick(this.defaults, method);
  }
}

function pick(byMethod: Map<string, Route>, method: string): Route {
  return byMethod.get(isGuarded(method) ? method : "GET") as Route;
}

function resolve(
  config: Config,
  own: RouteOptions,
  method: string,
): Omit<Route, "name" | "pattern" | "undoWindow"> {
  const options = { ...USUAL, ...given(config.defaults), ...given(own) };
  // PUT and DELETE can be repeated by nature, and their content cannot tell a retry from a repeat.
  const window = options.window ?? (method === "PUT" || method === "DELETE" ? 0 : USUAL_WINDOW);
  // A route that turns content matching off does not inherit it back for unknown writes.
  const inherited = own.window === 0 ? own.unknownWindow : options.unknownWindow;
  const { nulls, unicode, numbers, only, ignore = [], invalidJson, requestIdFrom, notApplied } = options;
  const leftOut = typeof requestIdFrom === "string" ? [...ignore, requestIdFrom] : ignore;
  return {
    ...options,
    mode: config.observe && options.mode === "enforce" ? "observe" : options.mode,
    window,
    unknownWindow: inherited ?? (window === 0 ? 0 : USUAL_UNKNOWN_WINDOW),
    lease: config.lease,
    keyOptions: { nulls, unicode, numbers, only, ignore: leftOut, invalidJson },
    refusalStatuses: notApplied.filter((sign) => typeof sign === "number"),
    refusalPointers: notApplied.filter((sign) => typeof sign === "string"),
  };
}

/** In code an option may be there and undefined, which must not hide its default. */
function given(options: RouteOptions): RouteOptions {
  return Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined));
}
