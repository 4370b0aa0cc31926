import { LATE_ANSWER_WAIT, type Ms, type Policy } from "../engine/policy.ts";
import type { WriteFacts } from "../engine/record.ts";
import { FIRST_RULES } from "../engine/record-text.ts";
import type { KeyOptions } from "../key/options.ts";
import { withoutOrigin } from "../key/resource.ts";
import type { Secrets } from "../secrets/mask.ts";
import { digest } from "../util/digest.ts";
import { FIRST_KEYING, KEYING, optionsUnder } from "./former-defaults.ts";
import { placeholdersOf } from "./probe.ts";
import type { ReceiptsAddress } from "./receipts.ts";
import {
  DEFAULT_MAX_BODY,
  DEFAULT_OPTIONS,
  DEFAULT_UNKNOWN_WINDOW,
  DEFAULT_WINDOW,
  PRESETS,
  type RouteOptions,
} from "./route-options.ts";
import {
  matches,
  mayWrite,
  plainSegmentsOf,
  type RoutePattern,
  type UndoLink,
  undoLink,
} from "./route-pattern.ts";
import type { Config } from "./schema.ts";
import { upstreamIdOf } from "./values.ts";

export const MAX_SPOOLED_BODY = 2 ** 30;

const GUARDED_METHODS = ["POST", "PUT", "PATCH", "DELETE"];
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[?::1\]?)$/i;
const STRICTEST_FIRST = ["enforce", "observe", "off"] as const;

/** What marks an answer as being of one kind. */
export interface Signs {
  readonly statuses: readonly number[];
  /** `is` is JSON text. Without it, any value counts but null and false. */
  readonly pointers: readonly { readonly at: string; readonly is?: string }[];
}

export interface OutcomeSigns {
  /** The route's `notApplied`, which shows that the API did no work. */
  readonly refusalSigns: Signs;
  /** The route's `mayBeApplied`, which shows that it may have done some. These win over the others. */
  readonly doubtSigns: Signs;
}

/** The options in force for one method on one route. */
export interface Route extends Policy, OutcomeSigns, Omit<RouteOptions, keyof Policy | "undoneBy"> {
  /** The route's `match`. Undefined where no route matched. */
  readonly name: string | undefined;
  readonly pattern: RoutePattern | undefined;
  readonly probe?: RouteOptions["probe"];
  readonly mode: "enforce" | "observe" | "off";
  readonly protocol: "http" | "mcp" | "graphql";
  readonly preset: "strict" | "transparent";
  /** A replayed tool call says so in its result. A model sees no headers, so only `annotate` by name turns that off. */
  readonly tellsReplays: boolean;
  /** Names the options that decide under which keys a write is stored. */
  readonly rules: string;
  /** The version of the defaults under which those options are read. See `keying.ts`. */
  readonly keying: number;
  /** Names the options that tell callers and tenants apart. */
  readonly callerRules: string;
  /** These are the gateway's own settings, so that a request needs nothing but its route. */
  readonly api: string | undefined;
  readonly storeKey: string | undefined;
  readonly formerStoreKeys: readonly string[];
  readonly secrets: Secrets;
  readonly upstream: URL;
  readonly receipts?: ReceiptsAddress;
  readonly upstreamId: string;
  /** The same, unless that is the gateway's own `upstream`. */
  readonly ownUpstreamId: string | undefined;
  readonly preserveHost: boolean;
  /** What of the Host header tells tenants apart. */
  readonly tenantHost: "whole" | "name" | undefined;
  /** An MCP server on loopback, behind a gateway on loopback that has been told nothing of proxies or hosts. */
  readonly isLocalMcp: boolean;
  readonly journalsArguments: boolean;
  readonly keyHeaders: string[];
  readonly ignoreQuery: string[];
  /** The options' pointers into a request's body. */
  readonly bodyPointers: readonly string[];
  /** The `answeredWindow` of a path that ends in `query`. */
  readonly queryAnsweredWindow: Ms;
  /** This route's `undoneBy`, and that of all routes. */
  readonly undoneBy: readonly UndoLink[];
  readonly undoLinks: readonly UndoLink[];
  readonly tenantHeaders: string[];
  /** The largest body that is parsed. */
  readonly maxBody: number;
  /** A larger one is kept on disk, and matched by its request id or its bytes. */
  readonly spools: boolean;
  readonly maxStoredResponse: number;
  readonly keyOptions: KeyOptions;
  /**
   * Where `tools` is set. The route itself then has the strictest `mode` and the largest `maxBody` among
   * these, because it holds only until the body has named a tool.
   */
  readonly toolRoutes?: { readonly named: ReadonlyMap<string, Route>; readonly others: Route };
}

