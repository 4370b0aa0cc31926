import { type Claim, planAlias, planClaim } from "../core/claim.ts";
import { type Decision, decide, type OwnVerdict } from "../core/decide.ts";
import type { Change } from "../core/entry.ts";
import type { Ms } from "../core/policy.ts";
import { settledAt } from "../core/records.ts";
import { type Found, View } from "../core/view.ts";
import type { Write } from "../core/write.ts";
import { StoreError } from "../store/store.ts";
import { Flight, type FlightHooks, SAVE_RETRY } from "./flight.ts";
import { type Runtime, STORE_PATIENCE, sleep } from "./runtime.ts";
import { Turns } from "./turns.ts";
import { Watcher } from "./watcher.ts";

/** The request is to be sent, once. Its flight must then be settled, whatever happens. */
export interface Cleared {
  readonly action: "forward";
  readonly flight: Flight;
  readonly attempt: number;
  /** The unknown write that this request sends again. */
  readonly resends: Found | undefined;
}

/** The request is answered from its own earlier write. */
export interface Met {
  readonly action: Exclude<OwnVerdict["action"], "resend">;
  readonly first: Found;
  readonly attempt: number;
  readonly now: Ms;
}

export type Admission =
  | Cleared
  | Met
  | { readonly action: "third_party_collision" | "overloaded" }
  /** `suspect`: before the store failed, it showed a write that this request may duplicate. */
  | { readonly action: "store_unavailable"; readonly suspect: boolean };

interface Plan {
  readonly decision: Decision;
  readonly alias?: Change;
  readonly claim?: Claim;
}

/** What is remembered of a request from one round to the next. */
interface Visit {
  readonly write: Write;
  readonly waitUntil: Ms;
  /** By when the store must have answered this round. */
  deadline: Ms;
  suspect: boolean;
  graceSpent: boolean;
}

/**
 * When the store comes back after an outage, leases have run out while their gateways are alive and
 * about to save. They get this long to do so, before a request is told that the outcome is unknown.
 */
const LAPSED_LEASE_GRACE: Ms = 5 * SAVE_RETRY;

/** Reads, decides, claims and waits. The rules are in `core`; this only carries them out. */
export class Gate {
  private readonly runtime: Runtime;
  private readonly maxWaiters: number;
  private readonly watcher: Watcher;
  private readonly turns = new Turns();
  private readonly flights = new Set<Flight>();
  private closed = false;

  constructor(runtime: Runtime, maxWaiters: number) {
    this.runtime = runtime;
    this.maxWaiters = maxWaiters;
    this.watcher = new Watcher(runtime);
  }

  async admit(write: Write): Promise<Admission> {
    const { store } = this.runtime;
    const now = store.now();
    const waitUntil = now + write.policy.wait;
    const visit = { write, waitUntil, deadline: now + STORE_PATIENCE, suspect: false, graceSpent: false };
    try {
      for (;;) {
        const admission = await this.round(visit);
        if (admission) return admission;
        if (store.now() >= visit.deadline) return { action: "overloaded" };
      }
    } catch (error) {
      if (!(error instanceof StoreError)) throw error;
      this.runtime.storeFailed(error);
      return { action: "store_unavailable", suspect: visit.suspect };
    }
  }

  /** Gives outcomes that are not yet saved `patience` to reach the store. Returns how many did not. */
  async close(patience: Ms): Promise<number> {
    const { store } = this.runtime;
    const end = store.now() + patience;
    while (this.flights.size > 0 && store.now() < end) await sleep(this.runtime, 10);
    this.closed = true;
    return this.flights.size;
  }

  /** Undefined means that the request is to be judged afresh. */
  private async round(visit: Visit): Promise<Admission | undefined> {
    const { write } = visit;
    const plan = await this.look(visit);
    const { decision } = plan;
    if (decision.action === "wait") return this.wait(visit, decision.on, settledAt(decision.on.record));

    const lapsed = "first" in decision && decision.first.record.state === "sending";
    const now = this.runtime.store.now();
    if (lapsed && !visit.graceSpent && now < visit.waitUntil) {
      visit.graceSpent = true;
      return this.wait(visit, decision.first, now + LAPSED_LEASE_GRACE);
    }
    if (!plan.claim) return this.carryOut(visit, plan);

    return this.turns.take(write.pathIndex ?? write.contentIndex ?? write.key, async (waited) => {
      if (!waited) return this.carryOut(visit, plan);
      if (this.runtime.store.now() >= visit.deadline) return undefined;
      const fresh = await this.look(visit);
      return fresh.claim && this.carryOut(visit, fresh);
    });
  }

  private async look(visit: Visit): Promise<Plan> {
    const { store } = this.runtime;
    const view = new View(store.now());
    for (;;) {
      const plan = this.plan(visit, view);
      const keys = view.takeUnread();
      if (keys.length === 0) {
        visit.suspect = plan.decision.action !== "forward";
        return plan;
      }
      const entries = await store.read(keys, visit.deadline);
      view.add(keys, entries, store.now());
      visit.suspect ||= entries.some((entry) => entry !== undefined);
    }
  }

  private plan({ write, waitUntil, deadline }: Visit, view: View): Plan {
    const { runtime } = this;
    const decision = decide(write, view, view.now < waitUntil);
    const own = "first" in decision ? decision : undefined;
    const alias = own && planAlias(write, view, own, runtime.token());
    if (decision.action !== "forward" && decision.action !== "resend") return { decision, alias };
    const terms = { token: runtime.token(), atomic: runtime.store.atomic, deadline, resends: own?.first };
    return { decision, alias, claim: planClaim(write, view, terms) };
  }

  private async carryOut(
    { deadline }: Visit,
    { decision, alias, claim }: Plan,
  ): Promise<Admission | undefined> {
    const { store } = this.runtime;
    if (alias && !(await store.swap([alias], deadline))) return undefined;
    const first = "first" in decision ? decision.first : undefined;

    if (claim) {
      const flight = new Flight(this.runtime, claim, this.flightHooks);
      this.flights.add(flight);
      if (!(await flight.takeOff(deadline))) return undefined;
      return {
        action: "forward",
        flight,
        attempt: first ? await this.count(first, deadline) : 1,
        resends: first,
      };
    }
    if (!("first" in decision) || decision.action === "resend") return { action: "third_party_collision" };
    const attempt = await this.count(decision.first, deadline);
    return { action: decision.action, first: decision.first, attempt, now: store.now() };
  }

  /** The count is for people, so a store that cannot keep it must not cost the caller its answer. */
  private async count(first: Found, deadline: Ms): Promise<number> {
    return (await this.runtime.store.tally(first.key, deadline).catch(() => undefined)) ?? 2;
  }

  private async wait(visit: Visit, on: Found, until: Ms): Promise<Admission | undefined> {
    const { store } = this.runtime;
    if (this.watcher.size >= this.maxWaiters) return { action: "overloaded" };
    await this.watcher.change(on, Math.ceil(Math.min(until, visit.waitUntil) - store.now()));
    visit.deadline = store.now() + STORE_PATIENCE;
    return undefined;
  }

  private readonly flightHooks: FlightHooks = {
    abandoned: () => this.closed,
    ended: (flight) => {
      this.flights.delete(flight);
      this.watcher.wake(flight.claim.key);
    },
  };
}
