import type { Layer, Outcome } from "../engine/outcome.ts";

/**
 * The built-in rule that recognised a POST as something other than an ordinary write.
 * - `credentials` (a login), `git` and `read` (such as a search): the request is safe to send twice, so it is guarded
 *   only if it has a request id.
 * - `query`: the request sounds like a read but might write, such as POST /validate. It stays guarded, but may be
 *   repeated as soon as it has been answered.
 */
export type Rule = "credentials" | "git" | "read" | "query";

/** What the journal says of one guarded request. `docs/journal.md` describes each field. */
export interface JournalEntry {
  readonly time: string;
  readonly request_id: string | null;
  /** True if the request had no id of its own, so that the gateway made one up. */
  readonly minted: boolean;
  readonly attempt: number;
  readonly process: string;
  /** The name of the admin token that made a ruling. Only the line of a ruling has it. */
  readonly operator?: string;
  /** The id that the API gave the write, as JSON text. */
  readonly id: string | undefined;
  readonly content_key: string | null;
  readonly caller: string;
  readonly gateway: string;
  /** The HTTP method or, if `protocol` is set, the name of the tool or the mutation. */
  readonly operation: string;
  readonly protocol?: "mcp" | "graphql";
  readonly traceparent?: string;
  readonly x_request_id?: string;
  /** For a refused request, the request id of the earlier write that it matched. */
  readonly met?: string;
  readonly resource: string;
  readonly route: string | null;
  readonly verdict: string;
  readonly outcome: Outcome | null;
  readonly status: number | null;
  readonly layer: Layer | null;
  readonly ms: number;
  readonly mode?: "observe" | "unguarded";
  /** Set if a built-in rule took this POST for a login, a search or the like, and so guarded it less strictly. */
  readonly rule?: Rule;
  /**
   * Set for a duplicate in observe mode, where duplicates are logged but still sent. It is the id that the API gave the
   * original write, as JSON text.
   */
  readonly first_id?: string;
  /**
   * Facts for `writegate report`, collected only in observe mode. In the JSON line they appear beside the other fields,
   * and not nested under "evidence".
   */
  readonly evidence?: Evidence;
  /** The write's body or arguments as JSON text, if `journal.arguments` is on. */
  readonly arguments?: string;
}

/**
 * The facts that `writegate report` reads from the journal to tell a retry from a deliberate repeat. Times are
 * milliseconds on the store's clock, so that the lines of different gateways can be compared.
 */
export interface Evidence {
  readonly arrived_at: number;
  /** When the answer went out. Null if it did not reach the caller, and absent if it was still being sent. */
  readonly answered_at?: number | null;
  readonly says_retry?: true;
  /**
   * True if the request had the same content as an earlier write but a different request id, as when a client makes a
   * new `Idempotency-Key` for each retry.
   */
  readonly new_request_id?: true;
  /** True if the request has no credentials and an empty body. Two people's requests of this kind can look the same. */
  readonly guest?: true;
  /**
   * A key that is equal for two bodies that differ only in their timestamps. The report uses it to find retries whose
   * client put a fresh time in the body. Its form is `<name of the first timestamp field>:<hash of the rest>`.
   */
  readonly timeless_key?: string;
  /**
   * The path in the answer's Location header, such as `/orders/41`. It is set only if its last segment is the id that
   * the API gave the write (41 in this example).
   */
  readonly location?: string;
  readonly preserve_host?: true;
  /** The caller is known only by its network address, which others may share. */
  readonly anonymous?: true;
  /** The request came through another proxy, so its answer may have been lost after it left the gateway. */
  readonly proxied?: true;
}

const NEEDS_ESCAPES = /[^ !#-[\]-~]/;

/**
 * Formats an entry as one line of JSON. The text is built field by field, because that is faster than calling
 * JSON.stringify on the whole entry.
 */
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

/**
 * Returns the current time in ISO form. It is cached, because formatting is slow and many lines share a millisecond.
 */
export function timeNow(): string {
  const ms = Date.now();
  if (ms !== lastTime.ms) lastTime = { ms, text: new Date(ms).toISOString() };
  return lastTime.text;
}

function textMember(name: string, text: string | undefined): string {
  return text === undefined ? "" : `,"${name}":${JSON.stringify(text)}`;
}

function rawMember(name: string, json: string | undefined): string {
  // Valid JSON has line breaks only between tokens, so replacing them keeps the value and puts it on one line.
  return json === undefined ? "" : `,"${name}":${json.replace(/[\r\n]+/g, " ")}`;
}
