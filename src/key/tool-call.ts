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
   * During a call, the server may ask the client for more input. This is the client's reply. If the server asked
   * several times, this is a list with the `inputResponses` of every round.
   */
  readonly inputResponses?: unknown;
}

/**
 * Returns the content key that a route with `protocol: mcp` gives this call. The JSON pointers in `options` are
 * relative to the call's arguments: `/title` means the argument `title`.
 */
export function toolCallKey(call: ToolCall, options?: KeyOptions): string {
  const operation = toolOperation(call.name, [call.inputResponses].flat().flatMap(roundOf));
  return contentKey({ operation, resource: call.resource, body: call.arguments ?? {} }, options);
}

/** Returns the text that takes the place of the HTTP method in a tool call's content key. */
export function toolOperation(name: string, rounds: readonly string[]): string {
  // The name is hashed because a content key ignores the method's case. Otherwise the tools `getUser` and `getuser`
  // would share a key.
  return ["TOOL", sha256Hex(name), ...rounds].join(" ");
}

/**
 * Returns what one round's `inputResponses` add to a tool call's content key: a list with their hash, or an empty list
 * if they are empty.
 */
export function roundOf(inputResponses: unknown): string[] {
  const input = { operation: "INPUTS", resource: "/", body: inputResponses ?? {} };
  // `fingerprint` would be simpler here than `explainKey`, but importing it would enlarge the browser bundle.
  const { key, form, canonical } = explainKey(input, { nulls: "keep", numbers: "exact" });
  // For a body of zero bytes, `explainKey` sets `form` to "bytes:".
  return canonical === "{}" || form === "bytes:" ? [] : [key];
}
