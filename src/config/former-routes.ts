import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import type { Ms } from "../engine/policy.ts";
import type { Log } from "../journal/log.ts";
import { digest } from "../util/digest.ts";
import { shownUpstream } from "./describe.ts";
import { FIRST_KEYING } from "./former-defaults.ts";
import { keyAlike } from "./key-schemes.ts";
import { differencesOf, firstKeyingOf, keyingOf, routesOfKeying } from "./keying.ts";
import { movedRoutes } from "./moved-routes.ts";
import { SettingsError } from "./parse.ts";
import type { Registration, Registry } from "./registry.ts";
import type { Route, SchemeSettings } from "./route.ts";
import type { Routes } from "./routes.ts";
import { type Config, DEFAULT_STORE } from "./schema.ts";
import { MAX_DELAY } from "./values.ts";

const POLL: Ms = 1000;
const HEARTBEAT: Ms = 10_000;
/**
 * A request is looked up under the keys of at most this many other gateway configurations. Each configuration that
 * gives the request different keys costs one more parse of its body.
 */
const MAX_OTHER_SETTINGS = 8;

const TOO_MANY_CHANGES =
  `the store already holds writes that were keyed in ${MAX_OTHER_SETTINGS} other ways, and retries of the oldest would ` +
  "no longer be recognised. Wait until they are past their retention, or restart";
const STORE_DOWN = "a change of how writes are keyed must be noted in the store, which is down. Try again";

/**
 * The settings from which a gateway computes the keys of writes. Gateways share one registration in the store if they
 * agree on these settings and on the upstream (see `registry.ts`).
 */
interface Keyed {
  /** The settings that decide a write's keys, as JSON text. */
  readonly keying: string;
  /** The routes that the settings describe, or undefined if this version cannot read the settings. */
  readonly routes: Routes | undefined;
}

interface Own extends Keyed {
  readonly config: Config;
  readonly routes: Routes;
  readonly registration: Omit<Registration, "seenAt">;
}

/**
 * Tracks the settings of every gateway, running or stopped, that may have writes to this API in the store. Different
 * settings can give one request different keys, so a retry must be looked up under each gateway's keys.
 */
export class FormerRoutes {
  /**
   * True if a running gateway on the same store may serve a different API. Writes are then refused, because a write to
   * one API could be mistaken for a duplicate of a write to the other.
   */
  hasRival = false;
  private readonly registry: Registry;
  private readonly log: Log;
  private own: Own;
  /**
   * A reload of the settings can move this gateway from one registration to another. `nextId` is the id of the new
   * registration. `leftId` is the id of the old registration, and is kept until this gateway has marked the old
   * registration as stopped in the store.
   */
  private nextId: string | undefined;
  private leftId: string | undefined;
  /**
   * The settings of every gateway that serves or once served this API, including this gateway. They are keyed by
   * registration id, with the latest first.
   */
  private known = new Map<string, Keyed>();
  private differing: Routes[] = [];
  /**
   * The routes of stopped gateways that had no `api` name and a different upstream URL from this gateway's. That URL
   * may have been this API's old address, or another API. So those gateways' stored answers are never replayed.
   */
  private doubtful = new Set<Routes | undefined>();
  private registeredAt: Ms | undefined;
  private turn: Promise<unknown> = Promise.resolve();
  private timer: NodeJS.Timeout | undefined;
  private hasRegistered = false;
  private closed = false;

  constructor(registry: Registry, config: Config, routes: Routes, log: Log) {
    this.registry = registry;
    this.log = log;
    this.own = ownOf(config, routes);
  }

  /**
   * Registers this gateway in the store, and reads the other gateways' settings. Throws a SettingsError if a running
   * gateway uses the same store and appears to serve a different API.
   */
  async start(): Promise<void> {
    const list = (await this.register()) ?? [];
    await this.learn(list);
    // If a running gateway keys writes differently, wait until it has polled the store and read our settings. Until
    // then, it would not recognise the retry of a write that we store.
    const differs = ({ id }: Registration): boolean => keysOtherwise(this.known.get(id), this.own.routes);
    if (list.some((other) => differs(other) && this.isRunning(other))) await sleep(POLL * 1.5);
    this.pollLater();
  }

