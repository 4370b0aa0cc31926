import { setImmediate as nextTurn } from "node:timers/promises";
import { ANY, type Change, type Entry } from "../../engine/entry.ts";
import type { Ms } from "../../engine/policy.ts";
import type { StoredWrite } from "../../engine/rules/snapshot.ts";
import type { Conflict, Page, Query, Store, UnknownCount, WriteEvent } from "../../engine/store.ts";
import { StoreError } from "../../engine/store-error.ts";
import { Batcher, flattened, within } from "../batcher.ts";
import { keepSweeping } from "../sweep.ts";
import { Connection, type RedisOptions } from "./connection.ts";
import type { Server } from "./link.ts";
import { Lists } from "./lists.ts";
import { moveOf } from "./members.ts";
import { FormatError, Migration } from "./migration.ts";
import {
  entryIn,
  evaluate,
  INCREMENT,
  INSERTING_SWAP,
  type Script,
  type Swap,
  type SwapReply,
  swapArguments,
  UPDATING_SWAP,
} from "./scripts.ts";
import { RedisSets } from "./sorted-sets.ts";

/**
 * The version of the entries' layout. In each Redis key, it stands between the configured prefix and the entry's own
 * key. With the prefix `app:`, the entry `abc` is stored at `app:1:abc`.
 */
const ENTRY_LAYOUT = "1:";
/**
 * How long Redis's WAIT command may wait for replicas. WAIT blocks all later commands on the same connection, so the
 * limit must be short enough for those commands to still meet their deadlines.
 */
const REPLICA_TIMEOUT: Ms = 500;

/** The store for gateways on many machines: one Redis, a master behind Sentinel, or a cluster. */
export class RedisStore implements Store {
  readonly atomic: boolean;
  readonly now: () => Ms;
  private readonly connection: Connection;
  private readonly prefix: string;
  private readonly sets: RedisSets;
  private readonly lists: Lists;
  private readonly migration: Migration;
  private readonly keepsFormat: boolean;
  private readonly stopSweeping: () => void;
  private readonly nextWaits = new Map<Server, Promise<number>>();

  private readonly reads = new Batcher(flattened((keys: string[], deadline) => this.get(keys, deadline)));
  private readonly counts = new Batcher((keys: string[], deadline) => this.increment(keys, deadline));
  private readonly inserts = new Batcher((swaps: Swap[], deadline) =>
    this.apply(INSERTING_SWAP, swaps, deadline),
  );
  private readonly updates = new Batcher((swaps: Swap[], deadline) =>
    this.apply(UPDATING_SWAP, swaps, deadline),
  );

  static async open(options: RedisOptions): Promise<RedisStore> {
    const connection = new Connection(options);
    await connection.open();
    const store = new RedisStore(connection, options);
    // `fence` locks out gateways that use an older store format. With `keepsFormat`, those gateways must keep working.
    // Setting `isFenced` here stops a claim from running `fence`.
    store.migration.isFenced = options.keepsFormat === true;
    if (options.keepsFormat) return store;
    await store.migration.fence().catch(async (error: Error) => {
      // Only an unknown store format stops the gateway from starting. After any other failure, such as Redis being
      // down, the gateway starts and sets up the fence later, when it first claims or lists writes.
      if (!(error instanceof FormatError)) return;
      await store.close();
      throw new StoreError(`cannot use the store ${options.address.shown}: ${error.message}`);
    });
    store.migration.finish().catch(() => undefined);
    return store;
  }

  private constructor(
    connection: Connection,
    { address: { topology, prefix }, keepsFormat = false }: RedisOptions,
  ) {
    this.keepsFormat = keepsFormat;
    this.connection = connection;
    // A cluster spreads the keys of one write over several slots, so one script cannot change them all.
    this.atomic = topology !== "cluster";
    this.now = connection.clock.now;
    this.prefix = prefix + ENTRY_LAYOUT;
    this.sets = new RedisSets(connection, this.prefix);
    this.lists = new Lists(this, this.sets, !this.atomic);
    this.migration = new Migration(connection, this.sets, this.lists, { own: prefix, entries: this.prefix });
    this.stopSweeping = keepSweeping(() => this.lists.sweep());
  }

  read(keys: readonly string[], deadline: Ms): Promise<(Entry | undefined)[]> {
    // Calls to a cluster are not batched, so that a shard which is down fails only the calls that need it.
    return this.atomic ? this.reads.add(keys, deadline) : this.get(keys, deadline);
  }

  swap(changes: readonly Change[], deadline: Ms, event?: WriteEvent): Promise<Conflict | undefined> {
    if (event?.kind === "claim" && !this.migration.isFenced)
      return within(deadline - this.now(), this.migration.fence()).then(
        () => this.swap(changes, deadline, event),
        (error: Error) => Promise.reject(new StoreError(error.message)),
      );
    const swap = { changes, kind: event?.kind, move: event && moveOf(event, changes, !this.atomic) };
    if (!this.atomic) return this.swapInSteps(swap, deadline);
    return (scriptFor(swap) === INSERTING_SWAP ? this.inserts : this.updates).add(swap, deadline);
  }

