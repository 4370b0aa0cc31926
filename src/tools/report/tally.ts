import type { LoggedLine } from "./entry.ts";
import { Gaps } from "./gaps.ts";
import type { WriteGroup } from "./group.ts";

/** How well the API itself stops duplicates on a route, the weakest first. */
export const GUARDS = ["none", "incidental", "idempotent", "unobserved"] as const;
export type ApiGuard = (typeof GUARDS)[number];

/**
 * What became of a duplicate. `sameId` means that the API returned the same id again, which it might do even after a
 * second change. `sameRecord` means that it evidently made nothing new, as with a repeated PUT or a 200 after a 201.
 */
export type Fate =
  "secondRecord" | "acceptedWithoutId" | "refused" | "sameId" | "sameRecord" | "inconclusive" | "stopped";

/**
 * A sign in the journal that a route may need another setting, such as retries that change a timestamp. The suggested
 * settings offer that setting as a comment, with a question for the reader.
 */
export type Symptom =
  | "equalWrites"
  | "severalCallers"
  | "malformedJson"
  | "reusedId"
  | "newId"
  | "otherCaller"
  | "timestamp"
  | "putMadeRecord"
  | "noId"
  | "unknown"
  | "callersHost";

const NO_COUNTS = {
  writes: 0,
  /** POSTs that the gateway recognised as logins, reads or git requests. They are not counted in `writes`. */
  noWrites: 0,
  observed: 0,
  /** Writes that were answered with 404 or 405. */
  notFound: 0,
  /**
   * Writes that the API accepted without the gateway checking for a duplicate, for example while the store was down.
   */
  unchecked: 0,
  /** Writes that came through another proxy. The gateway cannot see whether their answers reached the caller. */
  proxied: 0,
  withRequestId: 0,
  withoutRequestId: 0,
  duplicates: 0,
  collisions: 0,
  unknowns: 0,
  /** Requests that reused an earlier write's request id with different content. */
  mismatches: 0,
  /** Requests with which a caller sent the same content again soon afterwards, but under a new request id. */
  repeats: 0,

  // Each of these members counts the duplicates that ended with the `Fate` of the same name.
  secondRecord: 0,
  acceptedWithoutId: 0,
  refused: 0,
  sameId: 0,
  sameRecord: 0,
  inconclusive: 0,
  stopped: 0,

  // Each of these members counts the entries on the report's list of the same name (see `LISTS`).
  retried: 0,
  unsure: 0,
  lookalike: 0,
  harmless: 0,
};

export type RouteCounts = typeof NO_COUNTS;

/** Everything that is counted for one route. */
export class Tally {
  readonly counts = { ...NO_COUNTS };
  readonly gaps = new Gaps();
  /**
   * The writes on this route that the report lists, each with its attempts. With a very large journal, some writes are
   * left out of this array to save memory, but `counts` still includes them.
   */
  readonly groups: WriteGroup[] = [];
  /** For each symptom that was seen, the earliest journal line that shows it. The suggested settings cite its time. */
  readonly symptoms = new Map<Symptom, LoggedLine>();
  /**
   * The names of the built-in rules, such as `credentials` or `read`, by which the gateway recognised POSTs on this
   * route as something other than ordinary writes. See `Rule` in journal/line.ts.
   */
  readonly rules = new Set<string>();
  /** The longest time that the API took to accept an observed request. */
  slowestMs = 0;

  note(symptom: Symptom, line: LoggedLine): void {
    if (line.endedAt < (this.symptoms.get(symptom)?.endedAt ?? Infinity)) this.symptoms.set(symptom, line);
  }

  absorb(other: Tally): this {
    for (const name of Object.keys(NO_COUNTS) as (keyof RouteCounts)[])
      this.counts[name] += other.counts[name];
    for (const group of other.groups) this.groups.push(group);
    for (const [symptom, line] of other.symptoms) this.note(symptom, line);
    for (const rule of other.rules) this.rules.add(rule);
    this.gaps.absorb(other.gaps);
    this.slowestMs = Math.max(this.slowestMs, other.slowestMs);
    return this;
  }

  /**
   * How well the API stops duplicates. The worst case seen decides, because a single duplicate record shows that the
   * API does not stop them.
   */
  get guard(): ApiGuard {
    const { secondRecord, acceptedWithoutId, refused, sameId, sameRecord } = this.counts;
    if (secondRecord + acceptedWithoutId > 0) return "none";
    if (refused > 0) return "incidental";
    return sameRecord > 0 && sameId === 0 ? "idempotent" : "unobserved";
  }

  /** The share of requests that had their own request id, or null if no line of the journal says. */
  get requestIdShare(): number | null {
    const { withRequestId, withoutRequestId } = this.counts;
    return withRequestId + withoutRequestId === 0 ? null : withRequestId / (withRequestId + withoutRequestId);
  }
}
