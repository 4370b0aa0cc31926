import { apiIdOf, standingOf } from "../core/records.ts";
import { decodeSegment, pathOf } from "../core/write.ts";
import { withRawMembers } from "../journal/line.ts";
import type { Call } from "./call.ts";
import { type Identity, identify } from "./caller.ts";
import { STORE_UNAVAILABLE } from "./explain.ts";
import { Fields } from "./fields.ts";
import { type Problem, problemAnswer, type WholeAnswer } from "./problems.ts";
import type { Services } from "./services.ts";

const PATH = "/.well-known/writegate/writes/";

const NOT_FOUND: Problem = {
  reason: "write_not_found",
  detail:
    "You have no write with this content key on record. It never arrived, was refused, or is older than the route's retention.",
};
const NO_KEY: Problem = {
  reason: "invalid_request",
  detail: `End ${PATH} with a content key: wg1: and 64 hex digits.`,
};

export function isLookup({ method, target }: Call): boolean {
  return (method === "GET" || method === "HEAD") && target.startsWith(PATH);
}

/** "Did my write land?" Another caller's write looks exactly like none. */
export async function lookUp(call: Call, { routes, gate }: Services): Promise<WholeAnswer> {
  const contentKey = decodeSegment(pathOf(call.target).slice(PATH.length)).trim().toLowerCase();
  // A mistyped key must not read as "no", on which a caller would send the write again.
  if (!/^wg1:[0-9a-f]{64}$/.test(contentKey)) return problemAnswer(NO_KEY);

  // A key does not show its route, and each route may tell callers apart in its own way.
  const identities = routes.all().map((route) => identify(call, route));
  const found = await gate.writesOf(identities, contentKey);
  if (found === undefined) return problemAnswer(STORE_UNAVAILABLE, undefined, contentKey);

  for (const { record, asker } of found.latestFirst) {
    const own = identify(call, routes.find(record.operation, record.resource));
    if (!same(own, asker)) continue;
    const standing = standingOf(record, found.now);
    const members = {
      outcome: standing === "applied" ? standing : "unknown",
      in_progress: standing === "applied" ? undefined : standing === "in-flight",
      request_id: own.anonymous ? undefined : record.requestId,
      content_key: contentKey,
    };
    const body = Buffer.from(withRawMembers(members, { id: apiIdOf(record) }));
    const fields = new Fields([
      "Content-Type",
      "application/json",
      "Content-Length",
      String(body.length),
      "Cache-Control",
      "no-store",
    ]);
    return { status: 200, fields, body };
  }
  return problemAnswer(NOT_FOUND, undefined, contentKey);
}

function same(a: Pick<Identity, "tenant" | "caller">, b: Pick<Identity, "tenant" | "caller">): boolean {
  return a.tenant === b.tenant && a.caller === b.caller;
}
