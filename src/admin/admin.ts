import { setTimeout as sleep } from "node:timers/promises";
import Fastify from "fastify";
import { shownUpstream } from "../config/describe.ts";
import { SettingsError } from "../config/parse.ts";
import { Routes } from "../config/routes.ts";
import type { Config } from "../config/schema.ts";
import { Notes } from "../engine/notes.ts";
import { goesOnWithoutStore, type Ms } from "../engine/policy.ts";
import type { Runtime } from "../engine/runtime.ts";
import { logStoreError } from "../engine/runtime.ts";
import type { Store } from "../engine/store.ts";
import { WriteAdmin } from "../engine/write-admin.ts";
import type { OpenBreakers } from "../http/breaker.ts";
import type { Journal } from "../journal/journal.ts";
import type { Log } from "../journal/log.ts";
import { bind } from "../proxy/server.ts";
import { Activity } from "./activity.ts";
import { api } from "./api.ts";
import type { Overview } from "./contract.ts";
import { HealthChecks } from "./health.ts";
import { LabelSet, type Meter, type Sample } from "./meter.ts";
import { Metrics } from "./metrics.ts";
import { pages, SAFETY_HEADERS } from "./pages.ts";
import { nameOfToken } from "./tokens.ts";
import { TrustAdmin } from "./trust.ts";
import { Writes } from "./writes.ts";

export type Phase = "starting" | "ready" | "draining";

/** What the admin listener needs of the gateway. */
export interface AdminDeps {
  readonly store: Store;
  readonly runtime: Runtime;
  readonly journal: Journal;
  readonly log: Log;
  phase(): Phase;
}

type AdminConfig = NonNullable<Config["admin"]>;

/** A shutdown waits this long for calls in progress, so that a ruling which is under way reaches the journal. */
const CLOSE_GRACE: Ms = 3000;

const NONE_AWAITED = { count: 0, more: false, writes: [] };

/** The listener for operators: health, metrics, the console and its API. */
export class Admin implements Meter {
  private config: Config;
  private readonly own: AdminConfig;
  private readonly routes: Routes;
  private readonly activity: Activity;
  private breakers: OpenBreakers = {};
  private readonly metrics = new Metrics();
  private readonly actions = new LabelSet();
  private readonly app = Fastify({ requestTimeout: 30_000 });

  constructor(config: Config, own: AdminConfig) {
    this.config = config;
    this.own = own;
    this.routes = new Routes(config);
    this.activity = new Activity(this.routes.all());
  }

  /** Switches to reloaded settings, including their routes and tokens. */
  use(config: Config): void {
    this.config = config;
    this.routes.become(new Routes(config));
  }

  count(sample: Sample): void {
    const action = sample.isAction ? (this.actions.admit(sample.operation, sample) ?? "(other)") : undefined;
    if (sample.timedOutAt !== undefined) this.activity.countAsUnknown(sample, action, sample.timedOutAt);
    else {
      this.metrics.count(sample, action);
      this.activity.count(sample, action);
    }
  }

  countStoreErrors(errors: number): void {
    this.metrics.storeErrors.inc(errors);
  }

  showBreakers(open: OpenBreakers): void {
    this.breakers = open;
    this.metrics.showBreakers(open);
  }

  /** Starts listening, and returns the listener's URL. */
  async listen(deps: AdminDeps): Promise<string> {
    const { app } = this;
    this.addRoutes(deps);
    await app.ready();
    const address = await bind(app.server, this.own.listen).catch((error: Error) => {
      throw new SettingsError(`admin.listen: ${error.message}. Choose another address`);
    });
    return `http://${address}`;
  }

  /** Lets the process end even though the listener is still open. */
  unref(): void {
    this.app.server.unref().on("connection", (socket) => socket.unref());
  }

  async close(): Promise<void> {
    const { server } = this.app;
    const closed = new Promise((resolve) => server.close(resolve));
    await Promise.race([closed, sleep(CLOSE_GRACE, undefined, { ref: false })]);
    server.closeAllConnections();
  }

  private addRoutes({ store, runtime, journal, log, phase }: AdminDeps): void {
    const { app, routes, metrics, activity } = this;
    const writeAdmin = new WriteAdmin(store, runtime, (facts) => routes.of(facts));
    const trustAdmin = new TrustAdmin(new Notes(store, runtime), routes);
    const health = new HealthChecks(writeAdmin, trustAdmin, runtime);
    const writes = new Writes(writeAdmin, routes, journal.pseudonyms);
    const startedAt = new Date().toISOString();
    // In observe mode, or with `onStoreDown: forward`, the gateway keeps serving while its store is down. It must then
    // stay ready, or a load balancer would drop it.
    const needsStore = (): boolean => !this.config.observe && !goesOnWithoutStore(this.config);

    app.addHook("onRequest", async (_request, reply) => void reply.headers(SAFETY_HEADERS));
    app.get("/healthz", async () => "alive\n");
    app.get<{ Querystring: { exclude?: string } }>("/readyz", async ({ query }, reply) => {
      // `?exclude=store` lets a pod stay ready during a store outage. Kubernetes then keeps sending it traffic, so read
      // requests, which need no store, are still served.
      if (query.exclude === "store" && phase() === "ready") return "ready\n";
      const storeWorks = phase() === "ready" && (await health.storeWorks());
      if (phase() !== "ready") return reply.code(503).send(`${phase()}\n`);
      if (storeWorks) return "ready\n";
      return reply.code(needsStore() ? 503 : 200).send("the store is unavailable\n");
    });
    app.get("/metrics", async (_request, reply) => {
      const [unknown, trust] = await Promise.all([health.countUnknown(), health.trust()]);
      metrics.showTrust(trust);
      return reply.type(metrics.contentType).send(await metrics.text(unknown));
    });

    const overview = async (): Promise<Overview> => ({
      receipts: await health.trust(),
      unknown: (await health.countUnknown()) ?? null,
      breakers: Object.entries(this.breakers).flatMap(([upstream, isOpen]) => (isOpen ? { upstream } : [])),
      awaited: await writes.awaited().catch((error) => logStoreError(runtime, error) ?? NONE_AWAITED),
      gateway: journal.gateway,
      upstream: shownUpstream(this.config),
      phase: phase(),
      started_at: startedAt,
      timelines: activity.timelines(),
      routes: activity.table(),
    });
    const operatorWith = (token: string): string | undefined => nameOfToken(token, this.config.admin);
    app.register(api, {
      prefix: "/api",
      operatorWith,
      writeAdmin,
      trustAdmin,
      routes,
      journal,
      overview,
      runtime,
      log,
    });
    app.register(pages);
  }
}
