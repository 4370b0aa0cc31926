import type { KeySettings } from "../config/route.ts";
import { JsonDocument } from "../json/document.ts";
import type { Fingerprint } from "../key/content-key.ts";
import { sha256Hex } from "../key/sha256.ts";
import { maskMembers, maskParameters } from "../secrets/mask.ts";
import { SecretSearch } from "../secrets/search.ts";
import { type ProbeParams, probeParamsIn } from "./probe-params.ts";
import { type Problem, ProblemError } from "./problem.ts";

/** What a protocol has found in a body. */
export interface Inspection {
  /** Of the body, once it is decompressed. */
  readonly size: number;
  /** JSON text for the journal, where that is asked for. */
  readonly arguments?: string;
  /** Or why it has none. Absent if the request is evidently no write. */
  readonly content?: Content | Problem;
}

/** What few writes need is worked out only then, unless the body is large. */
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
  /** The values in it that may be names. */
  readonly fields?: Lazy<readonly Field[]>;
  /** A hash of the payload. Unlike the content key, it is never stored. */
  readonly digest: Lazy<string>;
  /** The payload has a member that looks secret, or could not be searched for one. */
  readonly holdsSecret: boolean;
}

export function valueOfLazy<Value>(lazy: Lazy<Value>): Value {
  return typeof lazy === "function" ? (lazy as () => Value)() : lazy;
}

/** `payload` is the part of the body at which pointers start. A `search` that has seen it being keyed saves a second pass. */
export function factsOfPayload(
  route: KeySettings,
  target: string,
  payload: Uint8Array,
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

/** Whether a Refusal counts may depend on more than the body, so it is returned. */
export function orProblem<Value>(read: () => Value): Value | Problem {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof ProblemError)) throw error;
    return error.problem;
  }
}

/** Throws the Refusal that `orProblem` has kept. */
export function unlessProblem<Value extends Content | undefined>(content: Value | Problem): Value {
  if (content !== undefined && "reason" in content) throw new ProblemError(content);
  return content;
}
