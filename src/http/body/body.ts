import type { Inspection } from "../../flow/content.ts";
import type { Request } from "../channel.ts";

// To "inspect" a body is to do all the work on it that grows with its size, such as parsing and hashing. Each protocol
// does that work in one `Inspect` function. The function takes and returns plain values, so that it can run on a worker
// thread. Its result must not refer to the body, or a large body would stay in memory.

/**
 * Examines a body, and may throw a ProblemError. A protocol may inspect a body once, look something up, and then
 * inspect the body again with the result in `known`. For example, MCP looks up the parameters of the called tool.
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
   * Like `inspect`, but also accepts a body that is too large to parse, if the route keeps such bodies on disk. For a
   * body on disk, the content key is a hash of the raw bytes, and the `inspect` callback is skipped. Instead, the
   * `unparsed` callback turns the generic `Inspection` into the protocol's own type, `Found`.
   */
  inspectAnySize<Found extends Inspection>(
    inspect: Inspect<Found>,
    request: Request,
    unparsed: (found: Inspection, request: Request) => Found,
  ): Found | Promise<Found>;
}
