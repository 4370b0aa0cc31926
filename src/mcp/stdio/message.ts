import type { Writable } from "node:stream";
import { isRecord, JsonDocument } from "../../json/document.ts";
import { stringIn, withMembers } from "../../json/text.ts";

/** As much of a JSON-RPC message as it takes to pair a response with its request. Each id is JSON text. */
export interface Envelope {
  readonly kind: "request" | "response" | "other";
  readonly id: string | undefined;
  /** The request that a cancellation is for. */
  readonly cancels: string | undefined;
  /** What the server calls itself, where its response says so. */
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

/** A server in JavaScript rounds a long number, so an id is looked up as that server would echo it. */
export function keyOfId(id: string): string {
  return JSON.stringify(JSON.parse(id));
}

export function withId(message: Uint8Array, id: string): Buffer {
  return Buffer.from(withMembers(new TextDecoder().decode(message), { id }));
}

export function writeLine(output: Writable, line: Uint8Array, done?: (error?: Error | null) => void): void {
  output.write(Buffer.concat([line, LINE_FEED]), done);
}
