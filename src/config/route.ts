import type { Ms, Policy } from "../engine/policy.ts";
import type { KeyOptions } from "../key/options.ts";
import type { Secrets } from "../secrets/mask.ts";
import type { ReceiptsAddress } from "./receipts.ts";
import type { RouteOptions } from "./route-options.ts";
import { mayWrite, type RoutePattern, type UndoLink } from "./route-pattern.ts";

// This file splits the settings for one method on one route into groups, so that a function can take only the group
// that it needs.

export const MAX_SPOOLED_BODY = 2 ** 30;

export const GUARDED_METHODS = ["POST", "PUT", "PATCH", "DELETE"];

/**
 * The parsed form of `notApplied` or `mayBeApplied`: the HTTP statuses and JSON body values to look for in an answer.
 */
export interface Signs {
  readonly statuses: readonly number[];
  /**
   * Each entry tests the answer's body at the JSON pointer `at`. If `is` is given, the value there must equal that JSON
   * text. Otherwise any value except null and false is a match.
   */
  readonly pointers: readonly { readonly at: string; readonly is?: string }[];
}

export interface OutcomeSigns {
  /** From the option `notApplied`. If an answer matches these signs, the API did no work. */
  readonly notAppliedSigns: Signs;
  /**
   * From the option `mayBeApplied`. If an answer matches these signs, the API may have done part of the work. They take
   * precedence over `notAppliedSigns`.
   */
  readonly mayBeAppliedSigns: Signs;
}

/** Which route this is, and what the gateway does on it. */
export interface BasicSettings {
  /** The route's `match`. Undefined where no route matched. */
  readonly name: string | undefined;
  readonly pattern: RoutePattern | undefined;
  readonly mode: "enforce" | "observe" | "off";
  readonly protocol: "http" | "mcp" | "graphql";
  readonly preset: "strict" | "transparent";
  /** The names and paths that the operator has declared secret. */
  readonly secrets: Secrets;
}

/** How large a request's body may be. */
export interface BodySettings extends BasicSettings, Pick<RouteOptions, "onOversize"> {
  /** The largest body that is parsed. */
  readonly maxBody: number;
  /** Whether a body larger than `maxBody` is kept on disk, and matched by its request id or its bytes. */
  readonly spools: boolean;
}

/** Identifies the options with which a route computes a write's keys. See `key-schemes.ts`. */
export interface SchemeSettings {
  /** A short hash of the options that decide a write's keys. */
  readonly keyScheme: string;
  /** A short hash of the options that tell callers and tenants apart. */
  readonly callerScheme: string;
  /**
   * Some defaults affect a write's keys, and may change between releases. This number says which version of those
   * defaults the route uses. The current version is `KEYING`.
   */
  readonly keying: number;
}

/** How a request's id and content key are found. */
export interface KeySettings
  extends BasicSettings,
    SchemeSettings,
    Pick<RouteOptions, "forms" | "invalidJson" | "requestIdFrom" | "requireRequestId" | "probe"> {
  readonly keyOptions: KeyOptions;
  readonly keyHeaders: string[];
  readonly ignoreQuery: string[];
  /** The JSON pointers into the request's body that `ignore`, `only`, `requestIdFrom` and the probe use. */
  readonly bodyPointers: readonly string[];
  readonly journalsArguments: boolean;
}

/**
 * How callers and tenants are told apart. `keyHeaders` and `requestIdFrom` are needed here so that the headers they
 * name are not mistaken for the caller's credentials.
 */
export interface CallerSettings
  extends BasicSettings,
    SchemeSettings,
    Pick<KeySettings, "keyHeaders" | "requestIdFrom">,
    Pick<RouteOptions, "caller"> {
  readonly tenantHeaders: string[];
  /** How much of the Host header tells tenants apart: all of it, the name without the port, or nothing. */
  readonly tenantHost: "whole" | "name" | undefined;
  readonly api: string | undefined;
  /**
   * Set only if this route goes to a different API from the top-level `upstream`. The value identifies the route's API
   * and becomes part of the tenant, so that equal writes to two APIs are not taken for duplicates.
   */
  readonly ownUpstreamId: string | undefined;
}

/** How the API's answer is read, stored and replayed. */
export interface AnswerSettings
  extends BasicSettings,
    OutcomeSigns,
    Pick<RouteOptions, "idFrom" | "annotate"> {
  readonly maxStoredResponse: number;
  readonly storeKey: string | undefined;
  readonly formerStoreKeys: readonly string[];
  /**
   * Whether a replayed MCP tool result gets a notice that it is a replay. A model never sees HTTP headers, so the
   * notice is added even if the preset leaves bodies unchanged. Only an explicit `annotate: headers` turns it off.
   */
  readonly tellsReplays: boolean;
}

/** How the API and its table of receipts are reached. */
export interface UpstreamSettings extends BasicSettings, Pick<RouteOptions, "breaker"> {
  readonly upstream: URL;
  readonly upstreamId: string;
  readonly preserveHost: boolean;
  readonly receipts?: ReceiptsAddress;
  /**
   * True for a purely local MCP route: the gateway and the server are both on loopback, and neither `trustProxy` nor
   * `preserveHost` is set. A request's Host header must then be a loopback name too. Otherwise a web page could reach
   * the server through DNS rebinding.
   */
  readonly isLocalMcp: boolean;
}

type Groups = Policy & BodySettings & KeySettings & CallerSettings & AnswerSettings & UpstreamSettings;

/** All settings of one route, which are the groups above and the engine's `Policy`. */
export interface Route
  extends Omit<Groups, "probe">,
    Pick<RouteOptions, "probe" | "recognize" | "modelMayRepeat" | "onCancel" | "tools" | "nulls"> {
  /**
   * Replaces `answeredWindow` for a request that is probably a read, such as `POST /orders/query`. It is 0 unless the
   * user sets `answeredWindow`, so that repeating an answered query gets fresh data from the API.
   */
  readonly queryAnsweredWindow: Ms;
  /** The requests that undo a write on this route, from its option `undoneBy`. */
  readonly undoneBy: readonly UndoLink[];
  /**
   * The `undoneBy` entries of all routes together. A request on this route is checked against all of them, because it
   * may undo a write that was made on another route.
   */
  readonly undoLinks: readonly UndoLink[];
  /**
   * The settings for each MCP tool. A tool that is listed in the option `tools` has its settings in `named`. Every
   * other tool uses `others`.
   */
  readonly toolRoutes?: { readonly named: ReadonlyMap<string, Route>; readonly others: Route };
}

/** Whether a method is guarded. An unusual method, such as MERGE, is guarded only on a route that names it. */
export function isGuarded(method: string, route?: BasicSettings): boolean {
  return GUARDED_METHODS.includes(method) || (route?.pattern?.method === method && mayWrite(method));
}

/** Whether a method only reads, so that its request can be aborted or sent again without harm. */
export function isSafe(method: string): boolean {
  return method === "GET" || method === "HEAD" || method === "OPTIONS";
}

/**
 * Returns a copy of the route that matches requests by request id only, and never by content. It is for requests such
 * as logins, where equal content is no sign of a retry.
 */
export function byIdAlone(route: Route): Route {
  return { ...route, window: 0, unknownWindow: 0 };
}

/** The options in force for a call of one tool. */
export function routeOfTool(route: Route, tool: string): Route {
  return route.toolRoutes?.named.get(tool) ?? route.toolRoutes?.others ?? route;
}

/** The largest body that is guarded. */
export function bodyLimitOf({ spools, maxBody }: BodySettings): number {
  return spools ? MAX_SPOOLED_BODY : maxBody;
}
