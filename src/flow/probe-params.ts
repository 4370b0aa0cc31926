import { placeholdersOf } from "../config/probe.ts";
import type { KeySettings } from "../config/route.ts";
import { parameterIn } from "../config/route-pattern.ts";
import { JsonDocument } from "../json/document.ts";
import { plainText } from "../json/text.ts";
import { digest } from "../util/digest.ts";

/**
 * The values that a request supplies for a probe's placeholders, by placeholder name. A value taken from the request's
 * body is JSON text if the probe calls an MCP tool, and plain text otherwise.
 */
export type ProbeParams = ReadonlyMap<string, string>;

/**
 * The longest value that may fill a placeholder in a probe. If a request supplies a longer value, its write is not
 * probed, because no server would accept so long a URL.
 */
const MAX_VALUE_LENGTH = 16 * 1024;

/**
 * Takes from the request the values for the probe's placeholders, such as `{params.agent}` or `{body/order/ref}`.
 * Returns undefined if the route has no probe, or if the request lacks one of the values.
 */
export function probeParamsIn(route: KeySettings, target: string, body: Uint8Array): ProbeParams | undefined {
  if (route.probe === undefined) return undefined;
  const params = new Map<string, string>();
  let document: JsonDocument | undefined;
  for (const name of placeholdersOf(route.probe)) {
    if (!/^(body|params)/.test(name)) continue;
    if (name.startsWith("body")) document ??= new JsonDocument(body);
    const json = name.startsWith("body") ? document?.textAt(name.slice("body".length)) : undefined;
    const value = name.startsWith("body")
      ? route.probe.tool
        ? json
        : scalarText(json)
      : route.pattern && parameterIn(route.pattern, name.slice("params.".length), target);
    if (!value || value.length > MAX_VALUE_LENGTH) return undefined;
    params.set(name, value);
  }
  return params;
}

export function digestOf(params: ProbeParams): string {
  return params.size === 0 ? "" : digest([...params.values()]);
}

function scalarText(json: string | undefined): string | undefined {
  if (json === undefined || /^[[{]/.test(json)) return undefined;
  return plainText(json);
}
