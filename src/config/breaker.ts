import { z } from "zod";
import type { Ms } from "../engine/policy.ts";
import { count, duration, flag } from "./values.ts";

export interface BreakerOptions {
  /** How many failures in a row open the breaker. */
  readonly after: number;
  /** How long an open breaker waits before it lets the first trial write through. */
  readonly pause: Ms;
}

export const DEFAULT_BREAKER: BreakerOptions = { after: 10, pause: 1000 };
export const MAX_PAUSE: Ms = 30_000;

const options = z.strictObject({
  after: count
    .refine((failures) => failures >= 1, "use 1 or more")
    .default(DEFAULT_BREAKER.after)
    .describe("How many 502s, 503s, 504s or lost answers in a row open it."),
  pause: duration
    .refine((ms) => ms > 0 && ms <= MAX_PAUSE, "use more than 0, and at most 30s")
    .prefault("1s")
    .describe("How long until a trial write. It doubles with each trial, up to 30s."),
});

export const breaker = z
  .union([flag, options], { error: "use true, false, or { after: 10, pause: 1s }" })
  .transform((value): BreakerOptions | false => (value === true ? DEFAULT_BREAKER : value))
  .describe("Refuse new writes while the API is down, so that they do not become unknown.");
