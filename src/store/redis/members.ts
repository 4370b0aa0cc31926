import type { Change, Listing } from "../../engine/entry.ts";
import { positionOf, TIME_DIGITS } from "../../engine/listing.ts";
import type { Ms } from "../../engine/policy.ts";
import type { WriteEvent } from "../../engine/store.ts";
import { labelsOf } from "../labels.ts";

// Redis lists writes in two sorted sets: "open" for those in flight or unknown, and "applied". Every score is 0, so
// members sort by their text. That text is a group of writes with similar lifetimes (see `groupFor`), the write's time
// and key, and short hashes of its search terms, such as its request id. A member is only an index entry, so readers
// always check the write's record.

export const OPEN = "open";
export const APPLIED = "applied";

/** All open writes are in this one group. Its name cannot clash with the base-36 names of the applied groups. */
export const OPEN_GROUP = "--";
export const GROUP_LENGTH = 2;
const POSITION_LENGTH = TIME_DIGITS + "w:".length + 32;
export const LABELS_AT = GROUP_LENGTH + POSITION_LENGTH;
/** The factor between the lifetimes of two neighbouring groups of applied writes. */
const GROUP_STEP = 2 ** (1 / 4);

/**
 * How long the open set is kept past the expiry of a new claim. The margin is needed because renewing a claim, which
 * goes on for as long as its function runs, does not extend the set's expiry.
 */
const OPEN_SLACK: Ms = 2 * 86_400_000;

export interface SetMember {
  readonly set: string;
  readonly text: string;
}

/** The members that a swap adds to and removes from the sets. The set that is added to must last until `until`. */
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
 * Returns the update of the sets that goes with these changes to a write. On a cluster, a claim's member is added
 * before the claim is stored, so that a crash in between cannot leave an unlisted write.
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
 * Returns the group for a lifetime. Writes in one group live about equally long, so the expired ones sort first and can
 * be swept as a range.
 */
function groupFor(lifetime: Ms): string {
  const steps = Math.ceil(Math.log(Math.max(lifetime, 1)) / Math.log(GROUP_STEP));
  return steps.toString(36).padStart(GROUP_LENGTH, "0");
}

/** Returns the longest lifetime that a write in this group can have. */
export function lifetimeOf(group: string): Ms {
  return GROUP_STEP ** Number.parseInt(group, 36);
}