/** Another method, such as MERGE, is guarded only on a route that names it. */
export function isGuarded(method: string, route?: Route): boolean {
  return GUARDED_METHODS.includes(method) || (route?.pattern?.method === method && mayWrite(method));
}

/** A request that only reads, and so can be broken off or sent again. */
export function isSafe(method: string): boolean {
  return method === "GET" || method === "HEAD" || method === "OPTIONS";
}

/** For a request whose content cannot tell a retry from a repeat. */
export function byIdAlone(route: Route): Route {
  return { ...route, window: 0, unknownWindow: 0 };
}

/** The options in force for a call of one tool. */
export function routeOfTool(route: Route, tool: string): Route {
  return route.toolRoutes?.named.get(tool) ?? route.toolRoutes?.others ?? route;
}

/** The largest body that is guarded. */
export function bodyLimitOf({ spools, maxBody }: Route): number {
  return spools ? MAX_SPOOLED_BODY : maxBody;
}

/** Whether two routes store a request under the same keys. */
export function keyAlike(a: Route, b: Route): boolean {
  return a.rules === b.rules && a.callerRules === b.callerRules && a.keying === b.keying;
}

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
            ...withRules(resolve(config, optionsUnder(keying, given(each), config.preset), method), keying),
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
  const joined = (kind: "rules" | "callerRules"): string =>
    digest([
      others[kind],
      ...[...named].flatMap(([name, own]) => (own[kind] === others[kind] ? [] : [name, own[kind]])),
    ]).slice(0, RULES_LENGTH);
  return {
    ...others,
    mode: STRICTEST_FIRST.find((mode) => all.some((route) => route.mode === mode)) ?? others.mode,
    maxBody: Math.max(...all.map((route) => route.maxBody)),
    rules: others.keying === FIRST_KEYING ? FIRST_RULES : joined("rules"),
    callerRules: joined("callerRules"),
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

type Rules = "rules" | "callerRules" | "keying";
type Resolved = Omit<Route, "name" | "pattern" | "undoWindow" | "undoneBy" | "undoLinks" | Rules>;

/** It is stored with each write, so it is short. */
const RULES_LENGTH = 8;

function withRules(route: Resolved, keying: number): Resolved & Pick<Route, Rules> {
  const { protocol, others, keyOptions, forms, ignoreQuery, keyHeaders, requestIdFrom, tenantHost, api } =
    route;
  const rules = [
    protocol,
    others,
    keyOptions,
    forms,
    ignoreQuery,
    keyHeaders,
    requestIdFrom,
    tenantHost,
    api,
  ];
  const idSpansContent = route.onMismatch !== "new-write";
  const name = keying === FIRST_KEYING ? FIRST_RULES : nameOf([...rules, idSpansContent]);
  return { ...route, keying, rules: name, callerRules: nameOf(callerRulesOf(route)) };
}

/** Who signs a token does not count. */
function callerRulesOf({ caller, tenantHeaders }: Resolved): unknown[] {
  const { jwt, ...named } = typeof caller === "object" ? caller : { jwt: undefined, caller };
  return [named, jwt?.claim, jwt?.tenantClaim, tenantHeaders.toSorted()];
}

function nameOf(rules: readonly unknown[]): string {
  return digest([JSON.stringify(rules)]).slice(0, RULES_LENGTH);
}

function resolve(config: Config, chosen: RouteOptions & { upstream?: URL }, method: string): Resolved {
  const preset = chosen.preset ?? config.preset ?? (chosen.protocol === "mcp" ? "transparent" : "strict");
  const options = { ...DEFAULT_OPTIONS, ...(PRESETS[preset] as RouteOptions), ...chosen };
  const spoken = method === "POST" || (method === "DELETE" && options.protocol === "mcp");
  const protocol = spoken ? options.protocol : "http";
  // PUT and DELETE can be repeated by nature, and their content cannot tell a retry from a repeat.
  const window = options.window ?? (method === "PUT" || method === "DELETE" ? 0 : DEFAULT_WINDOW);
  // In GraphQL and in a MERGE, as in a PATCH, null means "clear this field".
  const nulls = options.nulls ?? (protocol === "graphql" || !isGuarded(method) ? "keep" : undefined);
  const { unicode, numbers, only, ignore = [], invalidJson, requestIdFrom, probe } = options;
  const leftOut = typeof requestIdFrom === "string" ? [...ignore, requestIdFrom] : ignore;
  const probed = placeholdersOf(options.probe).filter((name) => name.startsWith("body"));
  const bodyPointers = [...leftOut, ...(only ?? []), ...probed.map((name) => name.slice("body".length))];
  const { upstream = config.upstream } = chosen;
  const upstreamId = upstreamIdOf(upstream);
  const impliesHost =
    (config.defaults.preset ?? config.preset) === "transparent" && upstream.protocol === "http:";
  const preserveHost = config.preserveHost ?? impliesHost;
  return {
    ...options,
    preset,
    tellsReplays: chosen.annotate !== "headers",
    probe: probe?.tool
      ? { after: Math.min(options.timeout, DEFAULT_OPTIONS.timeout), ...given(probe) }
      : probe,
    answeredWindow: options.answeredWindow ?? window,
    queryAnsweredWindow: options.answeredWindow ?? 0,
    bodyPointers,
    maxBody: options.maxBody ?? DEFAULT_MAX_BODY[protocol],
    spools: options.maxBody === undefined && protocol !== "mcp",
    // A COPY or a MOVE has no body, and says in this header what it does.
    keyHeaders: isGuarded(method) ? options.keyHeaders : [...options.keyHeaders, "destination"],
    mode: config.observe && options.mode === "enforce" ? "observe" : options.mode,
    protocol,
    window,
    unknownWindow: options.unknownWindow ?? (window === 0 ? 0 : DEFAULT_UNKNOWN_WINDOW),
    // A model that is refused tends to reword its call, and so to make the write after all.
    onDuplicate: options.onDuplicate ?? (protocol === "mcp" ? "replay" : "conflict"),
    replaysLost: options.onDuplicate === undefined && protocol !== "mcp",
    changesTarget: method !== "POST",
    hasToolCalls: protocol === "mcp",
    stopsNextRepeat:
      protocol === "mcp" && (chosen.preset ?? config.preset ?? chosen.answeredWindow) === undefined,
    lease: config.lease,
    onStoreDown: config.onStoreDown,
    lateAnswerWait: config.lateAnswerWait ?? LATE_ANSWER_WAIT,
    api: config.api,
    storeKey: config.storeKey,
    formerStoreKeys: config.formerStoreKeys,
    secrets: config.secrets,
    upstream,
    upstreamId,
    ownUpstreamId: upstreamId === upstreamIdOf(config.upstream) ? undefined : upstreamId,
    breaker: chosen.breaker ?? config.breaker ?? options.breaker,
    isLocalMcp:
      protocol === "mcp" &&
      config.preserveHost === undefined &&
      config.trustProxy === false &&
      [config.listen.host, upstream.hostname].every((host) => LOOPBACK.test(host)),
    preserveHost,
    // A preset must not make two gateways on one store, which differ in their address or port, into two tenants.
    tenantHost: config.preserveHost ? "whole" : preserveHost ? "name" : undefined,
    journalsArguments: config.journal.arguments,
    keyOptions: { nulls, unicode, numbers, only, ignore: leftOut, invalidJson },
    refusalSigns: signsIn(options.notApplied),
    doubtSigns: signsIn(options.mayBeApplied),
  };
}

function signsIn(list: NonNullable<RouteOptions["notApplied"]>): Signs {
  return {
    statuses: list.filter((sign) => typeof sign === "number"),
    pointers: list.flatMap((sign) => {
      if (typeof sign === "number") return [];
      return typeof sign === "string" ? { at: sign } : { at: sign.at, is: JSON.stringify(sign.is) };
    }),
  };
}

function linksOf(
  { defaults }: Config,
  { match, undoneBy = defaults.undoneBy }: RouteOptions & { match?: RoutePattern },
): UndoLink[] {
  return (undoneBy ?? []).map((by) => undoLink(match, by));
}

/** In code an option may be there and undefined, which must not hide its default. */
function given<Options extends object>(options: Options): Options {
  return Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined)) as Options;
}
