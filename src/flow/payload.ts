import type { KeySettings } from "../config/route.ts";
import { itemsOf, membersOf } from "../json/text.ts";
import { type Fingerprint, fingerprint, type KeyInput } from "../key/content-key.ts";
import type { StringVisitor } from "../key/json/scanner.ts";
import { KeyError } from "../key/key-error.ts";
import type { KeyOptions } from "../key/options.ts";
import { pathOf } from "../key/path.ts";
import { digest } from "../util/digest.ts";
import { ProblemError, setting } from "./problem.ts";

// Helpers that every protocol uses to read the body of a request.

const MAX_NAME_LENGTH = 128;
const MAX_BATCH = 1000;
const decoder = new TextDecoder();

/** Returns the target without the query parameters in `ignoreQuery`. The other parameters stay exactly as sent. */
export function resourceOf(target: string, { ignoreQuery }: KeySettings): string {
  const path = pathOf(target);
  if (ignoreQuery.length === 0 || path === target) return target;
  const counts = (pair: string): boolean =>
    ![...new URLSearchParams(pair).keys()].some((name) => ignoreQuery.includes(name));
  return `${path}?${target
    .slice(path.length + 1)
    .split("&")
    .filter(counts)
    .join("&")}`;
}

/** Computes a request's content key. Throws a ProblemError if the body is malformed JSON or is nested too deeply. */
export function keyOf(input: KeyInput, options: KeyOptions, visitor?: StringVisitor): Fingerprint {
  try {
    return fingerprint(input, options, visitor);
  } catch (error) {
    if (!(error instanceof KeyError)) throw error;
    const fault = error.code === "invalid_json" ? "is not valid JSON" : "is too deep";
    throw new ProblemError({
      reason: error.code,
      detail: `The body ${fault}: ${error.message}.${setting(error.code === "invalid_json" ? "invalidJson: forward" : "preset: transparent")}`,
      offset: error.offset,
    });
  }
}

export function textOf(body: Uint8Array): string {
  return decoder.decode(body);
}

/**
 * Returns the body as text if it is valid JSON. Throws a ProblemError if it is declared as JSON but is malformed,
 * unless the route has `invalidJson: forward`.
 */
export function jsonIn(body: Uint8Array, route: KeySettings, isSentAsJson: boolean): string | undefined {
  if (body.length === 0) return undefined;
  try {
    // The body is parsed as JSON whatever its Content-Type, because some servers ignore that header.
    keyOf({ operation: "POST", resource: "/", body }, {});
    return textOf(body);
  } catch (error) {
    const malformed = error instanceof ProblemError && error.problem.reason === "invalid_json";
    // A malformed body that is declared as JSON is refused by default. A server with a lenient parser could find a
    // write in it that the gateway missed.
    if (malformed && (!isSentAsJson || route.invalidJson === "forward")) return undefined;
    throw error;
  }
}

/**
 * Returns the members of a JSON object whose names are in `known`. Throws a ProblemError if a known name appears twice,
 * or in another letter case, such as "Query" for "query".
 */
export function unambiguous(json: string | undefined, known: readonly string[]): Map<string, string> {
  const members = new Map<string, string>();
  const folded = new Map(known.map((name) => [name.toUpperCase(), name]));
  for (const [name, value] of membersOf(json)) {
    const meant = folded.get(name.toUpperCase());
    if (meant === undefined) continue;
    // Go's parser ignores letter case, and parsers differ on which of two members with one name they keep. So the
    // server could act on a different value than the gateway saw.
    if (name !== meant || members.has(name))
      throw invalidRequest(
        `Servers differ on a "${meant}" that is repeated or in another letter case. Send it once, spelled so.`,
      );
    members.set(name, value);
  }
  return members;
}

/**
 * Returns the requests in a JSON batch. Throws a ProblemError if there are more than `MAX_BATCH`, because each one has
 * to be read, and may need a refusal of its own.
 */
export function batchIn(json: string): string[] {
  const batch = itemsOf(json);
  if (batch.length > MAX_BATCH)
    throw invalidRequest(`A batch may hold ${MAX_BATCH} requests. Send fewer at once.`);
  return batch;
}

export function invalidRequest(detail: string): ProblemError {
  return new ProblemError({ reason: "invalid_request", detail });
}

/**
 * Shortens a name that a caller chose, so that it can be stored and logged. A shortened name includes a hash, so that
 * two long names with the same beginning stay different.
 */
export function bounded(name: string): string {
  return name.length <= MAX_NAME_LENGTH
    ? name
    : `${name.slice(0, MAX_NAME_LENGTH - 33).replace(/\p{Cs}$/u, "")}…${digest([name])}`;
}
