import {
  listingOf,
  pageOf,
  positionOf,
  scanFor,
  TIME_DIGITS,
  timeText,
  unknownAmong,
} from "../../engine/listing.ts";
import type { Ms } from "../../engine/policy.ts";
import { isFinal, settledAt } from "../../engine/record.ts";
import type { StoredWrite } from "../../engine/rules/snapshot.ts";
import { writeIn } from "../../engine/rules/snapshot.ts";
import type { Page, Query, Store, UnknownCount } from "../../engine/store.ts";
import { STORE_TIMEOUT } from "../../engine/store.ts";
import { labelOf } from "../labels.ts";
import {
  APPLIED,
  GROUP_LENGTH,
  lifetimeOf,
  memberOf,
  OPEN,
  OPEN_GROUP,
  positionIn,
  shardsOf,
} from "./members.ts";

/**
 * Access to the sorted sets in Redis, whether it is a single server or a cluster. A set expires as a whole, and its
 * members have no expiry of their own.
 */
export interface SortedSets {
  /** Adds members, and extends the set's expiry to at least `until`. */
  add(set: string, members: readonly string[], until: Ms): Promise<void>;
  remove(set: string, members: readonly string[]): Promise<void>;
  range(set: string, range: Range): Promise<Ranged>;
  size(set: string): Promise<number>;
}

/**
 * Selects the first `limit` members that sort strictly between `above` and `below`. If a `label` is given, the selected
 * members are then filtered by that label, so fewer than `limit` may be returned.
 */
export interface Range {
  readonly above: string;
  readonly below: string;
  readonly limit: number;
  readonly descending?: boolean;
  readonly label?: string;
}

export interface Ranged {
  readonly members: string[];
  /**
   * The last member that was scanned, from which the next range goes on. It is undefined if fewer than `limit` members
   * were left to scan.
   */
  readonly last: string | undefined;
}

/**
 * A character that sorts after any in a member, so `prefix + LAST` is an upper bound for all members with that prefix.
 */
export const LAST = "~";
const RECORDS_AT_ONCE = 100;
/**
 * How many members of a sorted set one step of a search may scan. Each step runs as a script, and Redis serves no other
 * client until the script ends.
 */
const LABELS_AT_ONCE = 2000;
const SWEPT_AT_ONCE = 1000;
/**
 * The most records that are read to count unknown writes. One index lists both the unknown writes and those in flight,
 * and only a write's record tells which it is. Writes beyond this limit are all counted as unknown, so the count may be
 * too high.
 */
const COUNTED_EXACTLY = 1000;
/**
 * The open set lists the writes that are in flight or unknown. If it disagrees with a write's record, a reader repairs
 * the set only after this delay, because the mismatch may be temporary.
 */
const REPAIR_AFTER: Ms = 3 * STORE_TIMEOUT;

/**
 * Lists writes by reading the sorted sets that index them. A crash or a failed command can leave a member in the wrong
 * set, for example an applied write in the open set. This class repairs such members as it meets them.
 */
export class Lists {
  private readonly store: Pick<Store, "now" | "read">;
  private readonly sets: SortedSets;
  private readonly isCluster: boolean;
  private readonly shards: string[];
  private sweeps = 0;

  constructor(store: Pick<Store, "now" | "read">, sets: SortedSets, isCluster: boolean) {
    this.store = store;
    this.sets = sets;
    this.isCluster = isCluster;
    this.shards = shardsOf(isCluster);
  }

  async list(query: Query): Promise<Page<StoredWrite>> {
    const { state, limit } = query;
    const inShard = async (shard: string): Promise<StoredWrite[]> => {
      // The open set is read before the applied set, because a write moves from the first to the second when it is
      // applied. In the opposite order, a write that moved between the two reads would be missed.
      const found =
        // The open set lists the writes that are in flight or unknown. On a cluster it may also list applied writes,
        // because storing the outcome and moving the write are separate steps.
        state !== "applied" || this.isCluster ? await this.scan(OPEN + shard, OPEN_GROUP, query) : [];
      if (state === "unknown" || state === "in-flight") return found;
      for (const group of await this.groupsIn(APPLIED + shard))
        found.push(...(await this.scan(APPLIED + shard, group, query)));
      return found;
    };
    return pageOf((await Promise.all(this.shards.map(inShard))).flat(), limit);
  }

  async countUnknown(): Promise<UnknownCount> {
    let unread = 0;
    const limit = Math.ceil(COUNTED_EXACTLY / this.shards.length);
    const oldest = await Promise.all(
      this.shards.map(async (shard) => {
        const { members, last } = await this.sets.range(OPEN + shard, { above: "", below: LAST, limit });
        const size = last === undefined ? limit : await this.sets.size(OPEN + shard);
        unread += size - limit;
        return this.follow(OPEN + shard, members);
      }),
    );
    const { unknown, oldestAge } = unknownAmong(oldest.flat(), this.store.now());
    return { unknown: unknown + Math.max(unread, 0), oldestAge };
  }

