import type { KeySettings } from "../config/route.ts";
import { JsonDocument } from "../json/document.ts";
import type { Fingerprint } from "../key/content-key.ts";
import { sha256Hex } from "../key/sha256.ts";
import { maskMembers, maskParameters } from "../secrets/mask.ts";
import { SecretSearch } from "../secrets/search.ts";
import { type ProbeParams, probeParamsIn } from "./probe-params.ts";
import { type Problem, ProblemError } from "./problem.ts";

/** The facts that the code for a protocol, such as REST or GraphQL, has taken from a request's body. */
export interface Inspection {
  /** The size of the body in bytes, after decompression. */
  readonly size: number;
  /** The request's arguments as JSON text, if the route writes them to the journal. */
  readonly arguments?: string;
  /**
   * The write's content, or a problem that says why the body could not be read. Absent if the request is clearly not a
   * write.
   */
  readonly content?: Content | Problem;
}

/**
 * A value, or a function that computes it on demand. The function saves work when few writes need the value. If a large
 * body is parsed in a worker thread, the value is computed in advance, because a worker cannot send a function back.
 */
export type Lazy<Value> = Value | (() => Value);

/** A scalar in a body, with the name of the member that holds it. */
export interface Field {
  readonly name: string;
  readonly value: string;
}

/** What the engine needs to know of a write's body. */
export interface Content {
  readonly print: Fingerprint;
  readonly form?: Fingerprint;
  readonly requestId: string | undefined;
  readonly probeParams: ProbeParams | undefined;
  /**
   * The values in the body that may be names or ids, such as "bug" in `{"label":"bug"}`. They help to recognise that
   * another request, such as `DELETE /labels/bug`, has undone this write.
   */
  readonly fields?: Lazy<readonly Field[]>;
  /**
   * A hash of the payload, which can serve as the secret that encrypts the stored answer. A retry can compute it again.
   * Unlike the content key, it is not visible in the store.
   */
  readonly digest: Lazy<string>;
  /**
   * True if the payload has a member that looks secret, such as `password`, or could not be searched for one. The
   * journal then hides the real content key, from which a short secret could be guessed.
   */
  readonly holdsSecret: boolean;
}

export function valueOfLazy<Value>(lazy: Lazy<Value>): Value {
  return typeof lazy === "function" ? (lazy as () => Value)() : lazy;
}

/**
 * Returns the facts that every protocol needs about a payload. The payload is the part of the body to which a route's
 * JSON pointers apply, such as a GraphQL request's variables.
 */
export function factsOfPayload(
  route: KeySettings,
  target: string,
  payload: Uint8Array,
  // If the payload has already been searched for secrets, pass that search in to avoid a second scan.
  search = new SecretSearch(payload, route.secrets),
): Pick<Content, "probeParams" | "digest" | "holdsSecret"> {
  return {
    probeParams: probeParamsIn(route, target, payload),
    digest: () => sha256Hex(payload),
    holdsSecret: search.holdsSecret(),
  };
}

export function argumentsOf(
  { journalsArguments, secrets }: KeySettings,
  payload: Uint8Array,
): string | undefined {
  if (!journalsArguments) return undefined;
  const { value, text } = new JsonDocument(payload);
  return value === undefined ? JSON.stringify(maskParameters(text, secrets)) : maskMembers(text, secrets);
}

/**
 * Runs `read`. If that throws a ProblemError, returns the problem instead of throwing it. This puts off the refusal,
 * because the request may still turn out to be one that is let through unguarded, such as a read.
 */
export function orProblem<Value>(read: () => Value): Value | Problem {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof ProblemError)) throw error;
    return error.problem;
  }
}

/**
 * Takes either a request's content, or the problem that came up while the content was read. Returns the content, or
 * throws the problem as a ProblemError.
 */
export function unlessProblem<Value extends Content | undefined>(content: Value | Problem): Value {
  if (content !== undefined && "reason" in content) throw new ProblemError(content);
  return content;
}
