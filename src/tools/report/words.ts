import type { ApiGuard } from "./tally.ts";

/** The report's explanation of each `ApiGuard`, which rates how well the API itself stops duplicates on a route. */
export const GUARD_MEANINGS: Record<ApiGuard, string> = {
  none: "the API ran a duplicate again",
  incidental: "the API refused a duplicate, perhaps only by luck",
  idempotent: "the API accepted a PUT or DELETE again, or answered 200 with the id that it had created",
  unobserved: "no duplicate showed what the API does",
};

export const DIFFERS = "the content differs";

export const NO_WRITES = {
  title: "POSTs that were not guarded",
  note: "The gateway took these for logins, reads or git, and would not stop their duplicates. If one is a write, give its route recognize: false.",
};

const RULE_NAMES = new Map([
  ["credentials", "logins"],
  ["read", "reads"],
]);

export function takenFor(rules: Iterable<string>): string {
  return Array.from(rules, (rule) => RULE_NAMES.get(rule) ?? rule).join(" or ");
}

export function figure(count: number): string {
  return count.toLocaleString("en-US");
}

export function counted(count: number, one: string, many = `${one}s`): string {
  return `${figure(count)} ${count === 1 ? one : many}`;
}

/**
 * Formats a share as a percentage. 0.999 gives "99%" and 0.001 gives "<1%", because "100%" and "0%" would read as "all"
 * and "none".
 */
export function percent(share: number | null): string {
  if (share === null) return "-";
  if (share > 0 && share < 0.01) return "<1%";
  return `${share < 1 ? Math.min(Math.round(share * 100), 99) : 100}%`;
}

const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
] as const;

export function lapse(ms: number | undefined): string {
  if (ms === undefined) return "-";
  const [unit, size] = UNITS.find(([, each]) => ms >= each) ?? ["ms", 1];
  return `${Number((ms / size).toFixed(ms < 10 * size ? 1 : 0))} ${unit}`;
}

/** Formats a time in UTC, as in 2026-01-31 14:05:09. */
export function moment(time: number): string {
  return new Date(time).toISOString().replace("T", " ").slice(0, -5);
}
