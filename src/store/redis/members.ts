import type { Change, Listing } from "../../engine/entry.ts";
import { positionOf, TIME_DIGITS } from "../../engine/listing.ts";
import type { Ms } from "../../engine/policy.ts";
import type { WriteEvent } from "../../engine/store.ts";
import { labelsOf } from "../labels.ts";

// The Redis store indexes writes in two sorted sets, with one member for each write. A member can be out of date, so a
// reader always checks it against the write's record.

/** The sorted set of the writes that are in flight or unknown. */
export const OPEN = "open";
/** The sorted set of the writes with a known outcome. */
export const APPLIED = "applied";

/**
 * The prefix of every member of the open set (the writes that are in flight or unknown). Members of the applied set
 * begin with a base-36 number instead, so the prefix shows which set a member belongs to.
 */
export const OPEN_GROUP = "--";
export const GROUP_LENGTH = 2;
const POSITION_LENGTH = TIME_DIGITS + "w:".length + 32;
export const LABELS_AT = GROUP_LENGTH + POSITION_LENGTH;
/**
 * Applied writes are grouped by how long they are kept (see `groupFor`). Each group's upper limit is about 1.19 times
 * that of the group before it.
 */
const GROUP_STEP = 2 ** (1 / 4);

/**
 * How long the set of in-flight and unknown writes outlives the expiry of a new claim. A slow write renews its claim
 * but not the set, so without this margin the set could expire while the write is in flight.
 */
const OPEN_SLACK: Ms = 2 * 86_400_000;

export interface SetMember {
  readonly set: string;
  readonly text: string;
}

/**
 * How one swap changes the sorted sets that index the writes: the member to add, and the member to remove. The set that
 * gets the new member must not expire before `until`.
 */
export interface Move {
  readonly add: SetMember | undefined;
  readonly until: Ms;
  readonly remove: SetMember | undefined;
}

/**
 * Returns the key suffixes for the shards of a sorted set that lists writes. On Redis Cluster, each set is split into
 * sixteen shards, so that no single Redis key takes the load of all claims.
 */
export function shardsOf(isCluster: boolean): string[] {
  return isCluster ? [..."0123456789abcdef"].map((digit) => `:${digit}`) : [""];
}

/**
 * Returns how the sorted sets must change when a write is claimed or settled. A claim adds the write to the "open" set,
 * and a known outcome moves it to the "applied" set.
 */
export function moveOf(
  { kind, key, attempt }: WriteEvent,
  changes: readonly Change[],
  isCluster: boolean,
): Move {
  const next = changes.findLast((change) => change.key === key)?.next;
  const add = next?.listing && memberOf(key, next.listing, next.expiresAt, isCluster);
  const until = next?.expiresAt ?? 0;
  if (kind === "claim") return { add, until: until + OPEN_SLACK, remove: undefined };
  const { sentAt, requestId, contentKey } = attempt;
  const open = memberOf(key, { sentAt, unknownAt: sentAt, names: [requestId, contentKey] }, until, isCluster);
  return { add, until, remove: open.text === add?.text ? undefined : open };
}

/**
 * Returns the member that stands for a write in a sorted set. Every score is 0, so Redis sorts by the member's text:
 * - group: two characters, shared by the writes that are kept about equally long.
 * - position: the time at which the write was sent, and its key.
 * - labels: short hashes of the write's search terms, such as its request id.
 */
export function memberOf(
  key: string,
  { sentAt, unknownAt, names }: Listing,
  expiresAt: Ms,
  isCluster: boolean,
): SetMember {
  const shard = isCluster ? `:${key["w:".length]}` : "";
  const isOpen = unknownAt !== undefined;
  const group = isOpen ? OPEN_GROUP : groupFor(expiresAt - sentAt);
  return { set: (isOpen ? OPEN : APPLIED) + shard, text: group + positionOf(key, sentAt) + labelsOf(names) };
}

export function positionIn(member: string): string {
  return member.slice(GROUP_LENGTH, LABELS_AT);
}

/**
 * Returns a two-character prefix that is shared by all writes which are kept for about `lifetime`. Among such writes
 * the oldest expire first, so the sweep can remove them from a sorted set as one range, without reading their records.
 */
function groupFor(lifetime: Ms): string {
  const steps = Math.ceil(Math.log(Math.max(lifetime, 1)) / Math.log(GROUP_STEP));
  return steps.toString(36).padStart(GROUP_LENGTH, "0");
}

/**
 * Writes are grouped by how long they are kept (see `groupFor`). Returns the longest time for which a write in `group`
 * is kept.
 */
export function lifetimeOf(group: string): Ms {
  return GROUP_STEP ** Number.parseInt(group, 36);
}