  /**
   * Prepares a reload, and returns a function that switches this gateway to the new settings. Throws a SettingsError if
   * retries might go unrecognised after the switch.
   */
  async prepare(config: Config, routes: Routes): Promise<() => void> {
    const next = ownOf(config, routes);
    this.nextId = next.registration.id;
    if (keysOtherwise(this.own, routes)) {
      // To recognise a retry, the gateway also looks it up with the keys that other settings would give it, such as the
      // settings before a reload. It tries at most `MAX_OTHER_SETTINGS` of these, so a reload that needs more is
      // refused.
      if (differingFrom(routes, [this.own, ...this.known.values()]).length > MAX_OTHER_SETTINGS)
        throw new SettingsError(TOO_MANY_CHANGES);
      // The new settings give writes different keys, which other gateways must be able to look up. So save the settings
      // in the store, and wait until those gateways have polled it.
      if (!(await this.inTurn(() => this.announce(next)))) throw new SettingsError(STORE_DOWN);
      await sleep(POLL * 1.5);
    }
    return () => this.use(next);
  }

  /**
   * An earlier attempt may have been stored under other settings, by another gateway or before a reload. Returns the
   * routes that the request matches under those settings. Routes that compute the same keys as `route` are left out.
   */
  routesOf(method: string, target: string, route: SchemeSettings): Route[] {
    if (this.differing.length === 0) return [];
    const found = this.differing.map((routes) => {
      const other = routes.find(method, target);
      // Routes in `doubtful` come from a gateway that may have served a different API, so its answers must not be
      // replayed. The made-up `callerScheme` makes its writes count as those of a former identity, so a retry is
      // refused, not replayed.
      return this.doubtful.has(routes)
        ? { ...other, keyScheme: route.keyScheme, callerScheme: "doubtful" }
        : other;
    });
    return found.filter(
      (other, at) => !keyAlike(other, route) && found.findIndex((each) => keyAlike(each, other)) === at,
    );
  }

  /**
   * The routes with the defaults of writegate's first release. They are needed to find the writes that the first
   * release stored. Undefined if none of those writes can still be in the store.
   */
  get first(): Routes | undefined {
    return this.differing.find(
      (routes) => routes.unmatched("POST").keying === FIRST_KEYING && !this.doubtful.has(routes),
    );
  }

  async close(): Promise<void> {
    this.closed = true;
    clearTimeout(this.timer);
    await this.turn;
    if (!this.hasRegistered) return;
    const stopped = { ...this.own.registration, seenAt: this.registry.now(), process: undefined };
    await this.registry.update((list) => [stopped, ...list.filter(({ id }) => id !== stopped.id)]);
  }

  private async announce(next: Own): Promise<boolean> {
    const { registry } = this;
    const both = [next, this.own];
    for (const { registration, config } of both)
      if (!(await registry.putSettings(registration.id, keyingOf(config)))) return false;
    const added = both.map(({ registration }) => ({ ...registration, seenAt: registry.now() }));
    const list = await registry.update((all) => [
      ...added,
      ...all.filter((other) => !added.some(({ id }) => id === other.id)),
    ]);
    if (list === undefined) return false;
    this.known = new Map([...this.known, ...both.map((own) => [own.registration.id, own] as const)]);
    this.findDiffering();
    return true;
  }

  private use(next: Own): void {
    const { id } = this.own.registration;
    if (id !== next.registration.id) this.leftId = id;
    this.own = next;
    this.findDiffering();
    void this.poll(true);
  }

  private inTurn<T>(step: () => Promise<T>): Promise<T> {
    const done = this.turn.then(step);
    this.turn = done.catch(() => undefined);
    return done;
  }

  private pollLater(): void {
    this.timer = setTimeout(() => this.poll().then(() => this.closed || this.pollLater()), POLL).unref();
  }

  private poll(changed = false): Promise<void> {
    return this.inTurn(async () => {
      if (changed) this.registeredAt = undefined;
      const isDue = this.registry.now() >= (this.registeredAt ?? 0) + HEARTBEAT;
      const list = await (isDue ? this.register() : this.registry.list());
      // Gateways with equal settings share one registration in the store. When one of them stops, it may mark the
      // shared registration as stopped, although this gateway is still running. If that has happened, `registeredAt` is
      // cleared, so that the next poll registers this gateway again.
      if (list?.some(({ id, process }) => id === this.own.registration.id && !process))
        this.registeredAt = undefined;
      if (list) await this.learn(list);
    }).catch((error: Error) => {
      // A SettingsError means that another gateway uses this store for a different API. Normally `start` throws that
      // error. But if the store was down during `start`, a later poll throws it instead.
      const isRival = error instanceof SettingsError;
      this.hasRival ||= isRival;
      this.log.warnRarely(
        isRival ? `writes are refused. ${error.message}` : `internal error, please report it: ${error.stack}`,
      );
    });
  }

