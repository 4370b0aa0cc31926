import { placeholdersOf } from "../config/probe.ts";
import { hasOwnProbe, readProbeHeaders } from "../config/probe-headers.ts";
import type { BasicSettings, Route } from "../config/route.ts";
import type { Routes } from "../config/routes.ts";
import { frees, isDue, type OwnProbe, type ProbeTrust, trustIn } from "../engine/rules/own-probe.ts";
import type { ProbeRun } from "../engine/rules/probe.ts";
import { unknownCauseOf } from "../engine/rules/ruling.ts";
import type { StoredWrite } from "../engine/rules/snapshot.ts";
import type { Chooser, UnknownWrites } from "../engine/unknown-writes.ts";
import { TURN_PAUSE } from "../engine/unknown-writes.ts";
import { probeParamsIn } from "../flow/probe-params.ts";
import { ProblemError } from "../flow/problem.ts";
import { timeNow } from "../journal/line.ts";
import { digest } from "../util/digest.ts";
import { type Channel, UNCOUNTED, type UpstreamRequest } from "./channel.ts";
import type { HttpServices } from "./exchange.ts";
import { HeaderList } from "./message/header-list.ts";
import { probeByGet } from "./probe.ts";

/** The routes that are in force, and a way to send a request to each route's API. */
export interface Apis {
  readonly routes: Routes;
  /**
   * Sends a probe. It is absent when the gateway runs as a library inside an application, which has no upstream to
   * call. No probes are then sent in the background.
   */
  send?(route: Route, request: UpstreamRequest): ReturnType<Channel["send"]>;
}

type SettlerDeps = Pick<HttpServices, "identifier" | "journal" | "log" | "breakers" | "receipts">;

/**
 * Settles unknown writes in the background, without waiting for a retry. It reads their receipts or probes the API, and
 * never sends a write.
 */
export class Settler {
  private readonly unknownWrites: UnknownWrites;
  private readonly deps: SettlerDeps;
  private apis: Apis | undefined;
  private timer: NodeJS.Timeout | undefined;
  private turn: Promise<void> | undefined;

  constructor(unknownWrites: UnknownWrites, deps: SettlerDeps) {
    this.unknownWrites = unknownWrites;
    this.deps = deps;
  }

  /**
   * Starts the settler, or gives it new settings. It stays idle unless a route has receipts or a probe with its own
   * credentials.
   */
  use(apis: Apis): void {
    const { routes } = apis;
    const hasWork = routes.all().some((route) => hasOwnProbe(route, routes) || this.deps.receipts.of(route));
    this.apis = hasWork ? apis : undefined;
    if (this.timer === undefined) this.runLater();
  }

  /** Stops the settler. Resolves when the round of settling that is in progress has ended. */
  async close(): Promise<void> {
    this.apis = undefined;
    clearTimeout(this.timer);
    await this.turn;
  }

  private runLater(): void {
    const run = (): void => {
      this.turn = this.takeTurn()
        .catch((error: Error) => this.deps.log.warnRarely(`internal error, please report it: ${error.stack}`))
        .then(() => this.runLater());
    };
    this.timer = this.apis && setTimeout(run, TURN_PAUSE).unref();
  }

  private async takeTurn(): Promise<void> {
    const { apis } = this;
    if (apis) await Promise.all([this.settleByReceipts(apis), this.settleByProbes(apis)]);
  }

  private async settleByReceipts({ routes }: Apis): Promise<void> {
    const { unknownWrites, deps } = this;
    const byName = new Map(
      routes.all().flatMap((route) => (deps.receipts.of(route) ? [[route.name, route]] : [])),
    );
    if (byName.size === 0) return;
    const choose: Chooser = ({ record }, from, to) => {
      const route = byName.get(record.route);
      return route !== undefined && record.receipt !== undefined && isDue(record, route, from, to);
    };
    const name = digest([...byName].map(([name, { receipts }]) => `${name} ${receipts?.shown}`));
    await unknownWrites.takeTurn(name, choose, async (about) => {
      const route = byName.get(about.record.route) as Route;
      const askedAt = unknownWrites.now();
      const result = await deps.receipts.settleWithoutCaller(about.record, route);
      if (result.saw === "write" || result.saw === "void")
        await this.settle({ about, askedAt, result }, route, "receipt");
    });
  }

