import { setImmediate as nextTurn } from "node:timers/promises";
import { ANY, type Change, type Entry } from "../../core/entry.ts";
import type { Ms } from "../../core/policy.ts";
import { Batcher, flattened } from "../batcher.ts";
import type { Backend, Membership, Range, Sets, Swap } from "../index/backend.ts";
import { PENDING_SETS, SEGMENTS } from "../index/format.ts";
import { type Conflict, StoreError } from "../store.ts";
import { Connection, type RedisOptions } from "./connection.ts";
import type { Server } from "./link.ts";
import {
  ADD,
  entryIn,
  evaluate,
  INCREMENT,
  INSERTING_SWAP,
  type Script,
  type SwapReply,
  swapArguments,
  UPDATING_SWAP,
} from "./scripts.ts";

/** Part of every key, so that a later format can lie beside this one. */
const FORMAT_VERSION = 1;
/** WAIT holds up all commands behind it on its connection, so it is kept well short of their deadlines. */
const REPLICA_TIMEOUT: Ms = 500;
const SCANNED_KEYS = 10_000;

/** The store for gateways on many machines: one Redis, a master behind Sentinel, or a cluster. */
export class RedisBackend implements Backend {
  readonly atomic: boolean;
  readonly now: () => Ms;
  readonly sets: Sets;
  private readonly connection: Connection;
  private readonly prefix: string;
  private readonly nextWaits = new Map<Server, Promise<number>>();

  private readonly reads = new Batcher(flattened((keys: string[], deadline) => this.get(keys, deadline)));
  private readonly counts = new Batcher((keys: string[], deadline) => this.increment(keys, deadline));
  private readonly inserts = new Batcher((swaps: Swap[], deadline) =>
    this.apply(INSERTING_SWAP, swaps, deadline),
  );
  private readonly updates = new Batcher((swaps: Swap[], deadline) =>
    this.apply(UPDATING_SWAP, swaps, deadline),
  );

  static async open(options: RedisOptions): Promise<RedisBackend> {
    const store = new RedisBackend(options);
    await store.connection.open();
    return store;
  }

  private constructor(options: RedisOptions) {
    const { topology, prefix } = options.address;
    this.connection = new Connection(options);
    // On a cluster the keys of one write lie in different slots, which is what spreads a hot route.
    this.atomic = topology !== "cluster";
    this.now = this.connection.clock.now;
    this.prefix = `${prefix}${FORMAT_VERSION}:`;
    this.sets = new RedisSets(this.connection, this.prefix);
  }

  read(keys: readonly string[], deadline: Ms): Promise<(Entry | undefined)[]> {
    // On a cluster each call goes alone, so that a shard which is down fails only its own.
    return this.atomic ? this.reads.add(keys, deadline) : this.get(keys, deadline);
  }

  swap(
    changes: readonly Change[],
    deadline: Ms,
    pending?: Membership,
    settles = false,
  ): Promise<Conflict | undefined> {
    if (!this.atomic) return this.swapInSteps({ changes, pending, settles }, deadline);
    return (!settles && changes.some(mayInsert) ? this.inserts : this.updates).add(
      { changes, pending, settles },
      deadline,
    );
  }

  async count(key: string, deadline: Ms): Promise<number | undefined> {
    return (
      (this.atomic ? await this.counts.add(key, deadline) : (await this.increment([key], deadline))[0]) ||
      undefined
    );
  }

  async holdsWrites(deadline: Ms): Promise<boolean> {
    const sizes = await Promise.all([SEGMENTS, ...PENDING_SETS].map((set) => this.sets.size(set, deadline)));
    if (sizes.some((size) => size > 0)) return true;
    // Writes from a version without the index show only in a scan, which an ACL may forbid.
    const pattern = `${this.prefix.replace(/[\\*?[\]]/g, "\\$&")}w:*`;
    const scan = (master: Server): Promise<boolean> =>
      master
        .sendCommand<[string, string[]]>(["SCAN", "0", "MATCH", pattern, "COUNT", String(SCANNED_KEYS)])
        .then(
          ([, keys]) => keys.length > 0,
          () => false,
        );
    return this.connection.run(deadline, async (link) =>
      (await Promise.all((await link.masters()).map(scan))).includes(true),
    );
  }

  async close(): Promise<void> {
    this.connection.close();
  }

  private get(keys: readonly string[], deadline: Ms): Promise<(Entry | undefined)[]> {
    const names = keys.map((key) => this.prefix + key);
    return this.connection.run(deadline, async (link) => {
      const stored = await (this.atomic
        ? link.send<(Buffer | null)[]>(names[0], ["MGET", ...names])
        : Promise.all(names.map((name) => link.send<Buffer | null>(name, ["GET", name]))));
      return stored.map(entryIn);
    });
  }