  private async register(): Promise<Registration[] | undefined> {
    const { registry, leftId } = this;
    const { config, registration: own } = this.own;
    const before = await registry.list();
    if (before === undefined) return undefined;
    const now = registry.now();
    const added: Registration[] = [{ ...own, seenAt: now }];
    if (before.length === 0 && (await registry.hasWrites())) {
      // The store has writes but no registrations. So the writes come from writegate's first release, the only release
      // that did not register its settings. A guess at those settings is registered here, so that retries of the old
      // writes are still recognised.
      const first = { ...added[0], id: `${own.id}.1`, api: undefined, process: undefined };
      if (await registry.putSettings(first.id, firstKeyingOf(config))) added.push(first);
    }
    if (this.registeredAt === undefined && !(await registry.putSettings(own.id, keyingOf(config))))
      return before;

    // A registration lapses when its gateway has not been seen for `retention`, the time for which writes are kept.
    const hasLapsed = ({ seenAt, retention }: Registration): boolean =>
      seenAt + retention + 3 * HEARTBEAT < now;
    const oldestUnknown = (before.some(hasLapsed) && (await registry.oldestUnknown())) || 0;
    // A gateway can have left unknown writes only if the store's oldest one dates from before that gateway stopped.
    // `MAX_DELAY` is added because, after a crash, writes become unknown only when their leases expire.
    const mayHaveUnknownWrites = ({ seenAt }: Registration): boolean =>
      oldestUnknown <= seenAt + 3 * HEARTBEAT + MAX_DELAY;
    // An unknown write is stored for longer than `retention`. Recognising its retry requires the settings of the
    // gateway that stored it. So a lapsed registration is kept while that gateway may still have unknown writes.
    const matters = (other: Registration): boolean => !hasLapsed(other) || mayHaveUnknownWrites(other);
    const list = await registry.update((all) => {
      if (!this.hasRegistered) this.refuseOtherApi(all);
      const others = all.map((other) =>
        other.id === leftId ? { ...other, seenAt: now, process: undefined } : other,
      );
      return [...added, ...others.filter((other) => other.id !== own.id && matters(other))];
    });
    if (list) this.registeredAt = now;
    this.hasRegistered ||= list !== undefined;
    if (list) this.hasRival = false;
    if (list && this.leftId === leftId) this.leftId = undefined;
    return list ?? before;
  }

  private refuseOtherApi(list: readonly Registration[]): void {
    const { config, registration: own } = this.own;
    const mayClash = (other: Registration): boolean =>
      // Two unrelated programs can end up sharing the default store by accident, so any other gateway on that store may
      // clash with this one.
      config.store === DEFAULT_STORE ||
      // If the user chose the store, a clash needs evidence of two different APIs, which means two upstreams to
      // compare. A gateway that runs as a library has no upstream, so it never clashes in that store.
      (hasUpstream(own) && hasUpstream(other));
    const rival = list.find((other) => this.mayBeOtherApi(other) && mayClash(other) && this.isRunning(other));
    if (rival === undefined) return;
    throw new SettingsError(
      `store: a running gateway for ${rival.shownUpstream} uses this store, and each would take the other's writes ` +
        "for its own. If the two upstreams are one API, give both gateways the same name with the setting api " +
        "(WRITEGATE_API). If they are two, give them different names, or a store each. A gateway that has crashed on " +
        `another machine counts as running for ${(3 * HEARTBEAT) / 1000} s`,
    );
  }

  private async learn(list: readonly Registration[]): Promise<void> {
    const { own } = this;
    const known = new Map<string, Keyed>();
    const doubtful = new Set<Routes | undefined>();
    for (const other of list) {
      const kinship = this.kinshipOf(other, list);
      if (kinship === "another api") continue;
      const keyed =
        other.id === own.registration.id
          ? own
          : (this.known.get(other.id) ?? (await this.loadSettingsOf(other)));
      if (keyed) known.set(other.id, keyed);
      if (kinship === "doubtful") doubtful.add(keyed?.routes);
    }
    const isSame = known.size === this.known.size && [...known.keys()].every((each) => this.known.has(each));
    this.known = known;
    this.doubtful = doubtful;
    if (!isSame) this.findDiffering();
  }

