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

/** The statuses and JSON pointers by which an answer is recognised, as in `notApplied`. */
export interface Signs {
  readonly statuses: readonly number[];
  /**
   * An answer matches if its value at `at` equals `is`, which is JSON text. Without `is`, any value but null and false
   * matches.
   */
  readonly pointers: readonly { readonly at: string; readonly is?: string }[];
}

export interface OutcomeSigns {
  /** The route's `notApplied`, which shows that the API did no work. */
  readonly notAppliedSigns: Signs;
  /** The route's `mayBeApplied`, which shows that the API may have done some work. It overrides `notAppliedSigns`. */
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

/**
 * Identifies the options under which a write was stored, so that its retry is still found after they change. See
 * `key-schemes.ts`.
 */
export interface SchemeSettings {
  /** A short hash of the options that decide a write's keys. */
  readonly keyScheme: string;
  /** A short hash of the options that tell callers and tenants apart. */
  readonly callerScheme: string;
  /** The version of the defaults that affect keys. See `KEYING` in `former-defaults.ts`. */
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
  /** All pointers into a request's body that the options name. */
  readonly bodyPointers: readonly string[];
  readonly journalsArguments: boolean;
}

/**
 * How callers and tenants are told apart. `keyHeaders` and `requestIdFrom` are included so that the headers which they
 * name are never mistaken for credentials.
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
  /** The route's `upstreamId` if it differs from that of the top-level `upstream`, and otherwise undefined. */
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
   * Whether the result of a replayed tool call says that it is a replay. A model sees no headers, so this stays on
   * under any preset, unless the user sets `annotate: headers`.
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
   * True if the route is MCP, the gateway and the server are both on loopback, and neither `trustProxy` nor
   * `preserveHost` is set. The Host header must then name loopback too, which prevents DNS rebinding.
   */
  readonly isLocalMcp: boolean;
}

type Groups = Policy & BodySettings & KeySettings & CallerSettings & AnswerSettings & UpstreamSettings;

/** All settings of one route, which are the groups above and the engine's `Policy`. */
export interface Route
  extends Omit<Groups, "probe">,
    Pick<RouteOptions, "probe" | "recognize" | "modelMayRepeat" | "onCancel" | "tools" | "nulls"> {
  /**
   * Replaces `answeredWindow` for a request that may be a read or a write, such as one whose path ends in `query`. It
   * is 0 unless `answeredWindow` is set.
   */
  readonly queryAnsweredWindow: Ms;
  /** The route's own `undoneBy`. */
  readonly undoneBy: readonly UndoLink[];
  /** The `undoneBy` of all routes together. */
  readonly undoLinks: readonly UndoLink[];
  /**
   * The routes of single tools, if `tools` is set. This route then has the strictest `mode` and the largest `maxBody`
   * of all its tools, because it applies only until the body has been read and the tool is known.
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
 * Returns the route with content matching turned off, for a request whose content cannot tell a retry from a repeat.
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
