import type { Change, Listing } from "../../engine/entry.ts";
import { positionOf, TIME_DIGITS } from "../../engine/listing.ts";
import type { Ms } from "../../engine/policy.ts";
import type { WriteEvent } from "../../engine/store.ts";
import { labelsOf } from "../labels.ts";

// Redis lists writes in two sorted sets: one for those in flight or unknown, and one for those applied. Every score is 0,
// so members sort by their text, which is a group, the write's position in a list, and the labels of its names.
// A member only points at a write. A reader believes the record alone.

export const OPEN = "open";
export const APPLIED = "applied";

/** All open writes are in one group, whose name no other has. */
export const OPEN_GROUP = "--";
export const GROUP_LENGTH = 2;
const POSITION_LENGTH = TIME_DIGITS + "w:".length + 32;
export const LABELS_AT = GROUP_LENGTH + POSITION_LENGTH;
/** Each group of applied writes lives this much longer than the one before. */
const GROUP_STEP = 2 ** (1 / 4);

/** Renewals let a write outlive the expiry of its claim, by as long as a function may run. */
const OPEN_SLACK: Ms = 2 * 86_400_000;

export interface Member {
  readonly set: string;
  readonly text: string;
}

/** What a swap does to the lists. The set of `add` must last until `until`. */
export interface Move {
  readonly add: Member | undefined;
  readonly until: Ms;
  readonly remove: Member | undefined;
}

/** On a cluster each set has sixteen parts, so that no key takes all claims. */
export function shardsOf(isCluster: boolean): string[] {
  return isCluster ? [..."0123456789abcdef"].map((digit) => `:${digit}`) : [""];
}

/** The move that goes with these changes of a write. A claim's comes before them, so that no crash hides the write. */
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
): Member {
  const shard = isCluster ? `:${key["w:".length]}` : "";
  const isOpen = unknownAt !== undefined;
  const group = isOpen ? OPEN_GROUP : groupFor(expiresAt - sentAt);
  return { set: (isOpen ? OPEN : APPLIED) + shard, text: group + positionOf(key, sentAt) + labelsOf(names) };
}

export function positionIn(member: string): string {
  return member.slice(GROUP_LENGTH, LABELS_AT);
}

/** Writes that live about equally long form a group, so that those which have expired lie at its start. */
function groupFor(lifetime: Ms): string {
  const steps = Math.ceil(Math.log(Math.max(lifetime, 1)) / Math.log(GROUP_STEP));
  return steps.toString(36).padStart(GROUP_LENGTH, "0");
}

/** No write in the group lives longer. */
export function lifetimeOf(group: string): Ms {
  return GROUP_STEP ** Number.parseInt(group, 36);
}