  private async settleByProbes(apis: Apis): Promise<void> {
    const { routes } = apis;
    const probing = routes.all().filter((route) => hasOwnProbe(route, routes));
    if (probing.length === 0) return;
    const probes = new Map(
      await Promise.all(probing.map(async (route) => [nameOf(route), await this.ownProbeOf(route)] as const)),
    );
    const trusted = new Map<StoredWrite, ProbeTrust>();
    const choose: Chooser = (write, from, to) => {
      const route = routes.of(write.record);
      const probe = hasOwnProbe(route, routes) && probes.get(nameOf(route));
      if (!probe || !isDue(write.record, route, from, to)) return false;
      const trust = trustIn(probe, write, route);
      if (trust) trusted.set(write, trust);
      else this.deps.log.warnOnce(outOfReach(route));
      return trust !== undefined;
    };
    // Gateways share a cursor into the list of unknown writes, but only if their probe settings have the same hash.
    // Otherwise a gateway could move the cursor past a write that only a gateway with different settings can probe.
    const name = digest([JSON.stringify([...probes])]);
    await this.unknownWrites.takeTurn(name, choose, (write) =>
      this.look(apis, write, trusted.get(write) as ProbeTrust),
    );
  }

  private async ownProbeOf(route: Route): Promise<OwnProbe | undefined> {
    const headers = new HeaderList(readProbeHeaders(route));
    const request = { startedAt: 0, method: "GET", target: "/", headers, route, addresses: [], peer: "" };
    try {
      const { tenant, caller } = await this.deps.identifier.identify(request, route);
      return {
        identity: { tenant, caller },
        callersAreShared: route.caller === "shared",
        seesAll: route.probe?.seesAll === true,
        asksByRequestId: placeholdersOf(route.probe).includes("request_id"),
      };
    } catch (error) {
      if (!(error instanceof ProblemError)) throw error;
      this.deps.log.warnRarely(
        `the probe of ${route.name ?? "defaults"} cannot use its token (${error.problem.reason})`,
      );
      return undefined;
    }
  }

  private async look(apis: Apis, about: StoredWrite, trust: ProbeTrust): Promise<void> {
    const { unknownWrites, deps } = this;
    const { record } = about;
    const route = apis.routes.of(record);
    const params = probeParamsIn(route, record.resource, new Uint8Array());
    const sendTo = apis.send?.bind(apis);
    if (params === undefined || sendTo === undefined) return;
    const send: Channel["send"] = (request) => {
      const call = sendTo(route, request);
      deps.breakers?.of(route)?.watchRead(call);
      return call;
    };
    const headers = new HeaderList(readProbeHeaders(route));
    const askedAt = unknownWrites.now();
    const result = await probeByGet({ send, memory: UNCOUNTED }, route, headers, params, record, deps.log);

    const counts =
      result.saw === "write"
        ? trust.presence === "yes" || (trust.presence !== "no" && (await unknownWrites.hasUniqueId(about)))
        : frees(result, askedAt, trust, record, route);
    if (counts) await this.settle({ about, askedAt, result }, route, "probe");
  }

  private async settle(run: ProbeRun, route: Route, by: "receipt" | "probe"): Promise<void> {
    if (await this.unknownWrites.settle(run, route)) this.journal(run, route, by);
  }

  /** Journals a settled write in the same form as an operator's ruling. */
  private journal(
    { about: { record }, askedAt, result }: ProbeRun,
    { protocol }: BasicSettings,
    by: string,
  ): void {
    const { journal } = this.deps;
    const now = this.unknownWrites.now();
    journal.print({
      time: timeNow(),
      request_id: record.requestId,
      minted: record.minted,
      attempt: 0,
      process: by,
      id: result.saw === "write" ? result.id : undefined,
      content_key: journal.pseudonyms.contentKey(record),
      caller: journal.pseudonyms.caller(record.caller),
      gateway: journal.gateway,
      operation: record.action ?? record.operation,
      protocol: protocol === "http" ? undefined : protocol,
      resource: record.resource,
      route: record.route ?? null,
      verdict: "resolved",
      outcome: result.saw === "write" ? "applied" : "not-applied",
      status: null,
      layer: unknownCauseOf(record, now)?.layer ?? null,
      ms: Math.round(now - askedAt),
    });
  }
}

/**
 * Returns a string that is equal for routes with the same name, the same probe and the same way of identifying callers.
 */
function nameOf({ name, probe, caller, tenantHeaders }: Route): string {
  return JSON.stringify([name, probe, caller, tenantHeaders]);
}

function outOfReach({ name = "defaults" }: BasicSettings): string {
  return (
    `some unknown writes of ${name} are left to a retry or an operator. The probe's own credentials cannot ` +
    'speak for their tenant or caller, or their path is masked: see "Without a retry" in docs/probes.md'
  );
}
