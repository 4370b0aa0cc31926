import type { Row } from "./api.ts";
import type { Job } from "./callers.ts";

export interface Tally {
  /** Rows beyond the first for one caller's job. */
  readonly duplicates: number;
  /** Jobs that were told of a row that is not theirs, or refused for good without cause. */
  readonly swallowed: number;
  /** Jobs that were told the id of another caller's row. */
  readonly leaks: number;
  /** Jobs that never learned their outcome, on the route with a probe and on the one without. */
  readonly unsettledProbed: number;
  readonly unsettledPlain: number;
  /** Jobs that were committed, and had a request that got no answer. */
  readonly lostAnswer: number;
  /** Jobs that were committed, and were retried with another token. */
  readonly changedCredentials: number;
}

/** `lostRows` were committed, and then lost by the API's own database. To have been told of one is no fault of the gateway's. */
export function audit(jobs: readonly Job[], rows: readonly Row[], lostRows: readonly Row[] = []): Tally {
  const byId = new Map([...rows, ...lostRows].map((row) => [row.id, row]));
  const rowsToldTo = ({ answers }: Job): (Row | undefined)[] =>
    answers.flatMap(({ id }) => (id === undefined ? [] : [byId.get(id)]));
  const refusedForGood = ({ answers, rival, refreshes }: Job): boolean =>
    answers.some(
      ({ reason }) =>
        reason === "request_id_reused" || (reason === "third_party_collision" && !rival && !refreshes),
    );
  const unsettled = jobs.filter(
    ({ answers }) =>
      !answers.some(({ id, reason }) => id !== undefined || reason === "third_party_collision"),
  );
  const committed = new Set(rows.map(nameOf));
  return {
    duplicates: rows.length - committed.size,
    swallowed: jobs.filter(
      (job) => refusedForGood(job) || rowsToldTo(job).some((row) => row?.job !== job.job),
    ).length,
    leaks: jobs.filter((job) => rowsToldTo(job).some((row) => row && row.caller !== job.caller)).length,
    unsettledProbed: unsettled.filter(({ probed }) => probed).length,
    unsettledPlain: unsettled.filter(({ probed }) => !probed).length,
    lostAnswer: jobs.filter((job) => job.lostAnswer && committed.has(nameOf(job))).length,
    changedCredentials: jobs.filter((job) => job.refreshes && committed.has(nameOf(job))).length,
  };
}

function nameOf({ caller, job }: Job | Row): string {
  return `${caller} ${job}`;
}
