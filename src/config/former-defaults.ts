import type { RouteOptions } from "./route-options.ts";

// A new release may change a default that affects a write's keys. Stored keys are hashes and cannot be migrated. So
// this file keeps the defaults of earlier releases, with which a retry can be looked up under its old keys.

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
 * Returns route options that give a request the same keys as an earlier release did. `keying` is the version of that
 * release's defaults, and `chosen` holds the options that the user set.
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
