import type { LoggedLine } from "./entry.ts";
import { Gaps } from "./gaps.ts";
import type { WriteGroup } from "./group.ts";

/**
 * The ratings of how well the API itself stops duplicates on a route. The first three run from weakest to strongest:
 * - `none`: the API ran a duplicate again.
 * - `incidental`: the API refused a duplicate, perhaps only by luck.
 * - `idempotent`: the API accepted a duplicate, and created nothing new.
 * - `unobserved`: no duplicate has shown what the API does.
 */
export const GUARDS = ["none", "incidental", "idempotent", "unobserved"] as const;
export type ApiGuard = (typeof GUARDS)[number];

/** What became of a duplicate. */
export type Fate =
  | "secondRecord"
  | "acceptedWithoutId"
  | "refused"
  // The API returned the same id again. That does not prove that the duplicate changed nothing.
  | "sameId"
  // The API evidently created nothing new, as with a repeated PUT, or a 200 after a 201.
  | "sameRecord"
  | "inconclusive"
  | "stopped";

/**
 * A pattern in the journal which suggests that a route needs a different setting. For example, `timestamp` means that
 * retries change a timestamp in their body.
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
  /** Requests that repeated the content of the same caller's recent write, but under a new request id. */
  repeats: 0,

  // These members count the duplicates by what became of them. For example, `secondRecord` counts the duplicates for
  // which the API made a second record. The names are the values of `Fate`.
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
   * The built-in rules that matched POSTs on this route, such as `credentials` for a login or `read` for a search. A
   * POST that matches a rule is not treated as an ordinary write.
   */
  readonly rules = new Set<string>();
  /** The slowest successful request on this route. Only requests under `mode: observe` count. */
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

  /**
   * The fraction of requests that came with their own request id. It is null if no journal line says whether its
   * request had one.
   */
  get requestIdShare(): number | null {
    const { withRequestId, withoutRequestId } = this.counts;
    return withRequestId + withoutRequestId === 0 ? null : withRequestId / (withRequestId + withoutRequestId);
  }
}
