import type { BreakerOptions } from "../config/breaker.ts";
import { MAX_PAUSE } from "../config/breaker.ts";
import type { Failure } from "../engine/outcome.ts";
import { CANCELLED } from "../engine/outcome.ts";
import type { Ms } from "../engine/policy.ts";

// While an API is down behind a balancer, each write that is sent becomes unknown. The breaker stops sending them.

/** Who sends a write, and to what. In a scope, a part that is absent stands for all. */
export interface Scope {
  readonly caller?: string;
  readonly route?: string;
}

/** What is known of one upstream. Its moments may be on any one clock. */
export interface BreakerState {
  /** In a row, of reads and writes. */
  readonly failures: number;
  /** What the writes among those failures have in common. Only writes within it are refused. */
  readonly scope?: Scope;
  /** When it last opened or closed. A request sent before that says nothing of the time since. */
  readonly since: Ms;
  readonly open?: { readonly pause: Ms; readonly trialAt: Ms };
}

export const CLOSED: BreakerState = { failures: 0, since: 0 };

/** For each origin that has a breaker, whether that is open. */
export type OpenBreakers = Record<string, boolean>;

/** What a request shows of its upstream. Undefined where it shows nothing. */
export type Health = "up" | "down" | undefined;

/** What a balancer answers in the place of an API that is not there. */
export const NOT_THERE = [502, 503, 504];

type Heard = { readonly status: number } | Failure;

/** A write that could not be sent is safe to retry, and so no reason to refuse the next. */
export function healthByWrite(heard: Heard): Health {
  if ("sent" in heard) return heard.sent && heard.cause !== CANCELLED ? "down" : undefined;
  return NOT_THERE.includes(heard.status) ? "down" : "up";
}

/** A balancer redirects and refuses by itself. A read is broken off when its caller leaves, and a long poll times out. */
export function healthByRead(heard: Heard): Health {
  if ("sent" in heard) return undefined;
  if (NOT_THERE.includes(heard.status)) return "down";
  return heard.status < 300 || heard.status === 304 ? "up" : undefined;
}

/**
 * `write` is absent for a read, and its `options` where its route has no breaker. Only a write with them opens it,
 * so that one broken page cannot stop the writes of an API that works.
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
  // A write that was under way when the breaker opened still shows how far the trouble reaches.
  if (!isNews && !state.open) return state;
  const scope = write ? commonTo(state.scope ?? write.scope, write.scope) : state.scope;
  const failed = { ...state, scope, failures: state.failures + 1 };
  if (write?.options === undefined) return failed;
  const { after, pause } = write.options;
  // Those who are newly refused do not inherit the long pause of the others.
  const opens = state.open ? !covers(state, write.scope) : failed.failures >= after;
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

/** How long until a write that it covers may be sent. 0 if this one may. */
export function refusesFor({ open }: BreakerState, now: Ms): Ms {
  return open ? Math.max(0, open.trialAt - now) : 0;
}

/** A write that goes out while it is open is the trial. The next pause starts at once, because a trial may hang. */
export function afterSending(state: BreakerState, now: Ms): BreakerState {
  if (state.open === undefined) return state;
  const pause = Math.min(state.open.pause * 2, MAX_PAUSE);
  return { ...state, open: { pause, trialAt: now + pause } };
}
