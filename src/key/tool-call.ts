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

/**
 * Returns the text that takes the place of the HTTP method in a tool call's content key. The text holds a hash of the
 * tool's name, and not the name itself. A method is converted to upper case before it is keyed, so without the hash
 * `getUser` and `getuser` would share a key.
 */
export function toolOperation(name: string, rounds: readonly string[]): string {
  return ["TOOL", sha256Hex(name), ...rounds].join(" ");
}

/**
 * An MCP server may ask for more input during a call, and the client replies with `inputResponses`. This returns what
 * one reply adds to the call's content key: `[hash]` with the reply's hash, or `[]` if the reply is empty.
 */
export function roundOf(inputResponses: unknown): string[] {
  const input = { operation: "INPUTS", resource: "/", body: inputResponses ?? {} };
  // `inputResponses` counts as empty if it is `{}` or has a length of zero bytes. `explainKey` reports a zero-length
  // body as the form `bytes:`. The test is copied from `fingerprint`, because importing that function would add it to
  // the browser bundle.
  const { key, form, canonical } = explainKey(input, { nulls: "keep", numbers: "exact" });
  return canonical === "{}" || form === "bytes:" ? [] : [key];
}
