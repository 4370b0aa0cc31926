import type { Ms } from "../../engine/policy.ts";
import { STORE_TIMEOUT } from "../../engine/store.ts";
import { StoreError } from "../../engine/store-error.ts";
import type { Connection } from "./connection.ts";
import { LAST, type Lists, type SortedSets } from "./lists.ts";

// This file upgrades a Redis store from format 1, the layout of older gateways, to format 2. The entries are the same
// in both formats. Only the sorted sets that index the writes differ, so only their members are moved.

const FORMAT_VERSION = "2";
/** Older gateways, which use store format 1, add each claim to one of these sorted sets. */
const PENDING_SETS = Array.from({ length: 16 }, (_, number) => `d:${number}`);
const UNKNOWN_SET = "u";
/** Format 1 spreads its settled writes over several sorted sets. This sorted set lists their names. */
const SEGMENTS = "v";
/**
 * The lifetime of the keys that lock out gateways of format 1 (the "fence"). The fence must last as long as the store.
 * Every key that the gateway stores has an expiry, so these keys get one of a hundred years.
 */
const FENCE_LIFETIME: Ms = 100 * 365 * 86_400_000;
const FENCE_TRIES = 100;
/**
 * How many members of an old sorted set are migrated in one batch. The number is small, because in the old layout
 * (format 1) one member may stand for up to 18 writes.
 */
const MEMBERS_AT_ONCE = 50;

/** Upgrades a store from format 1 to format 2. Every step is safe to repeat, and to run in several gateways at once. */
export class Migration {
  /**
   * True once older gateways, which use store format 1, can no longer claim writes in this store. Until then, this
   * gateway must not claim writes.
   */
  isFenced = false;
  private readonly connection: Connection;
  private readonly sets: SortedSets;
  private readonly lists: Lists;
  private readonly prefixes: { readonly own: string; readonly entries: string };

  /** `fence` and `finish` each do their work only once. After a failure, the next call tries again. */
  readonly fence = untilDone(() => this.raiseFence());
  readonly finish = untilDone(() => this.moveLists());

  constructor(connection: Connection, sets: SortedSets, lists: Lists, prefixes: Migration["prefixes"]) {
    this.connection = connection;
    this.sets = sets;
    this.lists = lists;
    this.prefixes = prefixes;
  }

  async hasWritesLeft(): Promise<boolean> {
    return (await this.sets.size(SEGMENTS)) > 0;
  }

  /**
   * Locks out gateways of format 1, by storing the string "2" under keys that they use as sorted sets. Redis answers
   * their commands on those keys with WRONGTYPE. Such a gateway then cannot start, and if it is still running, each of
   * its claims fails.
   */
  private async raiseFence(): Promise<void> {
    const { own, entries } = this.prefixes;
    await this.block(`${own}a`);
    await Promise.all(PENDING_SETS.map((set) => this.block(entries + set, set)));
    this.isFenced = true;
  }

  /**
   * Stores the string "2" at `key`, so that gateways of format 1 cannot use that key. If `set` is given, it names the
   * old sorted set at `key`, whose writes are first moved to format 2.
   */
  private async block(key: string, set?: string): Promise<void> {
    const send = <Reply>(...args: string[]): Promise<Reply> =>
      this.connection.run(this.connection.clock.now() + STORE_TIMEOUT, (link) => link.send<Reply>(key, args));
    // The sorted set must be empty before it can be replaced. An old gateway that is still running can refill it, so
    // several tries may be needed.
    for (let tries = 0; tries < FENCE_TRIES; tries++) {
      const [format] = await send<(Buffer | null)[]>("MGET", key);
      if (format && String(format) !== FORMAT_VERSION)
        throw new FormatError(
          `it has format ${format}, and this version reads ${FORMAT_VERSION}. Upgrade writegate`,
        );
      if (format || (await send("SET", key, FORMAT_VERSION, "NX", "PX", String(FENCE_LIFETIME)))) return;
      // A WRONGTYPE error is harmless. It means that another gateway was quicker, and has already migrated this sorted
      // set and replaced it with a string.
      if (set)
        await this.moveAll(set).catch(
          (error: Error) => /WRONGTYPE/.test(error.message) || Promise.reject(error),
        );
    }
    throw new StoreError("a gateway of format 1 is still writing to the store. Stop it");
  }

  private async moveLists(): Promise<void> {
    await this.fence();
    await this.moveAll(UNKNOWN_SET);
    await this.drain(SEGMENTS, async (names) => {
      for (const name of names) await this.moveAll(name);
    });
  }

  private moveAll(set: string): Promise<void> {
    return this.drain(set, async (members) => {
      const writes = await this.lists.writesUnder([...new Set(members.join().match(/w:[\da-f]{32}/g))]);
      await this.lists.add(writes.filter((write) => write !== undefined));
    });
  }

  /** Empties a set in batches, and removes each batch only after `take` has handled it. */
  private async drain(set: string, take: (members: string[]) => Promise<void>): Promise<void> {
    for (;;) {
      const { members } = await this.sets.range(set, { above: "", below: LAST, limit: MEMBERS_AT_ONCE });
      if (members.length === 0) return;
      await take(members);
      await this.sets.remove(set, members);
    }
  }
}

/** The store has a later format than this version knows. */
export class FormatError extends StoreError {}

function untilDone(step: () => Promise<void>): () => Promise<void> {
  let running: Promise<void> | undefined;
  return () => {
    running ??= step().catch((error: unknown) => {
      running = undefined;
      throw error;
    });
    return running;
  };
}
