import type { Change, Listing } from "../../engine/entry.ts";
import { positionOf, TIME_DIGITS } from "../../engine/listing.ts";
import type { Ms } from "../../engine/policy.ts";
import type { WriteEvent } from "../../engine/store.ts";
import { labelsOf } from "../labels.ts";

// The Redis store indexes writes in two sorted sets. The "open" set lists the writes that are in flight or unknown. The
// "applied" set lists the writes with a known outcome. Every score is 0, so Redis sorts the members as text. A member's
// text has three parts, in this order:
// - group: two characters, shared by the writes that are kept about equally long (see `groupFor`).
// - position: the time at which the write was sent, and its key.
// - labels: short hashes of the write's search terms, such as its request id.
//
// A member can be out of date, so a reader always checks it against the write's record.

export const OPEN = "open";
export const APPLIED = "applied";

/**
 * All members of the open set (the writes that are in flight or unknown) begin with these two characters. Members of
 * the applied set begin with a base-36 number instead (see `groupFor`), so the two kinds cannot be confused.
 */
export const OPEN_GROUP = "--";
export const GROUP_LENGTH = 2;
const POSITION_LENGTH = TIME_DIGITS + "w:".length + 32;
export const LABELS_AT = GROUP_LENGTH + POSITION_LENGTH;
/**
 * Applied writes are grouped by how long they are kept (see `groupFor`). From one group to the next, the longest
 * lifetime grows by this factor, which is about 1.19.
 */
const GROUP_STEP = 2 ** (1 / 4);

/**
 * The sorted set of in-flight and unknown writes is one Redis key, so all its members expire together. Each new claim
 * keeps the set alive for this long after the claim is due to expire. The margin is needed because a slow write renews
 * its claim, but not the set. Without the margin, the set could expire while that write is still in flight.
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
 * which lists the writes that are in flight or unknown. A known outcome moves the write to the "applied" set.
 * On a cluster, updating the set and storing the claim are two separate steps, and the gateway may crash between them.
 * So the set is updated first. Otherwise a crash could leave a claimed write that is in no set, and operators would
 * never see it listed.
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
 * Returns the group for a write that is kept for `lifetime`. Writes with about the same lifetime share a group.
 * In a Redis sorted set, each write's member starts with its group, followed by its send time. So within a group the
 * oldest writes sort first, and they are also the first to expire. The sweep can remove them as one range, without
 * reading their records.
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
