import type { AnswerSettings, Signs } from "../config/route.ts";
import type { KeptAnswer, NotKnownApplied, Result } from "../engine/outcome.ts";
import { NOT_APPLIED } from "../engine/outcome.ts";
import type { Mark } from "../engine/rules/answered.ts";
import type { Log } from "../journal/log.ts";
import type { JsonDocument } from "../json/document.ts";
import { namesSecretMember } from "../secrets/mask.ts";
import { isToken } from "../secrets/shapes.ts";
import type { Intent } from "./intent.ts";
import { keep, mayHoldCredential } from "./seal.ts";

/** The outcome that the body of an answer reports. GraphQL and MCP, for example, report errors in an HTTP 200. */
export type BodyOutcome =
  | { readonly says: "done" | "never ran" }
  /**
   * `failed` means that the API began the work and then failed, so part of it may have been applied. `unclear` means
   * that the body does not show whether the work began. Both leave the outcome unknown.
   */
  | { readonly says: "failed" | "unclear"; readonly cause: string };

/** The facts that the code for a protocol, such as GraphQL or MCP, has taken from the body of the API's answer. */
export interface Reading {
  /** The outcome that the body reports. It is absent if the body does not say how the write went. */
  readonly inBody?: BodyOutcome;
  readonly json: JsonDocument | undefined;
  /**
   * The id that the API gave to what the write created, as JSON text. It is read from the usual place for an id in this
   * protocol's answers.
   */
  readonly id: string | undefined;
  /** A tool's error as JSON text, shortened. It is stored, so that the refusal of a retry can quote it. */
  readonly error?: string;
  /** The beginning of the tool's error, for display in the list of writes. */
  readonly errorText?: string;
  /**
   * True if the tool's error sounds final, such as "no such folder". An error that mentions a timeout or invites a
   * retry is not definite.
   */
  readonly definite?: boolean;
  /**
   * True if the tool has only started background work (an MCP "task") and answered with a handle for it. The real
   * result comes later.
   */
  readonly deferred?: boolean;
}

const APPLIED = { outcome: "applied" } as const;

/**
 * Whether the answer's body meets a condition of a setting such as `notApplied` or `mayBeApplied`. A condition is a
 * JSON pointer and the value that must be there. If it names no value, anything but null or false meets it.
 */
export function shows({ json }: Reading, { pointers }: Signs): boolean {
  return pointers.some(({ at, is }) =>
    json
      ?.textsAt(at)
      .some((value) => (is === undefined ? value !== "null" && value !== "false" : value === is)),
  );
}

export function outcomeOfBody(inBody: BodyOutcome | undefined): Result {
  if (inBody?.says === "never ran") return NOT_APPLIED;
  return inBody && "cause" in inBody
    ? { outcome: "unknown", layer: "upstream", cause: inBody.cause }
    : APPLIED;
}

/** Returns the result of a write whose whole answer is one JSON text, such as a tool call or a function call. */
export function resultOfJson(
  reading: Reading,
  body: Uint8Array | undefined,
  intent: Intent,
  log: Log,
  lost: boolean,
): Result {
  const { route } = intent.operation;
  const judged: Result = shows(reading, route.mayBeAppliedSigns)
    ? { outcome: "unknown", layer: "upstream", cause: "mayBeApplied" }
    : shows(reading, route.notAppliedSigns)
      ? NOT_APPLIED
      : outcomeOfBody(reading.inBody);
  if (judged.outcome !== "applied") return withError(judged, reading, intent, log);
  const response = body && fitsStore(body, route) ? keepJson(body, intent, log) : undefined;
  return { outcome: "applied", id: idOf(reading, route), response, lost, deferred: reading.deferred };
}

/** Adds a tool's error to an unknown result, so that the refusal of a retry can quote the error. */
export function withError(
  judged: NotKnownApplied,
  { error, errorText, definite }: Reading,
  intent: Intent,
  log: Log,
): Result {
  if (judged.outcome !== "unknown" || error === undefined) return judged;
  return { ...judged, error: errorText, definite, response: keepJson(Buffer.from(error), intent, log) };
}

export function usualIdIn(json: JsonDocument | undefined): string | undefined {
  return json?.textAt("/id") ?? json?.textAt("/data/id");
}

/**
 * Returns the API's id for a write. Returns undefined if the id looks like a credential, because ids are shown to
 * operators and written to the journal.
 */
export function idOf({ id, json }: Reading, { idFrom, secrets }: AnswerSettings): string | undefined {
  if (idFrom !== undefined && namesSecretMember(idFrom.slice(idFrom.lastIndexOf("/") + 1), secrets))
    return undefined;
  const found = idFrom === undefined ? id : json?.textAt(idFrom);
  return found !== undefined && isToken(found) ? undefined : found;
}

export function fitsStore(body: Uint8Array, { maxStoredResponse }: AnswerSettings): boolean {
  return maxStoredResponse > 0 && body.length <= maxStoredResponse;
}

/**
 * Returns the marks to store once an attempt's answer has reached the caller: `answered` if the caller got the
 * write's result, or `failed` if it got a tool's error. A task's handle is not a result.
 */
export function marksOf(result: Result, declined = false): Mark[] {
  if (result.outcome === "applied") return result.deferred ? [] : ["answered"];
  if (result.outcome === "not-applied" || !result.response) return [];
  // `declined` means that the tool asked its user a question, such as "Are you sure?", and the user said no. The mark
  // `released` lets the model make the same call again, because the user may say yes next time.
  return declined ? ["failed", "released"] : ["failed"];
}

function keepJson(body: Uint8Array, intent: Intent, log: Log): KeptAnswer {
  const isSensitive = mayHoldCredential(body, intent.content.print.resource, intent.operation.route);
  return keep({ head: {}, body }, isSensitive, intent, log);
}
