import { matchLastsUntil, modifiesPath, standingOf } from "./records.ts";
import type { Found, View } from "./view.ts";
import type { Write } from "./write.ts";

/** Only the latest match is ever shown. The others are kept in case the later ones are deleted. */
const SETTLED_MATCHES_KEPT = 8;

export function inFlight(found: Found, view: View): boolean {
  return standingOf(found.record, view.now) === "in-flight";
}

/** The writes with this content that are in flight or within their window, oldest first. */
export function recentMatches(write: Write, view: View): Found[] {
  return view
    .indexed(write.contentIndex)
    .filter(({ record }) => record.contentKey === write.contentKey)
    .filter((found) => inFlight(found, view) || view.now < matchLastsUntil(found.record, write.policy));
}

/** The later writes that may have undone an applied one. Refused writes leave no record, so none is here. */
export function undoingsOf({ record }: Found, write: Write, view: View): Found[] {
  if (record.state !== "applied") return [];
  const candidates = modifiesPath(record.operation)
    ? view.indexed(write.pathIndex).filter((other) => other.record.contentKey !== record.contentKey)
    : record.created.flatMap((path) => view.indexed(path)).filter(isDelete);
  return candidates.filter((other) => other.record.sentAt > record.sentAt);
}

/** What the content record must go on pointing at, when this write joins it. */
export function matchesToKeep(write: Write, view: View): Found[] {
  const all = recentMatches(write, view);
  const settled = all.filter((found) => !inFlight(found, view));
  const latestUnknown = settled.findLast(({ record }) => record.state !== "applied");
  const kept = [latestUnknown, ...settled.slice(-SETTLED_MATCHES_KEPT)];
  return all.filter((found) => inFlight(found, view) || kept.includes(found));
}

/**
 * What the path record must go on pointing at. If a write was followed by one with other content,
 * then it was followed by one of the last two that differ from each other.
 */
export function undoingsToKeep(write: Write, view: View): Found[] {
  const all = view.indexed(write.pathIndex);
  const settled = all.filter((found) => !inFlight(found, view));
  const latest = settled.at(-1);
  const latestOther = settled.findLast(({ record }) => record.contentKey !== latest?.record.contentKey);
  const kept = [latest, latestOther, settled.findLast(isDelete)];
  return all.filter((found) => inFlight(found, view) || kept.includes(found));
}

function isDelete({ record }: Found): boolean {
  return record.operation === "DELETE";
}
