import { FIRST_SCHEME } from "../engine/record-text.ts";
import { digest } from "../util/digest.ts";
import { FIRST_KEYING } from "./former-defaults.ts";
import type { Resolved } from "./resolve-route.ts";
import type { SchemeSettings } from "./route.ts";
import type { RouteOptions } from "./route-options.ts";

// Some options decide under which keys a write is stored. Each write carries a short hash of those options, called its
// key scheme, and the store also keeps the options themselves. So after the options change, a retry can still be looked
// up under the old keys.

/**
 * The values that are hashed, in this order, into the key scheme. Stored writes carry that hash, so existing settings
 * must always give the same hash.
 */
const SCHEME_PARTS = {
  protocol: (route) => route.protocol,
  others: (route) => route.others,
  keyOptions: (route) => route.keyOptions,
  forms: (route) => route.forms,
  ignoreQuery: (route) => route.ignoreQuery,
  keyHeaders: (route) => route.keyHeaders,
  requestIdFrom: (route) => route.requestIdFrom,
  tenantHost: (route) => route.tenantHost,
  api: (route) => route.api,
  idSpansContent: (route) => route.onMismatch !== "new-write",
  // Add a new value here, at the end, and let it be undefined under the default settings. Trailing undefined values are
  // not hashed, so existing hashes stay the same.
} satisfies Record<string, (route: Resolved) => unknown>;

/** How an option affects a write's keys. */
type KeyRole =
  /** The option is hashed into the key scheme, as part of this entry of `SCHEME_PARTS`. */
  | keyof typeof SCHEME_PARTS
  /** The option goes into the caller scheme, a hash of the options that tell callers apart. */
  | "callerScheme"
  /**
   * The option is not hashed itself, but influences options that are. For example, `preset` supplies their defaults.
   */
  | "indirect"
  /** The option has no effect on keys. */
  | "none";

/** How each route option affects keys. The type makes the compiler reject a new option until it is listed here. */
const KEY_ROLES: Record<keyof RouteOptions, KeyRole> = {
  protocol: "protocol",
  others: "others",
  ignore: "keyOptions",
  only: "keyOptions",
  nulls: "keyOptions",
  unicode: "keyOptions",
  numbers: "keyOptions",
  invalidJson: "keyOptions",
  forms: "forms",
  ignoreQuery: "ignoreQuery",
  keyHeaders: "keyHeaders",
  requestIdFrom: "requestIdFrom",
  onMismatch: "idSpansContent",
  caller: "callerScheme",
  tenantHeaders: "callerScheme",
  preset: "indirect",
  maxBody: "indirect",
  tools: "indirect",
  mode: "none",
  window: "none",
  answeredWindow: "none",
  unknownWindow: "none",
  retention: "none",
  unknownRetention: "none",
  newRequestId: "none",
  onDuplicate: "none",
  onUnknown: "none",
  onCancel: "none",
  onOversize: "none",
  modelMayRepeat: "none",
  probe: "none",
  requireRequestId: "none",
  idFrom: "none",
  notApplied: "none",
  mayBeApplied: "none",
  annotate: "none",
  timeout: "none",
  wait: "none",
  maxStoredResponse: "none",
  breaker: "none",
  recognize: "none",
  undoneBy: "none",
};

/** The options that affect keys. A gateway records them in the store, so that other gateways can find its writes. */
export const KEYED_OPTIONS = Object.entries(KEY_ROLES).flatMap(([name, role]) =>
  role === "none" ? [] : name,
);

/** The hash of a scheme is kept short, because every stored write carries it. */
const SCHEME_LENGTH = 8;

export function withSchemes(route: Resolved, keying: number): Resolved & SchemeSettings {
  const parts: unknown[] = Object.values(SCHEME_PARTS).map((partOf) => partOf(route));
  const inUse = parts.slice(0, parts.findLastIndex((part) => part !== undefined) + 1);
  const keyScheme = keying === FIRST_KEYING ? FIRST_SCHEME : schemeOf(inUse);
  return { ...route, keying, keyScheme, callerScheme: schemeOf(callerPartsOf(route)) };
}

/**
 * Combines the schemes of an MCP route's tools, so that changing any tool's scheme changes the route's scheme. `named`
 * covers the tools with options of their own, and `others` covers the rest.
 */
export function schemesWithTools(
  others: SchemeSettings,
  named: ReadonlyMap<string, SchemeSettings>,
): SchemeSettings {
  const joined = (kind: "keyScheme" | "callerScheme"): string =>
    digest([
      others[kind],
      ...[...named].flatMap(([name, own]) => (own[kind] === others[kind] ? [] : [name, own[kind]])),
    ]).slice(0, SCHEME_LENGTH);
  const { keying } = others;
  return {
    keying,
    keyScheme: keying === FIRST_KEYING ? FIRST_SCHEME : joined("keyScheme"),
    callerScheme: joined("callerScheme"),
  };
}

/** Whether two routes store a request under the same keys. */
export function keyAlike(a: SchemeSettings, b: SchemeSettings): boolean {
  return a.keyScheme === b.keyScheme && a.callerScheme === b.callerScheme && a.keying === b.keying;
}

/**
 * Returns the options that tell callers apart. A JWT's issuer and keys are left out, because they decide whether a
 * token is accepted, and not whom it names.
 */
function callerPartsOf({ caller, tenantHeaders }: Resolved): unknown[] {
  const { jwt, ...named } = typeof caller === "object" ? caller : { jwt: undefined, caller };
  return [named, jwt?.claim, jwt?.tenantClaim, tenantHeaders.toSorted()];
}

function schemeOf(parts: readonly unknown[]): string {
  return digest([JSON.stringify(parts)]).slice(0, SCHEME_LENGTH);
}
