import type { Inspection } from "../../flow/content.ts";
import type { Request } from "../channel.ts";

// Each protocol does all the work that grows with a body's size in one `Inspect` function. That function takes and
// returns plain values, so that it can run on another thread, and its result holds no reference to a large body.

/**
 * Examines a body, and may throw a ProblemError. `known` is what the protocol has learned since an earlier inspection.
 */
export type Inspect<Found extends Inspection, Known = never> = (
  request: Request,
  raw: Uint8Array,
  known?: Known,
) => Found | Promise<Found>;

/** A request's body, as a protocol gets it. */
export interface Body {
  inspect<Found extends Inspection, Known>(
    inspect: Inspect<Found, Known>,
    request: Request,
    known?: Known,
  ): Found | Promise<Found>;
  /**
   * Works like `inspect`. But if the body is too large to parse and the route keeps such bodies on disk, its content
   * key is made from its raw bytes, and `unparsed` adds the protocol's own fields to the result.
   */
  inspectAnySize<Found extends Inspection>(
    inspect: Inspect<Found>,
    request: Request,
    unparsed: (found: Inspection, request: Request) => Found,
  ): Found | Promise<Found>;
}
