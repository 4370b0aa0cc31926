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
 * Returns the text that takes the place of the HTTP method in a tool call's content key. The text holds a hash of the
 * tool's name, and not the name itself. A method is converted to upper case before it is keyed, so without the hash
 * `getUser` and `getuser` would share a key.
 */
export function toolOperation(name: string, rounds: readonly string[]): string {
  return ["TOOL", sha256Hex(name), ...rounds].join(" ");
}

/**
 * An MCP server may ask for more input during a call, and the client replies with `inputResponses`. Each question with
 * its reply is a "round". Returns a list whose only item is the hash of the reply, for use in the call's content key.
 * If the reply is empty, so is the list.
 */
export function roundOf(inputResponses: unknown): string[] {
  const input = { operation: "INPUTS", resource: "/", body: inputResponses ?? {} };
  // The `return` statement tests whether the reply is empty: either `{}`, or zero bytes (`form` is then `bytes:`).
  // `fingerprint` has the same test, but calling it would add that function to the browser bundle.
  const { key, form, canonical } = explainKey(input, { nulls: "keep", numbers: "exact" });
  return canonical === "{}" || form === "bytes:" ? [] : [key];
}
