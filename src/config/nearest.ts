import { distance } from "fastest-levenshtein";

/** Returns the known name that is closest to a mistyped one, or undefined if none is within `maxEdits`. */
export function nearestTo(
  typed: string,
  known: readonly string[],
  maxEdits = Number.POSITIVE_INFINITY,
): string | undefined {
  const gaps = known.map((name) => distance(name.toLowerCase(), typed.toLowerCase()));
  const least = gaps.reduce((a, b) => Math.min(a, b), maxEdits);
  return known[gaps.indexOf(least)];
}
