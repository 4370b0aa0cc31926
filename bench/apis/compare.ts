import type { Observation, Stop } from "./scenario.ts";

export interface JournalLine {
  readonly time: string;
  readonly ms: number;
  readonly verdict: string;
  readonly operation: string;
  readonly resource: string | null;
}

export interface Run {
  readonly observations: readonly Observation[];
  readonly journal: readonly JournalLine[];
  /** From the gateway's log. */
  readonly warnings: readonly string[];
}

export interface Difference {
  readonly name: string;
  /** The most telling value that differs, and how many more do. */
  readonly change: string;
  /** The requests that the gateway did not forward. */
  readonly reasons: string[];
  /** Set if `strict` stopped what the scenario says that it may. */
  readonly expected: Stop | undefined;
}

/** A mark excuses its own kind of refusal, and no other change to the operation. */
const VERDICTS: Record<Stop, RegExp> = {
  // A browser whose cookies have changed counts as another caller.
  repeat: /^(self_duplicate|third_party_collision) /,
  collision: /^third_party_collision /,
  limit: /^(invalid_json|self_duplicate) /,
};

export function compare(reference: Run, run: Run, strict: boolean): Difference[] {
  return run.observations.flatMap((observation, index) => {
    const [before, after] = [valuesOf(reference.observations[index]), valuesOf(observation)];
    const paths = [...new Set([...before.keys(), ...after.keys()])]
      .filter((path) => before.get(path) !== after.get(path))
      // `annotate: body` adds these members, as it says it does.
      .filter((path) => !(strict && /\.(request_id|replayed)$/.test(path) && !before.has(path)));
    if (paths.length === 0) return [];

    const ending = (name: string): string | undefined => paths.find((each) => each.endsWith(name));
    const path = ending(".failed") ?? ending(".status") ?? paths[0];
    const more = paths.length > 1 ? `, and ${paths.length - 1} more` : "";
    const storedToo = paths.some((each) => each.startsWith("stored")) ? "; stored data differs" : "";
    const change = `${path}: ${brief(before.get(path))} → ${brief(after.get(path))}${more}${storedToo}`;
    const { name, stop } = observation;
    const reasons = reasonsFor(run, index);
    const excused =
      strict && stop && reasons.length > 0 && reasons.every((each) => VERDICTS[stop].test(each));
    return [{ name, change, reasons, expected: excused ? stop : undefined }];
  });
}

function valuesOf({ saw, stored }: Observation): Map<string, string> {
  return new Map([...leaves("saw", saw), ...leaves("stored", stored)]);
}

function leaves(path: string, value: unknown): [string, string][] {
  if (value === undefined) return [];
  const members = typeof value === "object" && value !== null ? Object.entries(value) : [];
  if (members.length === 0) return [[path, JSON.stringify(value)]];
  return members.flatMap(([name, member]) => leaves(`${path}.${name}`, member));
}

function reasonsFor({ observations, journal }: Run, index: number): string[] {
  const [from, to] = [observations[index].began, observations[index + 1]?.began ?? Infinity];
  const reasons = journal
    // By when a request began, since a stream may end long after its operation.
    .filter(({ time, ms }) => Date.parse(time) - ms >= from && Date.parse(time) - ms < to)
    .filter(({ verdict }) => verdict !== "forwarded")
    .map(({ verdict, operation, resource }) => `${verdict} ${operation} ${brief(resource ?? "")}`);
  return [...new Set(reasons)];
}

const brief = (text = "nothing"): string => (text.length > 90 ? `${text.slice(0, 90)}…` : text);
