import type { Change, Listing } from "../../engine/entry.ts";
import { positionOf, TIME_DIGITS } from "../../engine/listing.ts";
import type { Ms } from "../../engine/policy.ts";
import type { WriteEvent } from "../../engine/store.ts";
import { labelsOf } from "../labels.ts";

// Redis indexes writes in two sorted sets. The "open" set has the writes that are in flight or unknown, and the
// "applied" set has those whose outcome is known. Every score is 0, so members sort by their text, which joins:
//   group     two characters, the same for all writes that are kept about equally long (see `groupFor`)
//   position  the time at which the write was sent, and its key
//   labels    short hashes of the terms that it can be searched by, such as its request id
// A member can be out of date, so a reader always checks it against the write's record.

export const OPEN = "open";
export const APPLIED = "applied";

/**
 * The group of every member of the open set. A group is the two characters with which a member begins (see `groupFor`).
 * The groups of the applied set are base-36 numbers, so none of them can equal `OPEN_GROUP`.
 */
export const OPEN_GROUP = "--";
export const GROUP_LENGTH = 2;
const POSITION_LENGTH = TIME_DIGITS + "w:".length + 32;
export const LABELS_AT = GROUP_LENGTH + POSITION_LENGTH;
/**
 * Applied writes are grouped by how long they are kept. Each group's longest lifetime is this multiple of the previous
 * group's, so about 19% longer.
 */
const GROUP_STEP = 2 ** (1 / 4);

/**
 * The open set expires as a whole. Each new claim extends the set's expiry to the claim's own expiry plus this margin.
 * A claim is renewed for as long as its write is running, but renewals do not extend the set's expiry. Without the
 * margin, the set could expire while a slow write is still in flight.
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
 * Returns the suffixes of a set's shards. A cluster has sixteen, so that no single key takes the load of all claims.
 */
export function shardsOf(isCluster: boolean): string[] {
  return isCluster ? [..."0123456789abcdef"].map((digit) => `:${digit}`) : [""];
}

/**
 * Returns how the sorted sets must change when a write is claimed or settled. A claim adds the write to the open set,
 * and a known outcome moves it to the applied set. On a cluster, the sets and the claim cannot change atomically. There
 * the store adds the member first, so that a crash in between cannot leave a claim that no listing shows.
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
 * Returns the group for a write that is kept for `lifetime`. Members sort by group, and then by the time of sending.
 * The writes of one group are kept about equally long, so its expired members come first, and the sweep can remove them
 * as one range without reading their records.
 */
function groupFor(lifetime: Ms): string {
  const steps = Math.ceil(Math.log(Math.max(lifetime, 1)) / Math.log(GROUP_STEP));
  return steps.toString(36).padStart(GROUP_LENGTH, "0");
}

/** Returns the longest lifetime that a write in this group can have. */
export function lifetimeOf(group: string): Ms {
  return GROUP_STEP ** Number.parseInt(group, 36);
}
