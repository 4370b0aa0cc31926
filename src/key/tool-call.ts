import { contentKey, explainKey } from "./content-key.ts";
import type { KeyOptions } from "./options.ts";
import { sha256Hex } from "./sha256.ts";

/** The `params` of an MCP `tools/call`, and where it is sent. */
export interface ToolCall {
  /** The path and query of the MCP endpoint. */
  readonly resource: string;
  readonly name: string;
  /** The call's arguments, as a value or as JSON in a string or in bytes. */
  readonly arguments?: unknown;
  /**
   * The client's answers, if the server has asked for more input during this call. If it asked several times, give a
   * list with the `inputResponses` of every round.
   */
  readonly inputResponses?: unknown;
}

/** Returns the content key that a route with `protocol: mcp` gives this call. JSON pointers start at the arguments. */
export function toolCallKey(call: ToolCall, options?: KeyOptions): string {
  const operation = toolOperation(call.name, [call.inputResponses].flat().flatMap(roundOf));
  return contentKey({ operation, resource: call.resource, body: call.arguments ?? {} }, options);
}

/**
 * Returns what stands in place of the HTTP method in a tool call's key. The tool's name is hashed, because its letter
 * case matters and the key puts the operation in upper case.
 */
export function toolOperation(name: string, rounds: readonly string[]): string {
  return ["TOOL", sha256Hex(name), ...rounds].join(" ");
}

/**
 * Returns what one round of `inputResponses` adds to a call's key: a key of those inputs, or nothing if there are none.
 */
export function roundOf(inputResponses: unknown): string[] {
  const input = { operation: "INPUTS", resource: "/", body: inputResponses ?? {} };
  // `fingerprint` is not used, to keep it out of the browser's bundle. Only an empty body has the form `bytes:`.
  const { key, form, canonical } = explainKey(input, { nulls: "keep", numbers: "exact" });
  return canonical === "{}" || form === "bytes:" ? [] : [key];
}
