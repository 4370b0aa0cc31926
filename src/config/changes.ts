import { isDeepStrictEqual } from "node:util";
import { SettingsError } from "./parse.ts";
import type { Config } from "./schema.ts";

// This file decides which settings may change while a gateway is running.

const NEED_RESTART = [
  "listen",
  "workers",
  "keepAlive",
  "trustProxy",
  "store",
  "storeCa",
  "storeTls",
  "storeMayForget",
  "maxStoreSize",
  "maxBuffered",
  "maxWaiters",
] as const;

export const UNRECOGNISED =
  "after this change, retries of earlier writes would not be recognised. It takes a restart, when few are under way";

const DROPPED_KEY =
  "storeKey: after this change, retries of earlier writes would not get their answers. Keep the old key in formerStoreKeys";

/**
 * Throws a SettingsError with a line for each change that needs a restart. The message shows no values, which may be
 * secret.
 */
export function checkChange(before: Config, after: Config): void {
  const changes = (pick: (config: Config) => unknown): boolean =>
    !isDeepStrictEqual(pick(before), pick(after));
  const forRestart = [
    ...NEED_RESTART.filter((name) => changes((config) => config[name])),
    ...(changes(({ tls }) => tls === undefined) ? ["tls"] : []),
    ...(changes(({ admin }) => admin?.listen) ? ["admin.listen"] : []),
  ];
  const unrecognised = [
    ...(changes(({ api }) => api) ? ["api"] : []),
    // A header that is listed in `secrets.names` counts as a credential, and so helps to identify the caller. After a
    // change to the list, a retry could seem to come from a different caller.
    ...(changes(({ secrets }) => new Set(secrets.names)) ? ["secrets.names"] : []),
  ];
  const reasons = [
    ...forRestart.map((name) => `${name}: a change needs a restart`),
    ...unrecognised.map((name) => `${name}: ${UNRECOGNISED}`),
    ...(dropsStoreKey(before, after) ? [DROPPED_KEY] : []),
  ];
  if (reasons.length > 0) throw new SettingsError(reasons.join("\n"));
}

function dropsStoreKey({ storeKey }: Config, after: Config): boolean {
  return storeKey !== undefined && storeKey !== after.storeKey && !after.formerStoreKeys.includes(storeKey);
}