  async count(key: string, deadline: Ms): Promise<number | undefined> {
    return (
      (this.atomic ? await this.counts.add(key, deadline) : (await this.increment([key], deadline))[0]) ||
      undefined
    );
  }

  async list(query: Query): Promise<Page<StoredWrite>> {
    // Writes in the older format 1 are listed only once they have been migrated. With `keepsFormat`, migrating is not
    // allowed, so the list lacks those writes.
    if (!this.keepsFormat) await this.migration.finish();
    return this.lists.list(query);
  }

  async countUnknown(): Promise<UnknownCount> {
    await this.migration.finish();
    return this.lists.countUnknown();
  }

  async holdsWrites(): Promise<boolean> {
    return (await this.migration.hasWritesLeft()) || !(await this.lists.isEmpty());
  }

  async close(): Promise<void> {
    this.stopSweeping();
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

  private async swapInSteps({ changes, kind, move }: Swap, deadline: Ms): Promise<Conflict | undefined> {
    const { add, until = 0, remove } = move ?? {};
    const { sets } = this;
    // The write is added to its sorted set before its claim is stored. In the opposite order, a crash between the two
    // steps would leave a claimed write that operators never see listed.
    if (add && kind === "claim") await sets.add(add.set, [add.text], until, deadline);
    for (const change of changes) {
      const step = { changes: [change], kind, move: undefined };
      const [conflict] = await this.apply(scriptFor(step), [step], deadline);
      if (conflict instanceof StoreError) throw conflict;
      // If a claim's first change conflicts, none of the claim was stored, so the addition to the sorted set above is
      // undone. After a later conflict, part of the claim is stored, so the write must stay listed.
      if (conflict && add && kind === "claim" && change === changes[0])
        sets.remove(add.set, [add.text]).catch(leaveToReader);
      if (conflict) return conflict;
    }
    if (kind !== "outcome") return undefined;
    await Promise.resolve(add && sets.add(add.set, [add.text], until, deadline))
      .then(() => remove && sets.remove(remove.set, [remove.text], deadline))
      .catch(leaveToReader);
    return undefined;
  }

  private apply(
    script: Script,
    swaps: readonly Swap[],
    deadline: Ms,
  ): Promise<(Conflict | undefined | StoreError)[]> {
    const { keys, args } = swapArguments(swaps, this.prefix, deadline);
    return this.connection.run(deadline, async (link) => {
      const master = await link.masterOf(keys[0]);
      const { fault, replicas } = await this.connection.durability.of(master);
      // `fault` means that this Redis master could lose a claim, for example because it evicts keys when it is full. A
      // lost claim would let a duplicate through, so new claims are refused. The results of writes that are already in
      // flight are still stored.
      if (fault && (script === INSERTING_SWAP || swaps.some(({ kind }) => kind === "claim")))
        throw new StoreError(fault);
      const results = await evaluate<SwapReply[] | null>(link, script, keys, args);
      if (results === null) throw new StoreError("a change reached Redis after its deadline");
      // Claims and outcomes must reach the replicas. If a failover lost a claim, a retry of that write would be let
      // through. If it lost an outcome, the write would be left unknown.
      const isAwaited = ({ kind }: Swap, at: number): boolean => kind !== undefined && results[at] === 1;
      const shortfall =
        replicas > 0 && swaps.some(isAwaited) ? await this.replicate(master, replicas) : undefined;
      return results.map((result, at) => {
        if (result === 1) return swaps[at].kind && shortfall;
        const [place, stored, count] = result;
        return { key: swaps[at].changes[place - 1].key, entry: entryIn(stored), count };
      });
    });
  }

  /** Waits for the replicas to confirm all that was sent to their master. Returns an error if too few do so in time. */
  private async replicate(master: Server, replicas: number): Promise<StoreError | undefined> {
    // All calls for one master in the same turn of the event loop share one WAIT.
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

function scriptFor({ changes, kind }: Swap): Script {
  const mayInsert = ({ expected, next }: Change): boolean =>
    next !== undefined && (expected === undefined || expected === ANY);
  return kind !== "outcome" && changes.some(mayInsert) ? INSERTING_SWAP : UPDATING_SWAP;
}

/**
 * Ignores a StoreError from updating a sorted set that indexes writes. At worst, a write that has ended stays listed as
 * in flight or unknown. That is harmless, because `Lists` corrects an outdated listing when it reads one.
 */
function leaveToReader(error: unknown): void {
  if (!(error instanceof StoreError)) throw error;
}
