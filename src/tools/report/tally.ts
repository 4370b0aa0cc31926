import type { Case } from "./case.ts";
import { Gaps } from "./gaps.ts";

export const GUARDS = ["none", "incidental", "idempotent", "unobserved"] as const;
export type Guard = (typeof GUARDS)[number];

const NO_COUNTS = {
  writes: 0,
  /** Logins, git and reads by POST, which are not among `writes`. */
  noWrites: 0,
  observed: 0,
  /** Answered with 404 or 405. */
  notFound: 0,
  /** Accepted by the API without being compared with earlier writes. */
  unchecked: 0,
  withCallersHost: 0,
  withUpstreamsHost: 0,
  withRequestId: 0,
  withoutRequestId: 0,
  duplicates: 0,
  collisions: 0,
  unknowns: 0,
  /** Known request ids with other content. */
  mismatches: 0,
  /** A caller's same content, soon after, under a new request id. */
  repeats: 0,

  // What became of each duplicate. These add up to `duplicates`.
  stopped: 0,
  secondRecord: 0,
  acceptedWithoutId: 0,
  refused: 0,
  sameId: 0,
  inconclusive: 0,

  // The cases of each kind. Then those of them that followed a lost answer, and those that a deletion took out.
  retried: 0,
  cleanup: 0,
  unclear: 0,
  meant: 0,
  afterLoss: 0,
  deleted: 0,

  // What the API accepted, and some setting would refuse although it is no evident retry.
  acceptedRepeats: 0,
  /** Those of them that `strict` is seen to match, or that it was not asked about. */
  strictRefusals: 0,
  acceptedCollisions: 0,
  acceptedMismatches: 0,
  acceptedMalformed: 0,
  acceptedTooLarge: 0,
  acceptedWithoutRequiredId: 0,
  acceptedUnguardable: 0,
  /** Repeats that came after an attempt with their content had ended unknown. */
  heldRepeats: 0,

  // Accepted requests with one of these signs.
  neverWaits: 0,
  newId: 0,
  otherCaller: 0,

  // Accepted retries that bear on an option.
  retriesByContent: 0,
  retriesWithShortId: 0,
  retriesAfter503: 0,

  /** Equal writes that are no evident retries, and that the API refused. */
  refusedRepeats: 0,
  // What the gateway refused, so that the API had no say.
  stoppedCollisions: 0,
  stoppedByContent: 0,
};

export type Counts = typeof NO_COUNTS;

export const FATES = [
  "secondRecord",
  "acceptedWithoutId",
  "refused",
  "sameId",
  "inconclusive",
  "stopped",
] as const;
export type Fate = (typeof FATES)[number];

/** All that is counted for one route. */
export class Tally {
  readonly counts = { ...NO_COUNTS };
  readonly gaps = new Gaps();
  cases: Case[] = [];
  /** The name of a member in which requests that may be retries differed. */
  timestamp: string | undefined;
  /** Of the requests that the API accepted under observe. */
  slowestMs = 0;

  absorb(other: Tally): this {
    for (const name of Object.keys(NO_COUNTS) as (keyof Counts)[]) this.counts[name] += other.counts[name];
    for (const found of other.cases) this.cases.push(found);
    this.timestamp ??= other.timestamp;
    this.gaps.absorb(other.gaps);
    this.slowestMs = Math.max(this.slowestMs, other.slowestMs);
    return this;
  }

  /** The weakest that was seen, because one second record shows that the others were luck. */
  get guard(): Guard {
    const { secondRecord, acceptedWithoutId, refused, sameId } = this.counts;
    if (secondRecord + acceptedWithoutId > 0) return "none";
    if (refused > 0) return "incidental";
    return sameId > 0 ? "idempotent" : "unobserved";
  }

  /** Null if no line says whether its request brought an id. */
  get requestIdShare(): number | null {
    const { withRequestId, withoutRequestId } = this.counts;
    return withRequestId + withoutRequestId === 0 ? null : withRequestId / (withRequestId + withoutRequestId);
  }
}
