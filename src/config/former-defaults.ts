import type { RouteOptions } from "./route-options.ts";

// The keys of stored writes hash credentials and bodies, so they cannot be rewritten. While a store has writes of an
// earlier release, a request is also looked up as that release would have keyed it.

/** It rises when a default that decides keys changes. */
export const KEYING = 2;
/** That of the first release, which read no form, no key header and fewer credentials. */
export const FIRST_KEYING = 0;

const KEY_HEADERS_OF_KEYING_1 =
  "if-match upload-offset upload-length upload-metadata x-amz-copy-source x-shopify-topic x-github-event";

/** The options that a user has chosen, with the defaults of that keying where those differ from today's. */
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
