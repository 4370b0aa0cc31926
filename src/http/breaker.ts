import type { BreakerOptions } from "../config/breaker.ts";
import { MAX_PAUSE } from "../config/breaker.ts";
import type { Failure } from "../engine/outcome.ts";
import { CANCELLED } from "../engine/outcome.ts";
import type { Ms } from "../engine/policy.ts";

// While an API is down behind a load balancer, each write that is sent ends with an unknown outcome. The breaker
// refuses new writes instead, so that their callers can safely retry them later.

/** A set of writes, given by their caller and their route. An absent member matches every caller or every route. */
export interface Scope {
  readonly caller?: string;
  readonly route?: string;
}

/** What is known of one upstream's health. The times may come from any clock, as long as all use the same one. */
export interface BreakerState {
  /** How many requests have failed in a row, counting both reads and writes. */
  readonly failures: number;
  /**
   * The writes that the breaker refuses while it is open. If all failed writes came from one caller, only that caller's
   * writes are refused. In the same way, if all went to one route, only that route's writes are refused.
   */
  readonly scope?: Scope;
  /**
   * When the breaker last opened or closed. If a request was sent before then, its success does not show that the API
   * is up now, and is ignored.
   */
  readonly since: Ms;
  readonly open?: { readonly pause: Ms; readonly trialAt: Ms };
}

export const CLOSED: BreakerState = { failures: 0, since: 0 };

/** Says for each origin that has a breaker whether the breaker is open. */
export type OpenBreakers = Record<string, boolean>;

/** What one request shows about its upstream's health. The value is undefined if it shows nothing. */
export type Health = "up" | "down" | undefined;

/** The statuses with which a load balancer answers when the API behind it is down. */
export const BALANCER_ERRORS = [502, 503, 504];

type HeadOrFailure = { readonly status: number } | Failure;

/**
 * Returns what a write shows about the API's health. A write that could not be sent at all does not count as a failure.
 * The breaker exists to prevent unknown outcomes, and such a write is known not to have been applied.
 */
export function healthByWrite(received: HeadOrFailure): Health {
  if ("sent" in received) return received.sent && received.cause !== CANCELLED ? "down" : undefined;
  return BALANCER_ERRORS.includes(received.status) ? "down" : "up";
}

/**
 * Returns what a read shows about the API. A redirect or a 4xx shows nothing, because a load balancer may send it by
 * itself. A broken connection shows nothing either, because the caller may have left, or a long poll may have timed
 * out.
 */
export function healthByRead(received: HeadOrFailure): Health {
  if ("sent" in received) return undefined;
  if (BALANCER_ERRORS.includes(received.status)) return "down";
  return received.status < 300 || received.status === 304 ? "up" : undefined;
}

/**
 * Returns the state after a request has ended. `write` is absent for a read, and `write.options` is absent if the route
 * has no breaker. Reads never open the breaker, so that one broken page cannot stop the writes to a working API.
 */
export function afterRequest(
  state: BreakerState,
  health: Health,
  sentAt: Ms,
  now: Ms,
  write?: { readonly scope: Scope; readonly options: BreakerOptions | undefined },
): BreakerState {
  if (health === undefined) return state;
  const isNews = sentAt >= state.since;
  if (health === "up")
    return state.failures === 0 || !isNews ? state : { failures: 0, since: state.open ? now : state.since };
  // A failure is outdated if its request was sent before the breaker's last change of state. A closed breaker ignores
  // an outdated failure. An open breaker counts it, because it may show that more callers or routes are affected.
  if (!isNews && !state.open) return state;
  const scope = write ? commonTo(state.scope ?? write.scope, write.scope) : state.scope;
  const failed = { ...state, scope, failures: state.failures + 1 };
  if (write?.options === undefined) return failed;
  const { after, pause } = write.options;
  // An open breaker may cover just one caller or route. If a write outside that scope fails, the breaker opens afresh
  // with a wider scope.
  const opens = state.open ? !covers(state, write.scope) : failed.failures >= after;
  // When an open breaker is extended to more callers or routes, its pause goes back to the initial length. Otherwise
  // those callers would start with a pause that failed trial requests had already lengthened.
  return opens ? { ...failed, since: now, open: { pause, trialAt: now + pause } } : failed;
}

function commonTo(a: Scope, b: Scope): Scope {
  return {
    caller: a.caller === b.caller ? a.caller : undefined,
    route: a.route === b.route ? a.route : undefined,
  };
}

export function covers({ scope: { caller, route } = {} }: BreakerState, write: Scope): boolean {
  return (caller ?? write.caller) === write.caller && (route ?? write.route) === write.route;
}

/** Returns how much longer the breaker will refuse the writes in its scope, or 0 if one may be sent now. */
export function refusesFor({ open }: BreakerState, now: Ms): Ms {
  return open ? Math.max(0, open.trialAt - now) : 0;
}

/**
 * Returns the state after an open breaker has let one trial write through to test the API. The next pause is twice as
 * long. It starts now and not when the trial fails, because the trial may never be answered.
 */
export function afterSending(state: BreakerState, now: Ms): BreakerState {
  if (state.open === undefined) return state;
  const pause = Math.min(state.open.pause * 2, MAX_PAUSE);
  return { ...state, open: { pause, trialAt: now + pause } };
}
