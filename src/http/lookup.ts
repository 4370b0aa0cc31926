import type { CallerSettings } from "../config/route.ts";
import { apiIdOf } from "../engine/record.ts";
import { FIRST_SCHEME } from "../engine/record-text.ts";
import { discloseLookup } from "../engine/rules/disclose.ts";
import { mayLookUpId } from "../engine/rules/guests.ts";
import type { Identity, Owner } from "../engine/write.ts";
import { REFUSALS } from "../flow/explain.ts";
import { type Problem, ProblemError } from "../flow/problem.ts";
import { withNewMembers } from "../json/text.ts";
import { KEY_SYNTAX } from "../key/content-key.ts";
import { decodeSegment, pathOf } from "../key/path.ts";
import type { Request, Response } from "./channel.ts";
import type { HttpServices } from "./exchange.ts";
import { guestOf } from "./identity/caller.ts";
import { jsonAnswer, problemAnswer } from "./message/problem-answer.ts";

export const LOOKUP_PATH = "/.well-known/writegate/writes/";

const NOT_FOUND: Problem = {
  reason: "write_not_found",
  detail:
    "You have no write with this content key on record. It never arrived, was refused, or is older than the route's retention.",
};
const NO_KEY: Problem = {
  reason: "invalid_request",
  detail: `End ${LOOKUP_PATH} with a content key: wg1: and 64 hex digits.`,
};

const SIGNED: Problem = {
  reason: "invalid_request",
  detail:
    "The gateway cannot verify a signature, so it looks nothing up for one. Retry the write with its request id.",
};

export function isLookup({ method, target }: Request): boolean {
  return (method === "GET" || method === "HEAD") && target.startsWith(LOOKUP_PATH);
}

/**
 * Answers a caller that asks by content key whether its write was applied. Another caller's write is reported as not
 * found.
 */
export async function lookUp(
  { routes, formerRoutes, engine, identifier }: HttpServices,
  request: Request,
): Promise<Response> {
  const contentKey = decodeSegment(pathOf(request.target).slice(LOOKUP_PATH.length)).trim().toLowerCase();
  // A mistyped key gets a 400. A 404 would mean "no such write", and the caller would then send the write again.
  if (!KEY_SYNTAX.test(contentKey)) return problemAnswer(NO_KEY);

  const { first } = formerRoutes;
  const rules = new Map(
    [...routes.all(), ...(first?.all() ?? [])].map((route) => [callerRuleOf(route), route]),
  );
  // Routes may identify callers in different ways, and a content key does not say which route the write used. So the
  // gateway identifies the caller in each of those ways, and searches under every resulting identity.
  const identities = new Map<string, Identity>();
  let whyNot = NOT_FOUND;
  await Promise.all(
    Array.from(rules, async ([rule, route]) => {
      try {
        const identity = await identifier.identify(request, route);
        if (identity.signed) throw new ProblemError(SIGNED);
        identities.set(rule, identity);
      } catch (error) {
        if (!(error instanceof ProblemError)) throw error;
        // The wanted write may be on this route, which cannot be searched without the caller's identity. So if no other
        // route has the write, the answer is this error instead of "not found".
        whyNot = error.problem;
      }
    }),
  );
  const found = await engine.writesOf([...identities.values()], contentKey);
  if (found === undefined) return problemAnswer(REFUSALS.store_unavailable, undefined, contentKey);

  for (const { record, owner } of found.latestFirst) {
    const own = identities.get(
      callerRuleOf(((record.keyScheme === FIRST_SCHEME && first) || routes).of(record)),
    );
    if (!own || !same(own, owner)) continue;
    const { outcome, inProgress, requestId } = discloseLookup(own, record, found.now);
    const members = { outcome, in_progress: inProgress, request_id: requestId, content_key: contentKey };
    const id = mayLookUpId(guestOf(own, request.headers), record) ? apiIdOf(record) : undefined;
    return jsonAnswer(200, withNewMembers(JSON.stringify(members), { id }));
  }
  return problemAnswer(whyNot, undefined, contentKey);
}

/** Returns a string that is equal for routes that identify callers and tenants in the same way. */
function callerRuleOf(route: CallerSettings): string {
  const { caller, tenantHeaders, tenantHost, ownUpstreamId, protocol, keying } = route;
  return JSON.stringify([caller, tenantHeaders, tenantHost, ownUpstreamId, protocol === "mcp", keying]);
}

function same(a: Owner, b: Owner): boolean {
  return a.tenant === b.tenant && a.caller === b.caller;
}