  async isEmpty(): Promise<boolean> {
    const sets = this.shards.flatMap((shard) => [OPEN + shard, APPLIED + shard]);
    return (await Promise.all(sets.map((set) => this.sets.size(set)))).every((size) => size === 0);
  }

  /** Removes a batch of expired writes from the sorted sets of one shard. Returns true if that shard may have more. */
  async sweep(): Promise<boolean> {
    const shard = this.shards[this.sweeps % this.shards.length];
    const set = APPLIED + shard;
    for (const group of await this.groupsIn(set)) {
      const below = group + timeText(Math.max(this.store.now() - lifetimeOf(group), 0));
      const { members, last } = await this.sets.range(set, { above: group, below, limit: SWEPT_AT_ONCE });
      if (members.length > 0) await this.sets.remove(set, members);
      if (last !== undefined) return true;
    }
    // A member of the `OPEN` set does not show when its write expires, so these members cannot be removed by range.
    // Instead, each sweep checks the oldest member, and removes it if its write is gone.
    const { members } = await this.sets.range(OPEN + shard, { above: "", below: LAST, limit: 1 });
    await this.follow(OPEN + shard, members);
    this.sweeps++;
    return false;
  }

  /**
   * Adds each write to a sorted set: `APPLIED` if its outcome is final, and `OPEN` if not, as when it is in flight or
   * unknown.
   */
  async add(writes: readonly StoredWrite[]): Promise<void> {
    await Promise.all(
      writes.map(({ key, entry, record }) => {
        const { set, text } = memberOf(key, listingOf(record, record), entry.expiresAt, this.isCluster);
        return this.sets.add(set, [text], entry.expiresAt);
      }),
    );
  }

  /** Reads the writes under these keys. The result has undefined for each key that holds no write. */
  async writesUnder(keys: readonly string[]): Promise<(StoredWrite | undefined)[]> {
    const entries = keys.length > 0 ? await this.store.read(keys, this.store.now() + STORE_TIMEOUT) : [];
    return entries.map((entry, at) => entry && writeIn(keys[at], entry));
  }

  private scan(set: string, group: string, query: Query): Promise<StoredWrite[]> {
    const label = query.find && labelOf(query.find);
    const limit = label ? LABELS_AT_ONCE : Math.min(query.limit + 1, RECORDS_AT_ONCE);
    return scanFor(query, this.store.now(), async (cursor = LAST) => {
      const range = { above: group, below: group + cursor, limit, descending: true, label };
      const { members, last } = await this.sets.range(set, range);
      return { writes: await this.follow(set, members), next: last && positionIn(last) };
    });
  }

  private async groupsIn(set: string): Promise<string[]> {
    const groups: string[] = [];
    for (let above = ""; ; above = groups.at(-1) + LAST) {
      const { last } = await this.sets.range(set, { above, below: LAST, limit: 1 });
      if (last === undefined) return groups;
      groups.push(last.slice(0, GROUP_LENGTH));
    }
  }

  /**
   * Reads the writes that these members of a sorted set point to. It also repairs any outdated members of the open set,
   * which should list only the writes that are in flight or unknown.
   */
  private async follow(set: string, members: readonly string[]): Promise<StoredWrite[]> {
    const askedAt = this.store.now();
    const writes = await this.writesUnder(members.map((member) => positionIn(member).slice(TIME_DIGITS)));
    const stale = members.filter(
      (member, at) => member.startsWith(OPEN_GROUP) && isStale(member, writes[at], askedAt),
    );
    if (stale.length > 0) {
      // Each write is added to its correct sorted set before its outdated member is removed. In the opposite order, a
      // concurrent reader could find the write in neither set.
      await this.add(stale.flatMap((member) => writes[members.indexOf(member)] ?? []));
      await this.sets.remove(set, stale);
    }
    return writes.filter(
      (write, at): write is StoredWrite => write !== undefined && pointsAt(members[at], write),
    );
  }
}

/**
 * The open set is a Redis sorted set with one member for each attempt that is in flight or unknown. Returns true if
 * this member no longer belongs there, because its write is gone, has been sent again, or now has a known outcome.
 */
function isStale(member: string, write: StoredWrite | undefined, now: Ms): boolean {
  // A member can reach Redis before its write's claim does. So a recently added member is kept, even if its write is
  // missing.
  if (positionIn(member) > timeText(now - REPAIR_AFTER)) return false;
  if (write === undefined) return true;
  // The write has been resent, and this member stands for the earlier attempt. If the API rejects the resend, the write
  // goes back to that earlier attempt. So the member is kept until the resend is settled.
  if (!pointsAt(member, write)) return "since" in write.record && write.record.since < now - REPAIR_AFTER;
  // The gateway that settles a write normally removes the member itself. So the member counts as stale only if it is
  // still there `REPAIR_AFTER` later.
  return isFinal(write.record) && settledAt(write.record) < now - REPAIR_AFTER;
}

function pointsAt(member: string, { key, record }: StoredWrite): boolean {
  return positionIn(member) === positionOf(key, record.sentAt);
}
