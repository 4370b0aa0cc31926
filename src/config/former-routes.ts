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

const POLL: Ms = 1000;
const HEARTBEAT: Ms = 10_000;
/**
 * Limits how many former sets of settings are kept. Where a route differs, each set costs one more parse of every
 * write.
 */
const MAX_OTHER_SETTINGS = 8;

const TOO_MANY_CHANGES =
  `the store already holds writes that were keyed in ${MAX_OTHER_SETTINGS} other ways, and retries of the oldest would ` +
  "no longer be recognised. Wait until they are past their retention, or restart";
const STORE_DOWN = "a change of how writes are keyed must be noted in the store, which is down. Try again";

/**
 * The settings that affect keys, as one registration has them. A registration is the store's record of all gateways
 * that share one upstream and these settings.
 */
interface Keyed {
  /** The settings, as JSON text. */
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
 * Tracks the settings of other gateways that use this store, or whose writes it still holds, so that a retry can also
 * be looked up under their keys. After a reload, this gateway's own former settings are tracked too.
 */
export class FormerRoutes {
  /**
   * True if a running gateway on this store may serve another API. Such a clash normally stops the start. If the store
   * was down at the start, the clash is found only later, and this gateway then refuses writes.
   */
  hasRival = false;
  private readonly registry: Registry;
  private readonly log: Log;
  private own: Own;
  /**
   * `nextId` is the id of the registration that a reload switches to. `leftId` is the id from before the reload, and is
   * kept until the store shows that registration as stopped.
   */
  private nextId: string | undefined;
  private leftId: string | undefined;
  /** The settings of each registration for this API, this gateway's included, with the latest first. */
  private known = new Map<string, Keyed>();
  private differing: Routes[] = [];
  /** The routes of stopped gateways that may have served either this API or another one. */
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

  /** Throws a SettingsError if a running gateway on this store may serve another API. */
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
   * Announces new settings to all gateways, and returns a function that switches this gateway to them. Throws a
   * SettingsError if writes that were made under the present settings could not be recognised afterwards.
   */
  async prepare(config: Config, routes: Routes): Promise<() => void> {
    const next = ownOf(config, routes);
    this.nextId = next.registration.id;
    if (keysOtherwise(this.own, routes)) {
      if (differingFrom(routes, [this.own, ...this.known.values()]).length > MAX_OTHER_SETTINGS)
        throw new SettingsError(TOO_MANY_CHANGES);
      if (!(await this.inTurn(() => this.announce(next)))) throw new SettingsError(STORE_DOWN);
      await sleep(POLL * 1.5);
    }
    return () => this.use(next);
  }

  /** Returns the routes under which other or former gateways would key this request differently from `route`. */
  routesOf(method: string, target: string, route: SchemeSettings): Route[] {
    if (this.differing.length === 0) return [];
    const found = this.differing.map((routes) => {
      const other = routes.find(method, target);
      // A write that may belong to another API must never be replayed. So its route is presented as one that only
      // identifies callers differently: a write that is found that way can lead to a refusal, but not to a replay.
      return this.doubtful.has(routes)
        ? { ...other, keyScheme: route.keyScheme, callerScheme: "doubtful" }
        : other;
    });
    return found.filter(
      (other, at) => !keyAlike(other, route) && found.findIndex((each) => keyAlike(each, other)) === at,
    );
  }

  /**
   * The routes as writegate's first release resolved them. Undefined unless the store may still hold writes from that
   * release.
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
      // Gateways with equal settings share a registration, so one that stops marks it as stopped for all. This gateway
      // is still running, so it registers again at the next poll.
      if (list?.some(({ id, process }) => id === this.own.registration.id && !process))
        this.registeredAt = undefined;
      if (list) await this.learn(list);
    }).catch((error: Error) => {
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
      // The first release did not register its gateways. So a store with writes but no registrations was used by that
      // release, and a registration is added on its behalf, so that its writes can be found.
      const first = { ...added[0], id: `${own.id}.1`, api: undefined, process: undefined };
      if (await registry.putSettings(first.id, firstKeyingOf(config))) added.push(first);
    }
    if (this.registeredAt === undefined && !(await registry.putSettings(own.id, keyingOf(config))))
      return before;

    const hasLapsed = ({ seenAt, retention }: Registration): boolean =>
      seenAt + retention + 3 * HEARTBEAT < now;
    const oldestUnknown = (before.some(hasLapsed) && (await registry.oldestUnknown())) || 0;
    const matters = (other: Registration): boolean =>
      !hasLapsed(other) || oldestUnknown <= other.seenAt + 3 * HEARTBEAT;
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
    // A gateway that is embedded as a library has no upstream to compare. So it may share a store with any other
    // gateway, unless this gateway uses the default store.
    const mayClash = (other: Registration): boolean =>
      config.store === DEFAULT_STORE || (hasUpstream(own) && hasUpstream(other));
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
    // Only one of the two has an `api` name. They serve the same API if some gateway with that name has the same
    // upstream as the unnamed one.
    const [named, unnamed] = own.api === undefined ? [other, own] : [own, other];
    const namesAt = ({ upstream }: Pick<Registration, "upstream">): string[] =>
      [own, ...list].flatMap((each) => (each.upstream === upstream && each.api) || []);
    if (namesAt(unnamed).some((name) => name === named.api)) return "same api";
    // The API may have been given its name and a new address in one step, and then nothing links it to its earlier
    // writes. So an unnamed gateway that has stopped is "doubtful": it may have served this API at the old address.
    const hasPast = list.some(
      (each) => each.api === undefined && namesAt(each).some((name) => name === own.api),
    );
    const mayHaveMoved = named === own && !hasPast && namesAt(other).length === 0 && !this.isRunning(other);
    return mayHaveMoved && hasUpstream(own) && hasUpstream(other) ? "doubtful" : "another api";
  }

  /** Reads the settings of a newly seen registration, and warns if they conflict with this gateway's. */
  private async loadSettingsOf(other: Registration): Promise<Keyed | undefined> {
    const { own, log } = this;
    const keying = await this.registry.settingsOf(other.id);
    if (keying === undefined) return undefined;
    const keyed = { keying: JSON.stringify(keying), routes: routesOfKeying(keying, own.config) };
    // These are the settings of our own reload, which another worker has announced first, so no warning is due.
    if (other.id === this.nextId) return keyed;

    const differences = keyed.routes ? differencesOf(own.routes, keyed.routes) : ["some routes"];
    if (this.mayBeOtherApi(other))
      log.warnOnce(
        `this store also serves the upstream ${other.shownUpstream}. If that is another API, each takes the ` +
          "other's writes for its own: name each with the setting api, or give each its own store",
      );
    // Settings that were stored without a version do not include the routes' upstreams, so they cannot be compared.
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
    // The current routes are in the list too. A request that arrived before a reload is keyed under the old routes, and
    // must also be looked up under the new ones.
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

/** Returns the routes in `all` that key writes differently from `routes`. Equal settings are counted once. */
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
