import type { Template } from "../config/probe.ts";
import type { Route } from "../config/route.ts";
import type { Prober } from "../engine/admission.ts";
import type { ProbeResult } from "../engine/outcome.ts";
import type { WriteFacts } from "../engine/record.ts";
import { findingOf, valuesOf } from "../flow/finding.ts";
import type { Intent } from "../flow/intent.ts";
import type { ProbeParams } from "../flow/probe-params.ts";
import type { Log } from "../journal/log.ts";
import { pathOf } from "../key/path.ts";
import type { Channel } from "./channel.ts";
import type { HeaderList } from "./message/header-list.ts";
import { fetchAnswer } from "./relay.ts";

/**
 * A probe copies the headers of the write's request, except these. Some of them describe the write and not the probe.
 * The rest would make the probe's GET conditional, or override its method.
 */
const OF_THE_WRITE =
  /^(content-|if-|accept$|accept-encoding$|range$|digest$|repr-digest$|(x-)?idempotency-key$|write-|mcp-|x-(http-)?method)/;

/**
 * Returns a function that asks the API, with this request's credentials, whether the first attempt was applied. Returns
 * undefined if the route has no probe, or if the request lacks a value that the probe needs.
 */
export function proberOf(channel: Channel, { content, operation }: Intent, log: Log): Prober | undefined {
  const params = content.probeParams;
  if (params === undefined) return undefined;
  return (first) => {
    const headers = channel.upstreamHeaders().without((name) => OF_THE_WRITE.test(name));
    return probeByGet(channel, operation.route, headers, params, first, log);
  };
}

export async function probeByGet(
  channel: Pick<Channel, "send" | "memory">,
  route: Route,
  headers: HeaderList,
  params: ProbeParams,
  first: WriteFacts,
  log: Log,
): Promise<ProbeResult> {
  const target = route.probe?.get && fill(route.probe.get, valuesOf(params, first));
  if (target === undefined) return { saw: "nothing" };
  headers.set("Accept", headers.get("accept") ?? "application/json").set("Cache-Control", "no-cache");
  const answer = await fetchAnswer(channel, route, { method: "GET", target, headers });
  if ("sent" in answer) return findingOf({ documents: [], whole: false, got: answer.cause }, route, log);
  const { status, body } = answer;
  const json = status >= 200 && status < 300 ? answer.json : undefined;
  return findingOf(
    { documents: json ? [json] : [], whole: body.whole, status, got: `status ${status}` },
    route,
    log,
  );
}

/**
 * Fills in the probe's URL. Returns undefined if a value is not valid Unicode, or would make a `.` or `..` segment.
 * Servers resolve such a segment even if it is percent-encoded, so the probe would read a different path.
 */
function fill(template: Template, values: ProbeParams): string | undefined {
  if ([...values.values()].some((value) => /\p{Cs}/u.test(value))) return undefined;
  const target = template
    .map((part, at) => (at % 2 === 0 ? part : encodeURIComponent(values.get(part) ?? "")))
    .join("");
  // An encoded slash or backslash (%2F, %5C) also counts as a separator here, because some servers decode them before
  // they resolve `..`.
  const segments = pathOf(target).split(/\/|%2F|%5C/);
  return segments.some((segment) => /^\.\.?(%3B|$)/.test(segment)) ? undefined : target;
}
