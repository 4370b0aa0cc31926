import { shownUpstream } from "../config/describe.ts";
import type { BasicSettings, Route, UpstreamSettings } from "../config/route.ts";
import type { Routes } from "../config/routes.ts";
import type { Failure } from "../engine/outcome.ts";
import type { Ms } from "../engine/policy.ts";
import type { Write } from "../engine/write.ts";
import type { Log } from "../journal/log.ts";
import { segmentsOf } from "../key/path.ts";
import {
  afterRequest,
  afterSending,
  CLOSED,
  covers,
  type Health,
  healthByRead,
  healthByWrite,
  type OpenBreakers,
  refusesFor,
  type Scope,
} from "./breaker.ts";
import type { Head, UpstreamCall } from "./channel.ts";

/** Holds one breaker for each upstream. A breaker keeps its state when the settings are reloaded. */
export class Breakers {
  private readonly log: Log;
  private readonly show: ((open: OpenBreakers) => void) | undefined;
  private routes: readonly Route[] = [];
  private byUpstream = new Map<string, Breaker>();

  constructor(log: Log, show?: (open: OpenBreakers) => void) {
    this.log = log;
    this.show = show;
  }

  use(routes: Routes): void {
    const breakerOf = (route: UpstreamSettings): Breaker =>
      this.of(route) ?? new Breaker(shownUpstream(route), this.log, () => this.changed());
    this.routes = routes.all();
    this.byUpstream = new Map(this.routes.map((route) => [route.upstreamId, breakerOf(route)]));
    this.changed();
  }

  of({ upstreamId }: UpstreamSettings): Breaker | undefined {
    return this.byUpstream.get(upstreamId);
  }

  private changed(): void {
    const open: OpenBreakers = {};
    for (const route of this.routes)
      if (route.breaker) open[route.upstream.origin] ||= this.of(route)?.isOpen === true;
    this.show?.(open);
  }
}

/** The circuit breaker of one upstream. It holds the state, and `breaker.ts` has the pure functions that change it. */
export class Breaker {
  private readonly name: string;
  private readonly log: Log;
  private readonly onChange: () => void;
  private state = CLOSED;

  constructor(name: string, log: Log, onChange: () => void) {
    this.name = name;
    this.log = log;
    this.onChange = onChange;
  }

  get isOpen(): boolean {
    return this.state.open !== undefined;
  }

  /** Returns 0 if the write may be sent now, and otherwise how long its caller should wait. */
  admit(route: UpstreamSettings, write: Write): Ms {
    if (!route.breaker || !this.isOpen || !covers(this.state, scopeOf(route, write))) return 0;
    const now = performance.now();
    const wait = refusesFor(this.state, now);
    if (wait === 0) this.state = afterSending(this.state, now);
    return wait;
  }

  /** Returns a function that reports the write's answer, failure or timeout to the breaker. */
  watchWrite(
    route: UpstreamSettings,
    write: Write,
    { startedAt }: UpstreamCall,
  ): (received: Head | Failure) => void {
    let failed = false;
    return (received) => {
      const health = healthByWrite(received);
      // A write that times out is reported again when its call ends. It must not count as a second failure, but a good
      // late answer still shows that the API is up.
      if (failed && health === "down") return;
      failed = health === "down";
      const failure = failed
        ? { scope: scopeOf(route, write), options: route.breaker || undefined }
        : undefined;
      this.note(health, startedAt, failure);
    };
  }

  watchRead({ head, startedAt }: UpstreamCall): void {
    void head.then((received) => this.note(healthByRead(received), startedAt));
  }

  private note(health: Health, sentAt: Ms, write?: Parameters<typeof afterRequest>[4]): void {
    const wasOpen = this.isOpen;
    this.state = afterRequest(this.state, health, sentAt, performance.now(), write);
    if (this.isOpen === wasOpen) return;
    if (wasOpen) this.log.info(`${this.name} answers again: the breaker is closed`);
    else
      this.log.warn(
        `${this.name} is failing: the breaker is open, and writes like those that failed are refused`,
      );
    this.onChange();
  }
}

/** Returns a write's caller and endpoint, by which the breaker groups failures. */
function scopeOf({ pattern }: BasicSettings, { caller, resource, action }: Write): Scope {
  // The route's `match` pattern names the endpoint, unless it has a `*` and so covers many endpoints.
  const named = pattern && !pattern.segments.includes("*") ? pattern.segments : undefined;
  // Without a usable pattern, the endpoint is guessed from the path: `/orders/17/pay` becomes `/orders/:id/pay`.
  const segments = named ?? segmentsOf(resource).map((each) => (/\d/.test(each) ? ":id" : each));
  return { caller, route: [...segments, action].join("/") };
}
