import type { Writable } from "node:stream";
import { isRecord, JsonDocument } from "../../json/document.ts";
import { stringIn, withMembers } from "../../json/text.ts";

/** The parts of a JSON-RPC message that are needed to pair a response with its request. Each id is JSON text. */
export interface Envelope {
  readonly kind: "request" | "response" | "other";
  readonly id: string | undefined;
  /** The id of the request that this message cancels, if it is a cancellation. */
  readonly cancels: string | undefined;
  /** The server's name for itself, if this message has it. */
  readonly serverName: string | undefined;
}

const SERVER_NAMES = ["/result/serverInfo/name", "/result/_meta/io.modelcontextprotocol~1serverInfo/name"];
const LINE_FEED = Buffer.from("\n");

export function envelopeOf(line: Uint8Array): Envelope {
  const document = new JsonDocument(line);
  const { method } = isRecord(document.value) ? document.value : { method: "" };
  const id = method === "" ? undefined : document.textAt("/id");
  const cancels = method === "notifications/cancelled" ? document.textAt("/params/requestId") : undefined;
  const kind = id === undefined ? "other" : method === undefined ? "response" : "request";
  const serverName = SERVER_NAMES.map((pointer) => stringIn(document.textAt(pointer))).find(Boolean);
  return { kind, id, cancels, serverName };
}

/**
 * Returns the key under which a request's id is looked up. A long number is rounded, so that the response still matches
 * if a JavaScript server has rounded its id.
 */
export function keyOfId(id: string): string {
  return JSON.stringify(JSON.parse(id));
}

export function withId(message: Uint8Array, id: string): Buffer {
  return Buffer.from(withMembers(new TextDecoder().decode(message), { id }));
}

export function writeLine(output: Writable, line: Uint8Array, done?: (error?: Error | null) => void): void {
  output.write(Buffer.concat([line, LINE_FEED]), done);
}
