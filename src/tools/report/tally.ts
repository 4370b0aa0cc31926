import type { Case } from "./case.ts";
import { Gaps } from "./gaps.ts";

export const GUARDS = ["none", "incidental", "idempotent", "unobserved"] as const;
export type ApiGuard = (typeof GUARDS)[number];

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
  /** They came through another proxy, so an answer may have been lost unseen. */
  proxied: 0,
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
  /** Those with the same id that the API is seen to have made nothing of. */
  harmless: 0,

  // The cases of each kind. Then those of them that followed a lost answer, and those that a deletion took out.
  retried: 0,
  cleanup: 0,
  unclear: 0,
  meant: 0,
  afterLoss: 0,
  deleted: 0,

  // What the API accepted, and the defaults refuse although it is no evident retry.
  acceptedRepeats: 0,
  acceptedCollisions: 0,
  acceptedMalformed: 0,

  // Accepted requests with one of these signs.
  newId: 0,
  timestamp: 0,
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
  get guard(): ApiGuard {
    const { secondRecord, acceptedWithoutId, refused, sameId, harmless } = this.counts;
    if (secondRecord + acceptedWithoutId > 0) return "none";
    if (refused > 0) return "incidental";
    return harmless > 0 && harmless === sameId ? "idempotent" : "unobserved";
  }

  /** Null if no line says whether its request brought an id. */
  get requestIdShare(): number | null {
    const { withRequestId, withoutRequestId } = this.counts;
    return withRequestId + withoutRequestId === 0 ? null : withRequestId / (withRequestId + withoutRequestId);
  }
}
