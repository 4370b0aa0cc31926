import type { RouteOptions } from "./route-options.ts";

// Some defaults affect a write's keys, so a new release may give the same request different keys. The stored keys
// cannot be migrated, because they are hashes of credentials and bodies. So while a store has writes from an earlier
// release, a request is also looked up under the keys that the earlier release would have made.

/** The version of the defaults that affect keys. Raise it whenever one of those defaults changes. */
export const KEYING = 2;
/**
 * The version of the defaults in writegate's first release. That release parsed no forms, had no `keyHeaders` option
 * and recognised fewer credentials.
 */
export const FIRST_KEYING = 0;

const KEY_HEADERS_OF_KEYING_1 =
  "if-match upload-offset upload-length upload-metadata x-amz-copy-source x-shopify-topic x-github-event";

/**
 * Returns the user's route options with an earlier release's defaults filled in, where those differ from today's. The
 * result gives a request the keys that the earlier release would have made. `keying` is the version number of that
 * release's defaults.
 */
export function optionsUnder(
  keying: number,
  chosen: RouteOptions,
  usualPreset: RouteOptions["preset"],
): RouteOptions {
  if (keying === KEYING) return chosen;
  if (keying === FIRST_KEYING) return { ...chosen, preset: "strict", keyHeaders: [], forms: "bytes" };
  const { preset = usualPreset ?? "strict", ignore = [], only = [], requestIdFrom } = chosen;
  const pointsIntoBody = ignore.length + only.length > 0 || typeof requestIdFrom === "string";
  const forms = preset === "transparent" || pointsIntoBody ? "fields" : "bytes";
  return { preset, keyHeaders: KEY_HEADERS_OF_KEYING_1.split(" "), forms, ...chosen };
}
