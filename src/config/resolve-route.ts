import { LATE_ANSWER_WAIT } from "../engine/policy.ts";
import { placeholdersOf } from "./probe.ts";
import { isGuarded, type Route, type Signs } from "./route.ts";
import {
  DEFAULT_MAX_BODY,
  DEFAULT_OPTIONS,
  DEFAULT_UNKNOWN_WINDOW,
  DEFAULT_WINDOW,
  PRESETS,
  type RouteOptions,
} from "./route-options.ts";
import type { Config } from "./schema.ts";
import { upstreamIdOf } from "./values.ts";

const LOOPBACK = /^(localhost|127(\.\d+){3}|\[?::1\]?)$/i;

/** The part of a Route that follows from its own options and the gateway's settings, and not from other routes. */
export type Resolved = Omit<
  Route,
  "name" | "pattern" | "undoWindow" | "undoneBy" | "undoLinks" | "keyScheme" | "callerScheme" | "keying"
>;

/** Fills in the preset and the defaults for the options that a user has left out. */
export function resolve(config: Config, chosen: RouteOptions & { upstream?: URL }, method: string): Resolved {
  const preset = chosen.preset ?? config.preset ?? (chosen.protocol === "mcp" ? "transparent" : "strict");
  const options = { ...DEFAULT_OPTIONS, ...(PRESETS[preset] as RouteOptions), ...chosen };
  const spoken = method === "POST" || (method === "DELETE" && options.protocol === "mcp");
  const protocol = spoken ? options.protocol : "http";
  // PUT and DELETE get no window by default: they are idempotent, and equal content may well be an intended repeat.
  const window = options.window ?? (method === "PUT" || method === "DELETE" ? 0 : DEFAULT_WINDOW);
  // In GraphQL and in unusual methods such as MERGE, null means "clear this field", as it does in a PATCH. So nulls
  // stay in the content key there, and `{"a":null}` is a different write from `{}`.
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
  // Unless the user sets `preserveHost`, the port in the Host header is not part of the tenant. A retry through a
  // second gateway on another port then still has the same tenant.
  const hostPart = config.preserveHost ? "whole" : "name";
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
    // For methods other than POST, PUT, PATCH and DELETE, the Destination header is part of the key. Otherwise two
    // WebDAV COPY or MOVE requests for one file to different places would look like duplicates.
    keyHeaders: isGuarded(method) ? options.keyHeaders : [...options.keyHeaders, "destination"],
    mode: config.observe && options.mode === "enforce" ? "observe" : options.mode,
    protocol,
    window,
    unknownWindow: options.unknownWindow ?? (window === 0 ? 0 : DEFAULT_UNKNOWN_WINDOW),
    // By default, a duplicate MCP tool call gets the first call's result instead of a refusal. A model that is refused
    // tends to reword the call and try again, which would make the write a second time.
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
    // An API that gets the caller's Host header may choose the account by it, so Host is then part of the tenant.
    tenantHost: preserveHost ? hostPart : undefined,
    journalsArguments: config.journal.arguments,
    keyOptions: { nulls, unicode, numbers, only, ignore: leftOut, invalidJson },
    notAppliedSigns: signsIn(options.notApplied),
    mayBeAppliedSigns: signsIn(options.mayBeApplied),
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

/** Drops the members that are undefined, so that an option passed as `undefined` does not override its default. */
export function given<Options extends object>(options: Options): Options {
  return Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined)) as Options;
}
