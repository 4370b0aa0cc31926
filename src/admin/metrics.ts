import { Counter, Gauge, Histogram, Registry } from "prom-client";
import type { OpenBreakers } from "../http/breaker.ts";
import type { RouteTrust, UnknownBacklog } from "./contract.ts";
import type { Sample } from "./meter.ts";

/**
 * The buckets of the latency histogram. They range from 1 ms, about the time of a local replay, to the default
 * `timeout`.
 */
const SECONDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60];

/**
 * The Prometheus metrics. Anyone can read them without a token, so labels must not reveal a path, an id or a caller.
 */
export class Metrics {
  /** The global registry is not used, because it belongs to the program that embeds the gateway. */
  private readonly registry = new Registry();
  readonly contentType = this.registry.contentType;

  private readonly requests = new Counter({
    name: "writegate_requests_total",
    help: "Guarded requests, by the route's match, the tool or mutation if there is one, and the verdict.",
    labelNames: ["route", "action", "verdict"],
    registers: [this.registry],
  });
  private readonly duration = new Histogram({
    name: "writegate_request_duration_seconds",
    help: "How long guarded requests took, with the API's own time.",
    labelNames: ["route"],
    buckets: SECONDS,
    registers: [this.registry],
  });
  private readonly unguarded = new Counter({
    name: "writegate_unguarded_requests_total",
    help: "Writes sent without a guard, under onStoreDown: forward.",
    registers: [this.registry],
  });
  private readonly breakerOpen = new Gauge({
    name: "writegate_breaker_open",
    help: "1 while the breaker of this upstream is open, in any worker.",
    labelNames: ["upstream"],
    registers: [this.registry],
  });
  readonly storeErrors = new Counter({
    name: "writegate_store_errors_total",
    help: "Calls to the store that failed.",
    registers: [this.registry],
  });
  private readonly storeUp = new Gauge({
    name: "writegate_store_up",
    help: "1 if the store could be read for this scrape.",
    registers: [this.registry],
  });
  private readonly unknown = new Gauge({
    name: "writegate_unknown_writes",
    help: "Writes in the store whose outcome is unknown, from all gateways.",
    registers: [this.registry],
  });
  private readonly oldestUnknown = new Gauge({
    name: "writegate_unknown_oldest_age_seconds",
    help: "The age of the oldest of them, or 0.",
    registers: [this.registry],
  });
  private readonly trusted = new Gauge({
    name: "writegate_receipts_trusted",
    help: "1 if the voids of this route count as proof. 0 if it has missed a receipt, or has not yet shown one.",
    labelNames: ["route", "state"],
    registers: [this.registry],
  });

  showTrust(routes: readonly RouteTrust[]): void {
    this.trusted.reset();
    for (const { route, state } of routes) this.trusted.set({ route, state }, Number(state === "trusted"));
  }

  count({ route, verdict, mode, ms }: Sample, action: string | undefined): void {
    const name = route ?? "(unmatched)";
    this.requests.inc(action === undefined ? { route: name, verdict } : { route: name, action, verdict });
    this.duration.observe({ route: name }, ms / 1000);
    if (mode === "unguarded") this.unguarded.inc();
  }

  showBreakers(open: OpenBreakers): void {
    this.breakerOpen.reset();
    for (const [upstream, isOpen] of Object.entries(open)) this.breakerOpen.set({ upstream }, Number(isOpen));
  }

  /**
   * Renders the metrics. While the store is down, the unknown writes cannot be counted, and `unknown` is undefined. The
   * gauges for unknown writes are then left out, because a value of 0 would suggest that all is well.
   */
  text(unknown: UnknownBacklog | undefined): Promise<string> {
    this.storeUp.set(unknown ? 1 : 0);
    if (unknown) {
      this.unknown.set(unknown.count);
      this.oldestUnknown.set(unknown.oldest_age_ms / 1000);
    } else {
      this.unknown.remove();
      this.oldestUnknown.remove();
    }
    return this.registry.metrics();
  }
}