  private increment(keys: readonly string[], deadline: Ms): Promise<number[]> {
    const names = keys.map((key) => this.prefix + key);
    return this.connection.run(deadline, (link) => evaluate<number[]>(link, INCREMENT, names));
  }

  private async swapInSteps(
    { changes, pending, settles }: Swap,
    deadline: Ms,
  ): Promise<Conflict | undefined> {
    if (pending) await this.sets.add(pending.set, [pending.member], pending.until, deadline);
    for (const change of changes) {
      const script = !settles && mayInsert(change) ? INSERTING_SWAP : UPDATING_SWAP;
      const [conflict] = await this.apply(
        script,
        [{ changes: [change], pending: undefined, settles }],
        deadline,
        pending !== undefined,
      );
      if (conflict instanceof StoreError) throw conflict;
      if (conflict) return conflict;
    }
    return undefined;
  }

  private apply(
    script: Script,
    swaps: readonly Swap[],
    deadline: Ms,
    stepOfClaim = false,
  ): Promise<(Conflict | undefined | StoreError)[]> {
    const { keys, args } = swapArguments(swaps, this.prefix, deadline);
    return this.connection.run(deadline, async (link) => {
      const master = await link.masterOf(keys[0]);
      const { fault, replicas } = await this.connection.durability.of(master);
      const isClaim = ({ pending }: Swap): boolean => stepOfClaim || pending !== undefined;
      // Writes in flight are still settled in a store that is found to forget.
      if (fault && (script === INSERTING_SWAP || swaps.some(isClaim))) throw new StoreError(fault);
      const results = await evaluate<SwapReply[] | null>(link, script, keys, args);
      if (results === null) throw new StoreError("a change reached Redis after its deadline");
      // A failover that lost a claim would let its retry through, and one that lost an outcome would leave it unknown.
      const awaited = swaps.map((swap, at) => (isClaim(swap) || swap.settles) && results[at] === 1);
      const shortfall =
        replicas > 0 && awaited.includes(true) ? await this.replicate(master, replicas) : undefined;
      return results.map((result, at) => {
        if (result === 1) return awaited[at] ? shortfall : undefined;
        const [place, stored, count] = result;
        return { key: swaps[at].changes[place - 1].key, entry: entryIn(stored), count };
      });
    });
  }

  /** Waits until the replicas have all that was sent to their master. */
  private async replicate(master: Server, replicas: number): Promise<StoreError | undefined> {
    // One WAIT serves all who ask in one turn of the event loop.
    let wait = this.nextWaits.get(master);
    if (wait === undefined) {
      wait = nextTurn().then(() => {
        this.nextWaits.delete(master);
        return master.sendCommand<number>(["WAIT", String(replicas), String(REPLICA_TIMEOUT)]);
      });
      this.nextWaits.set(master, wait);
    }
    const reached = await wait;
    return reached < replicas
      ? new StoreError(`a change reached ${reached} of ${replicas} replicas`)
      : undefined;
  }
}

function mayInsert({ expected, next }: Change): boolean {
  return next !== undefined && (expected === undefined || expected === ANY);
}

/** Sorted sets in which every score is 0, so that Redis orders the members by their bytes. */
class RedisSets implements Sets {
  private readonly connection: Connection;
  private readonly prefix: string;

  constructor(connection: Connection, prefix: string) {
    this.connection = connection;
    this.prefix = prefix;
  }

  async add(set: string, members: readonly string[], until: Ms, deadline: Ms): Promise<void> {
    const args = [String(Math.ceil(until)), ...members];
    await this.connection.run(deadline, (link) => evaluate(link, ADD, [this.prefix + set], args));
  }

  async remove(set: string, members: readonly string[], deadline: Ms): Promise<void> {
    await this.send("ZREM", set, members, deadline);
  }

  async range(set: string, { above, below, limit, descending }: Range, deadline: Ms): Promise<string[]> {
    const ends = descending ? [`(${below}`, `(${above}`, "REV"] : [`(${above}`, `(${below}`];
    const members = await this.send<Buffer[]>(
      "ZRANGE",
      set,
      [...ends, "BYLEX", "LIMIT", "0", String(limit)],
      deadline,
    );
    return members.map(String);
  }

  size(set: string, deadline: Ms): Promise<number> {
    return this.send("ZCARD", set, [], deadline);
  }

  private send<T>(command: string, set: string, args: readonly string[], deadline: Ms): Promise<T> {
    const name = this.prefix + set;
    return this.connection.run(deadline, (link) => link.send<T>(name, [command, name, ...args]));
  }
}
