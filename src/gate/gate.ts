import { cardOf, UNKNOWNS } from "../core/catalogue.ts";
import { type Claim, planAlias, planClaim } from "../core/claim.ts";
import { type Decision, decide, type OwnVerdict, type Wait } from "../core/decide.ts";
import type { Change } from "../core/entry.ts";
import { type Asker, writesOf } from "../core/matches.ts";
import type { Ms } from "../core/policy.ts";
import { confirmed, type Finding } from "../core/probe.ts";
import type { Found, View } from "../core/view.ts";
import type { Write } from "../core/write.ts";
import type { Admission, Holdings, Met, Prober } from "./admission.ts";

import { Filer } from "./filer.ts";
import { Flight, type FlightHooks, SAVE_RETRY } from "./flight.ts";
import { look } from "./look.ts";
import { type Runtime, report, STORE_PATIENCE, sleep } from "./runtime.ts";
import { Turns } from "./turns.ts";
import { Watcher } from "./watcher.ts";

interface Plan {
  readonly decision: Decision;
  readonly alias: Change | undefined;
  readonly claim: Claim | undefined;
}

/** What is remembered of a request from one round to the next. */
interface Visit {
  readonly write: Write;
  readonly prober: Prober | undefined;
  readonly waitUntil: Ms;
  /** By when the store must have answered. It starts again after each wait and each probe. */
  deadline: Ms;
  finding?: Finding;
  suspect?: boolean;
  graceSpent?: boolean;
}

/** The request is to be judged afresh. */
const AGAIN = undefined;
type Step = Promise<Admission | typeof AGAIN>;

/**
 * When the store comes back after an outage, leases have run out while their gateways are alive and
 * about to save. They get this long to do so, before a request takes such a write for unknown.
 */
const LAPSED_LEASE_GRACE: Ms = 5 * SAVE_RETRY;

/** Reads, decides, claims and waits. The rules are in `core`; this only carries them out. */
export class Gate {
  private readonly runtime: Runtime;
  private readonly maxWaiters: number;
  private readonly watcher: Watcher;
  private readonly filer: Filer;
  private readonly turns = new Turns();
  private readonly flights = new Set<Flight>();
  private closed = false;

  constructor(runtime: Runtime, maxWaiters: number) {
    this.runtime = runtime;
    this.maxWaiters = maxWaiters;
    this.watcher = new Watcher(runtime);
    this.filer = new Filer(runtime);
  }

  async admit(write: Write, prober?: Prober): Promise<Admission> {
    const { store } = this.runtime;
    const now = store.now();
    const visit: Visit = {
      write,
      prober,
      waitUntil: now + write.policy.wait,
      deadline: now + STORE_PATIENCE,
    };
    try {
      for (;;) {
        const admission = await this.round(visit);
        if (admission !== AGAIN) return admission;
        if (store.now() >= visit.deadline) return { action: "overloaded" };
      }
    } catch (error) {
      report(this.runtime, error);
      return { action: "store_unavailable", suspect: visit.suspect === true };
    }
  }

  /** The writes with this content of any of these callers. Undefined if the store fails. */
  async writesOf(askers: readonly Asker[], contentKey: string): Promise<Holdings | undefined> {
    const { store } = this.runtime;
    return look(store, store.now() + STORE_PATIENCE, (view) => {
      const writes = askers.flatMap((asker) =>
        writesOf(asker, contentKey, view).map((record) => ({ record, asker })),
      );
      return { now: view.now, latestFirst: writes.sort((a, b) => b.record.sentAt - a.record.sentAt) };
    }).catch((error: unknown) => report(this.runtime, error));
  }

  /** Gives outcomes that are not yet saved `patience` to reach the store. Returns how many did not. */
  async close(patience: Ms): Promise<number> {
    for (let waited = 0; this.flights.size > 0 && waited < patience; waited += 10)
      await sleep(this.runtime, 10);
    this.closed = true;
    await this.filer.flush();
    return this.flights.size;
  }

  private async round(visit: Visit): Step {
    const { store } = this.runtime;
    const plan = await this.plan(visit);
    const { decision } = plan;
    if ("first" in decision && decision.first.record.state === "sending" && !visit.graceSpent) {
      visit.graceSpent = true;
      const until = Math.min(store.now() + LAPSED_LEASE_GRACE, visit.waitUntil);
      if (until > store.now()) return this.wait(visit, { action: "wait", on: decision.first, until });
    }
    if (plan.claim?.contended === undefined) return this.carryOut(visit, plan);

    return this.turns.take(plan.claim.contended, async (waited) => {
      if (!waited) return this.carryOut(visit, plan);
      if (store.now() >= visit.deadline) return AGAIN;
      const fresh = await this.plan(visit);
      return fresh.claim ? this.carryOut(visit, fresh) : AGAIN;
    });
  }

