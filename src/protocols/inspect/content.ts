import type { Route } from "../../config/routes.ts";
import { latin1Of } from "../../core/bytes.ts";
import { hasSecretMember, maskMembers, maskParameters } from "../../core/mask.ts";
import type { Field } from "../../core/recognize.ts";
import { JsonDocument } from "../../json/document.ts";
import type { Fingerprint } from "../../key/content-key.ts";
import { sha256Hex } from "../../key/sha256.ts";
import type { Request } from "../../message/channel.ts";
import { type ProbeParams, probeParamsIn } from "../../message/probe-params.ts";
import { type Problem, Refusal } from "../../message/problems.ts";
import type { KnownOfCall } from "../mcp/inspect.ts";

// All the work that grows with a body is done by one function for each protocol. It takes and returns plain
// values, so that it can run on another thread, and it keeps nothing of a large body.

/** May throw a Refusal. */
export type Inspect<Found extends Inspection> = (
  request: Request,
  raw: Uint8Array,
  known?: KnownOfCall,
) => Found | Promise<Found>;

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

/** What the gate needs to know of a write's body. */
export interface Content {
  readonly print: Fingerprint;
  readonly form?: Fingerprint;
  readonly requestId: string | undefined;
  readonly probeParams: ProbeParams | undefined;
  readonly fields?: Lazy<readonly Field[]>;
  /** A hash of the payload. Unlike the content key, it is never stored. */
  readonly digest: Lazy<string>;
  /** The payload has a member that looks secret, or could not be searched for one. */
  readonly holdsSecret: boolean;
}

/** A request's body, as a protocol gets it. */
export interface Body {
  inspect<Found extends Inspection>(
    inspect: Inspect<Found>,
    request: Request,
    known?: KnownOfCall,
  ): Found | Promise<Found>;
  /** The same, but a body that is too large to parse is keyed as bytes, and `unparsed` completes what is found. */
  inspectAnySize<Found extends Inspection>(
    inspect: Inspect<Found>,
    request: Request,
    unparsed: (found: Inspection, request: Request) => Found,
  ): Found | Promise<Found>;
}

export function valueOfLazy<Value>(lazy: Lazy<Value>): Value {
  return typeof lazy === "function" ? (lazy as () => Value)() : lazy;
}

/** `payload` is the part of the body at which pointers start. */
export function factsOfPayload(
  route: Route,
  target: string,
  payload: Uint8Array,
): Pick<Content, "probeParams" | "digest" | "holdsSecret"> {
  return {
    probeParams: probeParamsIn(route, target, payload),
    digest: () => sha256Hex(payload),
    holdsSecret: hasSecretMember(latin1Of(payload), route.secrets),
  };
}

export function argumentsOf({ journalsArguments, secrets }: Route, payload: Uint8Array): string | undefined {
  if (!journalsArguments) return undefined;
  const { value, text } = new JsonDocument(payload);
  return value === undefined ? JSON.stringify(maskParameters(text, secrets)) : maskMembers(text, secrets);
}

/** Whether a Refusal counts may depend on more than the body, so it is returned. */
export function orProblem<Value>(read: () => Value): Value | Problem {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return error.problem;
  }
}

/** Throws the Refusal that `orProblem` has kept. */
export function unlessRefused<Value extends Content | undefined>(content: Value | Problem): Value {
  if (content !== undefined && "reason" in content) throw new Refusal(content);
  return content;
}
