import type { LoggedLine } from "./entry.ts";
import { Gaps } from "./gaps.ts";
import type { WriteGroup } from "./group.ts";

/** How well the API itself stops duplicates on a route, the weakest first. */
export const GUARDS = ["none", "incidental", "idempotent", "unobserved"] as const;
export type ApiGuard = (typeof GUARDS)[number];

/**
 * What became of a duplicate. `sameId` means only that the API returned the same id again. `sameRecord` means that
 * there is also evidence that it made nothing new.
 */
export type Fate =
  "secondRecord" | "acceptedWithoutId" | "refused" | "sameId" | "sameRecord" | "inconclusive" | "stopped";

/** Something that was seen on a route, and that raises a question in the suggested settings. */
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
  /** POSTs that the gateway took for logins, reads or git. They are not among `writes`. */
  noWrites: 0,
  observed: 0,
  /** Writes that were answered with 404 or 405. */
  notFound: 0,
  /** Writes that the API accepted, and that the gateway could not compare with earlier ones. */
  unchecked: 0,
  /** Writes that came through another proxy, beyond which an answer can be lost unseen. */
  proxied: 0,
  withRequestId: 0,
  withoutRequestId: 0,
  duplicates: 0,
  collisions: 0,
  unknowns: 0,
  /** Requests with a known request id and other content. */
  mismatches: 0,
  /** Requests that soon repeated their caller's content under a new request id. */
  repeats: 0,

  // These members count the duplicates of each `Fate`.
  secondRecord: 0,
  acceptedWithoutId: 0,
  refused: 0,
  sameId: 0,
  sameRecord: 0,
  inconclusive: 0,
  stopped: 0,

  // These members count the groups on each of the `LISTS`.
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
  /** The groups that were kept for listing. Past a limit, groups are only counted in `counts`. */
  readonly groups: WriteGroup[] = [];
  /** The earliest line with each symptom. */
  readonly symptoms = new Map<Symptom, LoggedLine>();
  /**
   * The built-in rules (see `Rule` in journal/line.ts) by which the gateway took POSTs on this route for something
   * other than writes.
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
