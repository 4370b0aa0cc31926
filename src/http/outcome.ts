import type { Reading } from "../adapter/result.ts";
import { outcomeOfBody, shows } from "../adapter/result.ts";
import type { OutcomeSigns } from "../config/routes.ts";
import type { Outcome, Result } from "../engine/outcome.ts";
import { NOT_APPLIED } from "../engine/outcome.ts";
import { outcomeOfRedirect, type Redirect } from "./rest/redirect.ts";

// What the status of the API's answer says of a write.

/** Only a status that proves that no work was done releases a claim. */
export function outcomeOfStatus(status: number, signs?: OutcomeSigns, redirect?: Redirect): Outcome {
  if (signs?.doubtSigns.statuses.includes(status)) return "unknown";
  if (signs?.refusalSigns.statuses.includes(status)) return "not-applied";
  if (status >= 200 && status < 300) return "applied";
  if (status === 302 || status === 303) return redirect ? outcomeOfRedirect(status, redirect) : "applied";
  if (status === 301 || status === 307 || status === 308) return "not-applied";
  // A proxy behind the gateway sends 408 and 499 for requests that it has already passed on.
  const refused = status >= 400 && status < 500 && status !== 408 && status !== 499;
  return refused ? "not-applied" : "unknown";
}

export function readsBody({ refusalSigns, doubtSigns }: OutcomeSigns): boolean {
  return refusalSigns.pointers.length + doubtSigns.pointers.length > 0;
}

/** What the status and the body say together. */
export function outcomeOfAnswer(
  status: number,
  redirect: Redirect | undefined,
  reading: Reading,
  signs: OutcomeSigns,
): Result {
  const { refusalSigns, doubtSigns } = signs;
  const doubt = { outcome: "unknown", layer: "upstream", cause: `status ${status}` } as const;
  if (doubtSigns.statuses.includes(status) || shows(reading, doubtSigns)) return doubt;
  if (refusalSigns.statuses.includes(status) || (status < 300 && shows(reading, refusalSigns)))
    return NOT_APPLIED;

  const byStatus = outcomeOfStatus(status, undefined, redirect);
  if (byStatus === "applied") return outcomeOfBody(reading.inBody);
  const began = reading.inBody?.says === "done" || reading.inBody?.says === "failed";
  return byStatus === "not-applied" && !began ? NOT_APPLIED : doubt;
}
