import type { JsonDocument } from "../json/document.ts";
import type { Layer } from "./records.ts";
import { type Redirect, turnsAway } from "./redirect.ts";

// What the API's answer, or the lack of one, says of a write. Every protocol is judged here.

export type Outcome = "applied" | "not-applied" | "unknown";

export type NotKnownApplied =
  | { readonly outcome: "not-applied" }
  | { readonly outcome: "unknown"; readonly layer: Layer; readonly cause: string };

/** What marks an answer as being of one kind. */
export interface Signs {
  readonly statuses: readonly number[];
  /** `is` is JSON text. Without it, any value counts but null and false. */
  readonly pointers: readonly { readonly at: string; readonly is?: string }[];
}

export interface OutcomeSigns {
  /** The route's `notApplied`: the API did no work. */
  readonly refusalSigns: Signs;
  /** The route's `mayBeApplied`: it may have done some. These win over the others. */
  readonly doubtSigns: Signs;
}

/** What the body of an answer says, in a protocol that reports failure inside a 200. */
export type BodyOutcome =
  | { readonly says: "done" | "never ran" }
  /** `failed` shows that work began. Of `unclear`, not even that is known. */
  | { readonly says: "failed" | "unclear"; readonly cause: string };

export interface Evidence {
  readonly status: number;
  readonly redirect?: Redirect;
  /** Absent where the status alone speaks, as in plain HTTP. */
  readonly inBody?: BodyOutcome;
  readonly json: JsonDocument | undefined;
}

/** Why there is no answer. */
export interface Failure {
  /** False only if no byte of the request left the gateway. */
  readonly sent: boolean;
  /** A short code, which names no address and so is fit for a caller. */
  readonly cause: string;
}

export const TIMEOUT = "timeout";
export const CANCELLED = "cancelled";
export const NOT_APPLIED = { outcome: "not-applied" } as const;

/** Only a status that proves that no work was done releases a claim. */
export function outcomeOfStatus(status: number, signs?: OutcomeSigns, redirect?: Redirect): Outcome {
  if (signs?.doubtSigns.statuses.includes(status)) return "unknown";
  if (signs?.refusalSigns.statuses.includes(status)) return "not-applied";
  if (status >= 200 && status < 300) return "applied";
  if (status === 302 || status === 303)
    return redirect && turnsAway(status, redirect) ? "not-applied" : "applied";
  if (status === 301 || status === 307 || status === 308) return "not-applied";
  // A proxy behind the gateway sends 408 and 499 for requests that it has already passed on.
  const refused = status >= 400 && status < 500 && status !== 408 && status !== 499;
  return refused ? "not-applied" : "unknown";
}

export function readsBody({ refusalSigns, doubtSigns }: OutcomeSigns): boolean {
  return refusalSigns.pointers.length + doubtSigns.pointers.length > 0;
}

export function outcomeOfAnswer(
  { status, redirect, inBody, json }: Evidence,
  { refusalSigns, doubtSigns }: OutcomeSigns,
): NotKnownApplied | { readonly outcome: "applied" } {
  const shows = ({ at, is }: Signs["pointers"][number]): boolean =>
    json
      ?.textsAt(at)
      .some((value) => (is === undefined ? value !== "null" && value !== "false" : value === is)) === true;
  if (doubtSigns.statuses.includes(status) || doubtSigns.pointers.some(shows))
    return { outcome: "unknown", layer: "upstream", cause: `status ${status}` };
  if (refusalSigns.statuses.includes(status) || (status < 300 && refusalSigns.pointers.some(shows)))
    return NOT_APPLIED;

  const byStatus = outcomeOfStatus(status, undefined, redirect);
  const began = inBody?.says === "done" || inBody?.says === "failed";
  if (byStatus === "not-applied" && !began) return NOT_APPLIED;
  if (byStatus !== "applied") return { outcome: "unknown", layer: "upstream", cause: `status ${status}` };
  if (inBody?.says === "never ran") return NOT_APPLIED;
  if (inBody && "cause" in inBody) return { outcome: "unknown", layer: "upstream", cause: inBody.cause };
  return { outcome: "applied" };
}

export function outcomeOfFailure({ sent, cause }: Failure): NotKnownApplied {
  return sent
    ? { outcome: "unknown", layer: cause === TIMEOUT ? "upstream" : "network", cause }
    : NOT_APPLIED;
}
