import { KEYING } from "../../config/former-defaults.ts";
import type { CallerSettings, Route } from "../../config/route.ts";
import { bodyLimitOf } from "../../config/route.ts";
import { Routes } from "../../config/routes.ts";
import type { Config } from "../../config/schema.ts";
import type { Ms } from "../../engine/policy.ts";
import type { Identity, Rekeyings, Write } from "../../engine/write.ts";
import { argumentsOf, factsOfPayload, orProblem } from "../../flow/content.ts";
import type { Services } from "../../flow/dependencies.ts";
import { tooLarge } from "../../flow/explain.ts";
import type { Intent } from "../../flow/intent.ts";
import { tenantOf, writeOf } from "../../flow/intent.ts";
import { keyOf } from "../../flow/payload.ts";
import { ProblemError } from "../../flow/problem.ts";
import { checkedId, idAtPointer } from "../../flow/request-id.ts";
import { SecretSearch } from "../../secrets/search.ts";
import { isToken } from "../../secrets/shapes.ts";
import { digest } from "../../util/digest.ts";
import { memoizeWeakly } from "../../util/memoize.ts";
import type { FunctionCall } from "./options.ts";

// A call of the function `refund` is stored as the write `POST /refund`. That way, routes, the admin API's list of
// writes and `writegate report` treat it like any HTTP write.

const CALLER = "x-caller";
/**
 * A made-up Host that keeps function calls apart from HTTP writes. Suppose that the handler of `POST /refund` calls the
 * function `refund`. Without this Host, the call could be taken for a duplicate of the request.
 */
const SITE = ["host", "the functions"];
const RUN_LIMIT: Ms = 24 * 3_600_000;

/**
 * Adapts a route for calls of a function. The route's protocol and probe settings do not apply to functions, so they
 * are reset.
 */
const forFunctions = memoizeWeakly((route: Route): Route => {
  // By default, `{ a: null }` and `{}` are different inputs to a function. But a route with an older `keying` version
  // ignores null members, so that it finds the writes that an earlier release stored.
  const keepsNulls = route.keying === KEYING;
  return {
    ...route,
    keyOptions: { ...route.keyOptions, nulls: route.nulls ?? (keepsNulls ? "keep" : undefined) },
    // Keeping null members changes an input's content key, so the route needs a different key scheme. The suffix `f`
    // marks that scheme.
    keyScheme: keepsNulls ? `${route.keyScheme}f` : route.keyScheme,
    protocol: "http",
    hasToolCalls: false,
    probe: undefined,
    runLimit: RUN_LIMIT,
  };
});

/**
 * Nothing renews the lease of a claim that is made inside a transaction. So the lease is set to the longest time that a
 * function may run. A shorter lease could expire while the function is still running.
 */
const forTransactions = memoizeWeakly((route: Route): Route => ({ ...route, lease: RUN_LIMIT }));

const tenantUnder = memoizeWeakly((route: CallerSettings) => tenantOf(SITE, route));

/** Turns calls of functions into writes. */
export class FunctionWrites {
  private readonly services: Services;
  private readonly routes: Routes;

  constructor(services: Services, config: Config) {
    const defaults = { ...config.defaults, onDuplicate: config.defaults.onDuplicate ?? "replay" } as const;
    this.services = services;
    this.routes = new Routes({ ...config, defaults });
  }

  routeOf({ operation, check, after, transaction }: FunctionCall): Route {
    const route = forFunctions(this.routes.find("POST", targetOf(operation)));
    if (transaction) return forTransactions(route);
    return check ? { ...route, probe: { idFrom: "/id", after } } : route;
  }

  /** Computes a call's content key, request id and caller. Throws a ProblemError if the call must be refused. */
  intentOf(call: FunctionCall, route: Route): Intent {
    const { operation: name, body, isBytes } = call;
    if (body.length > bodyLimitOf(route)) throw new ProblemError(tooLarge(bodyLimitOf(route)));
    const resource = targetOf(name);
    const contentType = isBytes ? "application/octet-stream" : "application/json";
    const search = new SecretSearch(body, route.secrets);
    const print = keyOf({ operation: "POST", resource, body, contentType }, route.keyOptions, search);
    const { probeParams, digest, holdsSecret } = factsOfPayload(route, resource, body, search);
    const content = {
      print,
      requestId: checkedId(idAtPointer(route, body) ?? call.requestId, route, "requestId"),
      probeParams,
      digest,
      holdsSecret,
    };
    const operation = { name, route, arguments: argumentsOf(route, body) };
    return { operation, identity: identityOf(call, route), content, action: name };
  }

  /**
   * Builds the write for a function call. The call's first attempt may have been stored under other settings or by an
   * earlier release, and so under other keys. The write carries those keys too, so that a retry still finds the first
   * attempt.
   */
  writeOf(call: FunctionCall, intent: Intent, arrivedAt: Ms): Write {
    const { formerRoutes } = this.services;
    const writeFor = (each: Intent, rekeyings?: Rekeyings): Write =>
      writeOf(each, { operation: "POST", arrivedAt, keyScheme: each.operation.route.keyScheme }, rekeyings);
    const target = targetOf(call.operation);
    const rekeyed = formerRoutes
      .routesOf("POST", target, this.routes.find("POST", target))
      .flatMap((route) => {
        const former = orProblem(() => this.intentOf(call, forFunctions(route)));
        return "reason" in former ? [] : writeFor(former);
      });
    return writeFor(intent, { rekeyed, formerIdentities: [] });
  }
}

export function targetOf(operation: string): string {
  return `/${encodeURIComponent(operation)}`;
}

/**
 * Returns the identity of a call's caller. The strings that are hashed here are part of stored keys. If they changed,
 * retries would no longer match the writes that are already stored.
 */
export function identityOf({ caller }: FunctionCall, route: CallerSettings): Identity {
  const parts = [CALLER, `=${caller}`];
  const secret = isToken(parts[1]) ? parts.join("\n") : undefined;
  return { tenant: tenantUnder(route), caller: digest(parts), anonymous: false, named: true, secret };
}