  /** Decides whether the gateways of another registration wrote to the same API as this gateway. */
  private kinshipOf(
    other: Registration,
    list: readonly Registration[],
  ): "same api" | "another api" | "doubtful" {
    const own = this.own.registration;
    if (other.api === own.api) return "same api";
    if (other.api !== undefined && own.api !== undefined) return "another api";
    // At this point, exactly one of the two gateways names its API with the setting `api`.
    const [named, unnamed] = own.api === undefined ? [other, own] : [own, other];
    const namesAt = ({ upstream }: Pick<Registration, "upstream">): string[] =>
      [own, ...list].flatMap((each) => (each.upstream === upstream && each.api) || []);
    // A registration that has both an `api` name and an upstream shows which API is at that upstream. So the unnamed
    // gateway's API is looked up by its upstream.
    if (namesAt(unnamed).some((name) => name === named.api)) return "same api";
    // True if a registration without an `api` name is already known to belong to this API. That is so if its upstream
    // is also registered under this gateway's `api` name.
    const hasPast = list.some(
      (each) => each.api === undefined && namesAt(each).some((name) => name === own.api),
    );
    // A user may change `upstream` and add the `api` setting in the same restart. The gateway's old registration then
    // has another URL and no name, just as another API's would. The two cases look the same, so the result is doubtful.
    const mayHaveMoved = named === own && !hasPast && namesAt(other).length === 0 && !this.isRunning(other);
    return mayHaveMoved && hasUpstream(own) && hasUpstream(other) ? "doubtful" : "another api";
  }

  /** Reads the settings of a newly seen registration, and warns if they conflict with this gateway's. */
  private async loadSettingsOf(other: Registration): Promise<Keyed | undefined> {
    const { own, log } = this;
    const keying = await this.registry.settingsOf(other.id);
    if (keying === undefined) return undefined;
    const keyed = { keying: JSON.stringify(keying), routes: routesOfKeying(keying, own.config) };
    // During a reload, another worker process may register the new settings before this process has switched to them.
    // That is not a conflict, so no warning is logged.
    if (other.id === this.nextId) return keyed;

    const differences = keyed.routes ? differencesOf(own.routes, keyed.routes) : ["some routes"];
    if (this.mayBeOtherApi(other))
      log.warnOnce(
        `this store also serves the upstream ${other.shownUpstream}. If that is another API, each takes the ` +
          "other's writes for its own: name each with the setting api, or give each its own store",
      );
    // Early releases stored their settings without `version` and without each route's upstream. For such settings,
    // there is no way to tell whether a route's upstream has changed.
    const moved = keyed.routes && "version" in keying ? movedRoutes(keyed.routes, own.routes) : [];
    for (const name of moved)
      log.warnOnce(
        `another gateway on this store sends, or sent, ${name} to another upstream. That counts as another API, so ` +
          "a retry of one of its writes is not recognised here",
      );
    if (differences.length > 0 && this.isRunning(other))
      log.warnOnce(
        `a running gateway on this store has other settings for keying ${differences.slice(0, 5).join(", ")}. Retries are ` +
          "still recognised, but equal writes that reach both at the same moment may both be sent",
      );
    return keyed;
  }

  private findDiffering(): void {
    const { routes } = this.own;
    const others = differingFrom(routes, [...this.known.values()]).slice(0, MAX_OTHER_SETTINGS);
    // The current routes are listed too. A request that arrived just before a reload still uses the old routes, and
    // must be able to find a duplicate stored under the current routes' keys.
    this.differing = others.length > 0 ? [routes, ...others] : [];
  }

  private mayBeOtherApi({ api, upstream }: Registration): boolean {
    const own = this.own.registration;
    return api === undefined && own.api === undefined && upstream !== own.upstream;
  }

  private isRunning({ process: other, seenAt }: Registration): boolean {
    if (other === undefined || this.registry.now() > seenAt + 3 * HEARTBEAT) return false;
    return other.host !== hostname() || exists(other.pid);
  }
}

function ownOf(config: Config, routes: Routes): Own {
  const upstream = digest([config.upstream.href]);
  const keying = JSON.stringify(keyingOf(config));
  const registration = {
    id: digest([upstream, keying]),
    api: config.api,
    upstream,
    shownUpstream: shownUpstream(config),
    retention: Math.max(...routes.all().map(({ retention, window }) => Math.max(retention, window))),
    process: { host: hostname(), pid: process.pid },
  };
  return { config, routes, keying, registration };
}

function hasUpstream({ shownUpstream }: Pick<Registration, "shownUpstream">): boolean {
  return !/\.invalid\/?$/.test(shownUpstream);
}

function keysOtherwise(other: Keyed | undefined, routes: Routes): boolean {
  return other?.routes !== undefined && differencesOf(routes, other.routes).length > 0;
}

/**
 * Returns the routes of each configuration in `all` that computes keys differently from `routes`. Duplicate
 * configurations count once.
 */
function differingFrom(routes: Routes, all: readonly Keyed[]): Routes[] {
  const distinct = new Map(all.map((other) => [other.keying, other]));
  return [...distinct.values()].flatMap((other) => (keysOtherwise(other, routes) && other.routes) || []);
}

function exists(pid: number): boolean {
  try {
    // Signal 0 sends nothing, and only tests whether the process exists.
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "EPERM";
  }
}
