import type { Layer, Outcome } from "../engine/outcome.ts";

/** `query` is guarded, but only against evident retries. The others are guarded only by a request id. */
export type Rule = "credentials" | "git" | "read" | "query";

/** What the journal says of one guarded request. `docs/journal.md` describes each field. */
export interface JournalEntry {
  readonly time: string;
  readonly request_id: string | null;
  /** The request brought no id of its own. */
  readonly minted: boolean;
  readonly attempt: number;
  readonly process: string;
  /** On the line of a ruling: the name of the admin token that made it. */
  readonly operator?: string;
  /** JSON text. */
  readonly id: string | undefined;
  readonly content_key: string | null;
  readonly caller: string;
  readonly gateway: string;
  /** The method or, under `protocol`, the tool or the mutation. */
  readonly operation: string;
  readonly protocol?: "mcp" | "graphql";
  readonly traceparent?: string;
  readonly x_request_id?: string;
  /** The request id of the write that a refused request met. */
  readonly met?: string;
  readonly resource: string;
  readonly route: string | null;
  readonly verdict: string;
  readonly outcome: Outcome | null;
  readonly status: number | null;
  readonly layer: Layer | null;
  readonly ms: number;
  readonly mode?: "observe" | "unguarded";
  /** Why a POST was not guarded as other writes are. */
  readonly rule?: Rule;
  /** JSON text: under `observe`, the id of the write that this one duplicates. */
  readonly first_id?: string;
  /** Under `observe`. Its members go into the line itself. */
  readonly evidence?: Evidence;
  /** JSON text. */
  readonly arguments?: string;
}

/** What tells a retry from a repeat. Times are in milliseconds on the store's clock, which all gateways share. */
export interface Evidence {
  readonly arrived_at: number;
  /** Null if the answer did not reach the caller. Absent if it was still on its way. */
  readonly answered_at?: number | null;
  readonly says_retry?: true;
  /** It matched by content, and brought another id than `request_id`. */
  readonly new_request_id?: true;
  /** An anonymous caller with an empty body, who cannot be told from its neighbour. */
  readonly guest?: true;
  /** The name of the body's first timestamp, and a hash of the body without any. */
  readonly timeless_key?: string;
  /** The path whose last segment is `id`. */
  readonly location?: string;
  readonly preserve_host?: true;
  /** Its caller is known only by an address, which others may share. */
  readonly anonymous?: true;
  /** It came through another proxy, beyond which its answer may have been lost. */
  readonly proxied?: true;
}

const NEEDS_ESCAPES = /[^ !#-[\]-~]/;

/** Written out, because that is faster than JSON.stringify on the whole. */
export function jsonLine(entry: JournalEntry): string {
  const { time, minted, attempt, caller, verdict, status, ms } = entry;

  return (
    `{"time":"${time}","request_id":${quoted(entry.request_id)},"minted":${minted},"attempt":${attempt}` +
    `,"process":${quoted(entry.process)},"content_key":${quoted(entry.content_key)},"caller":"${caller}"` +
    `,"gateway":${quoted(entry.gateway)},"operation":${quoted(entry.operation)},"resource":${quoted(entry.resource)}` +
    `,"route":${quoted(entry.route)},"verdict":"${verdict}","outcome":${quoted(entry.outcome)}` +
    `,"status":${status},"layer":${quoted(entry.layer)},"ms":${ms}${textMember("mode", entry.mode)}` +
    `${textMember("protocol", entry.protocol)}${textMember("rule", entry.rule)}${textMember("traceparent", entry.traceparent)}` +
    `${textMember("x_request_id", entry.x_request_id)}${textMember("met", entry.met)}${textMember("operator", entry.operator)}` +
    `${rawMember("id", entry.id ?? "null")}${rawMember("first_id", entry.first_id)}` +
    `${entry.evidence ? `,${JSON.stringify(entry.evidence).slice(1, -1)}` : ""}${rawMember("arguments", entry.arguments)}}`
  );
}

function quoted(text: string | null): string {
  if (text === null) return "null";
  return NEEDS_ESCAPES.test(text) ? JSON.stringify(text) : `"${text}"`;
}

let lastTime = { ms: 0, text: "" };

/** A line's `time`. Under load many lines share one, and it is slow to make. */
export function timeNow(): string {
  const ms = Date.now();
  if (ms !== lastTime.ms) lastTime = { ms, text: new Date(ms).toISOString() };
  return lastTime.text;
}

function textMember(name: string, text: string | undefined): string {
  return text === undefined ? "" : `,"${name}":${JSON.stringify(text)}`;
}

function rawMember(name: string, json: string | undefined): string {
  // In valid JSON a line break can only be spacing.
  return json === undefined ? "" : `,"${name}":${json.replace(/[\r\n]+/g, " ")}`;
}