  private plan(visit: Visit): Promise<Plan> {
    const { runtime } = this;
    const { write, deadline } = visit;
    return look(runtime.store, deadline, (view: View): Plan => {
      const decision = decide(write, view, visit);
      const own = "first" in decision ? decision : undefined;
      const sends = decision.action === "forward" || decision.action === "resend";
      visit.suspect ||= decision.action !== "forward" || view.sawEntries;
      const terms = {
        token: runtime.token(),
        desk: this.filer.desk,
        atomic: runtime.store.atomic,
        deadline,
        resends: own?.first,
      };
      return {
        decision,
        alias: own && planAlias(write, view, own, terms.token),
        // Until its records are read, a claim would be planned for nothing.
        claim:
          sends && view.knows([write.contentIndex, write.pathIndex])
            ? planClaim(write, view, terms)
            : undefined,
      };
    });
  }

  private async carryOut(visit: Visit, { decision, alias, claim }: Plan): Step {
    if (alias && !(await this.runtime.store.swap([alias], visit.deadline))) return AGAIN;
    if (claim) return this.clear(visit, claim, "first" in decision ? decision.first : undefined);
    switch (decision.action) {
      case "wait":
        return this.wait(visit, decision);
      case "probe":
        return this.probe(visit, decision.first);
      case "confirm":
        return this.confirm(visit);
      default:
        return "first" in decision
          ? this.answer(visit, decision as OwnVerdict & Pick<Met, "action">)
          : { action: "third_party_collision" };
    }
  }

  private async clear(visit: Visit, claim: Claim, resends: Found | undefined): Step {
    visit.suspect = resends !== undefined;
    const flight = new Flight(this.runtime, claim, this.flightHooks);
    this.flights.add(flight);
    if (await flight.takeOff(visit.deadline)) {
      return { action: "forward", flight, attempt: resends ? await this.count(visit, resends) : 1, resends };
    }
    visit.suspect = true;
    return AGAIN;
  }

  private async wait(visit: Visit, { on, until }: Wait): Step {
    const { store } = this.runtime;
    if (this.watcher.size >= this.maxWaiters) return { action: "overloaded" };
    await this.watcher.change(on, Math.ceil(until - store.now()));
    visit.deadline = store.now() + STORE_PATIENCE;
    return AGAIN;
  }

  private async probe(visit: Visit, about: Found): Step {
    const { store } = this.runtime;
    const askedAt = store.now();
    visit.finding = { about, askedAt, sighting: (await visit.prober?.(about.record)) ?? { saw: "nothing" } };
    visit.deadline = store.now() + STORE_PATIENCE;
    return AGAIN;
  }

  private async confirm(visit: Visit): Step {
    const { store, token } = this.runtime;
    const { finding, write, deadline } = visit;
    const first = finding && confirmed(finding, write.policy, store.now(), token());
    const change = first && { key: first.key, expected: finding.about.entry.revision, next: first.entry };
    if (!change || !(await store.swap([change], deadline))) return AGAIN;
    this.watcher.wake(first.key);
    this.filer.file(first, { set: UNKNOWNS, member: cardOf(first.key, first.record.sentAt) });
    return this.answer(visit, { action: "replay", first });
  }

  private async answer(
    visit: Visit,
    { action, first, retryAt }: Pick<Met, "action" | "first"> & { retryAt?: Ms },
  ): Promise<Met> {
    return { action, first, retryAt, attempt: await this.count(visit, first), now: this.runtime.store.now() };
  }

  /** The count is for people, so a store that cannot keep it must not cost the caller its answer. */
  private async count({ deadline }: Visit, first: Found): Promise<number> {
    return (await this.runtime.store.tally(first.key, deadline).catch(() => undefined)) ?? 2;
  }

  private readonly flightHooks: FlightHooks = {
    abandoned: () => this.closed,
    saved: (claim, write) => this.filer.file(write, claim.card),
    ended: (flight) => {
      this.flights.delete(flight);
      this.watcher.wake(flight.claim.key);
    },
  };
}
