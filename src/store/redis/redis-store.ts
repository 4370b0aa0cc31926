import { setImmediate as nextTurn } from "node:timers/promises";
import type { Change, Entry } from "../../core/entry.ts";
import type { Ms } from "../../core/policy.ts";
import { inserts, type Store, StoreError } from "../store.ts";
import { Connection, type RedisOptions } from "./connection.ts";
import type { Link, Server } from "./link.ts";
import { entryIn, evaluate, INSERTING_SWAP, swapArguments, TALLY, UPDATING_SWAP } from "./scripts.ts";

/** Part of every key, so that a later format can lie beside this one. */
const FORMAT_VERSION = 1;
/** WAIT holds up all commands behind it on its connection, so it is kept well short of their deadlines. */
const REPLICA_PATIENCE: Ms = 500;

/** The store for gateways on many machines: one Redis, a master behind Sentinel, or a cluster. */
export class RedisStore implements Store {
  readonly atomic: boolean;
  readonly now: () => Ms;
  private readonly connection: Connection;
  private readonly prefix: string;
  private readonly replicas: number;
  private readonly nextWaits = new Map<Server, Promise<number>>();

  static async open(options: RedisOptions): Promise<RedisStore> {
    const store = new RedisStore(options);
    await store.connection.open();
    return store;
  }

  private constructor(options: RedisOptions) {
    const { topology, prefix, replicas } = options.address;
    this.connection = new Connection(options);
    // On a cluster the keys of one write lie in different slots, which is what spreads a hot route.
    this.atomic = topology !== "cluster";
    this.now = this.connection.clock.now;
    this.prefix = `${prefix}${FORMAT_VERSION}:`;
    this.replicas = replicas;
  }

  read(keys: readonly string[], deadline: Ms): Promise<(Entry | undefined)[]> {
    const names = keys.map((key) => this.prefix + key);
    return this.connection.run(deadline, async (link) => {
      const stored = await (this.atomic
        ? link.send<(Buffer | null)[]>(names[0], ["MGET", ...names])
        : Promise.all(names.map((name) => link.send<Buffer | null>(name, ["GET", name]))));
      return stored.map(entryIn);
    });
  }

  swap(changes: readonly Change[], deadline: Ms, isClaim = false): Promise<boolean> {
    return this.connection.run(deadline, async (link) => {
      for (const step of this.atomic ? [changes] : changes.map((change) => [change])) {
        const keys = step.map(({ key }) => this.prefix + key);
        const script = inserts(step) ? INSERTING_SWAP : UPDATING_SWAP;
        const result = await evaluate<number>(link, script, keys, [
          String(deadline),
          ...step.flatMap(swapArguments),
        ]);
        if (result < 0) throw new StoreError("a change reached Redis after its deadline");
        if (result === 0) return false;
      }
      if (isClaim && this.replicas > 0)
        await Promise.all(changes.map(({ key }) => this.replicate(link, key)));
      return true;
    });
  }

  tally(key: string, deadline: Ms): Promise<number | undefined> {
    return this.connection.run(
      deadline,
      async (link) => (await evaluate<number | null>(link, TALLY, [this.prefix + key])) ?? undefined,
    );
  }

  async close(): Promise<void> {
    this.connection.close();
  }

  private async replicate(link: Link, key: string): Promise<void> {
    const master = await link.masterOf(this.prefix + key);
    // The claims of one turn of the event loop share one WAIT.
    let wait = this.nextWaits.get(master);
    if (wait === undefined) {
      wait = nextTurn().then(() => {
        this.nextWaits.delete(master);
        return master.sendCommand<number>(["WAIT", String(this.replicas), String(REPLICA_PATIENCE)]);
      });
      this.nextWaits.set(master, wait);
    }
    const reached = await wait;
    if (reached < this.replicas)
      throw new StoreError(`a claim reached ${reached} of ${this.replicas} replicas`);
  }
}
