import type { Inspection } from "../../flow/content.ts";
import type { Request } from "../channel.ts";

// To "inspect" a body is to do all the work on it that grows with its size, such as parsing and hashing. That work may
// run on a worker thread, so an `Inspect` function takes and returns only plain values.

/**
 * Examines a body, and may throw a ProblemError. A protocol may inspect a body once, look something up, and then
 * inspect the body again with the result in `known`. For example, MCP looks up the parameters of the called tool.
 */
export type Inspect<Found extends Inspection, Known = never> = (
  request: Request,
  // The result must not refer to `raw`, or a large body would stay in memory.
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
   * Like `inspect`, but also accepts a body that is kept on disk because it is too large to parse. The content key of
   * such a body is a hash of its raw bytes.
   */
  inspectAnySize<Found extends Inspection>(
    inspect: Inspect<Found>,
    request: Request,
    // For a body on disk, this is called instead of `inspect`. It adds the protocol's own fields to `found`, which
    // already has the hash of the body.
    unparsed: (found: Inspection, request: Request) => Found,
  ): Found | Promise<Found>;
}
