import type { ApiGuard, Fate } from "./tally.ts";

/** What each guard means, for the reader of a report. */
export const GUARD_MEANINGS: Record<ApiGuard, string> = {
  none: "the API ran a duplicate again",
  incidental: "the API refused a duplicate, perhaps only by luck",
  idempotent: "the API accepted a PUT or DELETE again, or answered 200 with the id that it had created",
  unobserved: "no duplicate showed what the API does",
};

export const FATE_NAMES: Record<Fate, string> = {
  secondRecord: "made a second record",
  acceptedWithoutId: "accepted again, with no id to compare",
  refused: "refused by the API",
  sameId: "given the same id",
  inconclusive: "inconclusive",
  stopped: "stopped by the gateway",
};

export function figure(count: number): string {
  return count.toLocaleString("en-US");
}

export function counted(count: number, one: string, many = `${one}s`): string {
  return `${figure(count)} ${count === 1 ? one : many}`;
}

/** Only all is 100%, and only none is 0%. */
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

/** Such as 2026-01-31 14:05:09, in UTC. */
export function moment(time: number): string {
  return new Date(time).toISOString().replace("T", " ").slice(0, -5);
}
