import type { OutcomeSigns } from "../config/route.ts";
import type { Outcome, Result } from "../engine/outcome.ts";
import { NOT_APPLIED } from "../engine/outcome.ts";
import type { Reading } from "../flow/result.ts";
import { outcomeOfBody, shows } from "../flow/result.ts";
import { outcomeOfRedirect, type Redirect } from "./rest/redirect.ts";

// Works out a write's outcome from the API's answer.

/**
 * Returns the outcome that a status shows. `not-applied` is returned only if the status proves that the API did no
 * work, because that outcome lets a retry through, and a wrong guess would cause a duplicate.
 */
export function outcomeOfStatus(status: number, signs?: OutcomeSigns, redirect?: Redirect): Outcome {
  if (signs?.mayBeAppliedSigns.statuses.includes(status)) return "unknown";
  if (signs?.notAppliedSigns.statuses.includes(status)) return "not-applied";
  if (status >= 200 && status < 300) return "applied";
  if (status === 302 || status === 303) return redirect ? outcomeOfRedirect(status, redirect) : "applied";
  if (status === 301 || status === 307 || status === 308) return "not-applied";
  // A 4xx normally means that the API did nothing, but 408 and 499 are exceptions. A proxy between the gateway and the
  // API may send them after it has passed the request on, so the write may have been applied.
  const refused = status >= 400 && status < 500 && status !== 408 && status !== 499;
  return refused ? "not-applied" : "unknown";
}

export function readsBody({ notAppliedSigns, mayBeAppliedSigns }: OutcomeSigns): boolean {
  return notAppliedSigns.pointers.length + mayBeAppliedSigns.pointers.length > 0;
}

/** Returns the outcome that the status and the body show together. */
export function outcomeOfAnswer(
  status: number,
  redirect: Redirect | undefined,
  reading: Reading,
  signs: OutcomeSigns,
): Result {
  const { notAppliedSigns, mayBeAppliedSigns } = signs;
  const doubt = { outcome: "unknown", layer: "upstream", cause: `status ${status}` } as const;
  if (mayBeAppliedSigns.statuses.includes(status) || shows(reading, mayBeAppliedSigns)) return doubt;
  if (notAppliedSigns.statuses.includes(status) || (status < 300 && shows(reading, notAppliedSigns)))
    return NOT_APPLIED;

  const byStatus = outcomeOfStatus(status, undefined, redirect);
  if (byStatus === "applied") return outcomeOfBody(reading.inBody);
  const began = reading.inBody?.says === "done" || reading.inBody?.says === "failed";
  return byStatus === "not-applied" && !began ? NOT_APPLIED : doubt;
}
