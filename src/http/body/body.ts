import type { Inspection } from "../../flow/content.ts";
import type { Request } from "../channel.ts";

// All the work that grows with a body is done by one function for each protocol. It takes and returns plain
// values, so that it can run on another thread, and it keeps nothing of a large body.

/** `known` is what the protocol has learned since an earlier inspection. It may throw a Refusal. */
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
  /** The same, but a body that is too large to parse is keyed as bytes, and `unparsed` completes what is found. */
  inspectAnySize<Found extends Inspection>(
    inspect: Inspect<Found>,
    request: Request,
    unparsed: (found: Inspection, request: Request) => Found,
  ): Found | Promise<Found>;
}
