import { hash } from "node:crypto";
import type { Evidence, JournalEntry } from "../../journal/line.ts";
import { valueAt } from "../../json/text.ts";

/** What the report takes from a line of the journal. Ids are JSON text, so that 64-bit numbers stay whole. */
export interface LoggedLine {
  /** When the request ended, and the line was written. */
  readonly endedAt: number;
  readonly ms: number;
  readonly verdict: string;
  readonly operation: string;
  readonly protocol: JournalEntry["protocol"];
  readonly resource: string;
  readonly route: string | undefined;
  readonly rule: string | undefined;
  readonly caller: string | undefined;
  readonly contentKey: string | undefined;
  readonly requestId: string | undefined;
  /** True if the gateway minted the request id because the request had none. Undefined if the line does not say. */
  readonly minted: boolean | undefined;
  readonly attempt: number;
  readonly mode: string | undefined;
  readonly outcome: string | undefined;
  readonly status: number | undefined;
  readonly layer: string | undefined;
  readonly id: string | undefined;
  readonly firstId: string | undefined;
  /** The extra fields that a gateway writes only under `mode: observe`. */
  readonly evidence: LoggedEvidence | undefined;
}

interface LoggedEvidence {
  readonly arrivedAt: number;
  readonly answeredAt: number | null | undefined;
  readonly saysRetry: boolean;
  readonly newRequestId: boolean;
  readonly timelessKey: string | undefined;
  readonly location: string | undefined;
  readonly preservesHost: boolean;
  readonly anonymous: boolean;
  readonly proxied: boolean;
}

type ParsedLine = Partial<Record<keyof JournalEntry | keyof Evidence, unknown>>;

type IdName = "id" | "first_id";

const MAX_ID_LENGTH = 200;
const LAST_MEMBER = ',"arguments":';

/**
 * Parses one line of input. Returns undefined if it is not a journal line. Text before the JSON, such as a BOM or a
 * container's name, is ignored.
 */
export function entryOf(line: string): LoggedLine | undefined {
  const start = line.indexOf("{");
  if (start === -1) return undefined;
  const json = line.slice(start);
  return fromJson(json) ?? withoutArguments(json);
}

/** Parses a line that was cut off inside `arguments`. That member comes last, and the report does not need it. */
function withoutArguments(json: string): LoggedLine | undefined {
  const end = json.indexOf(LAST_MEMBER);
  return end === -1 ? undefined : fromJson(`${json.slice(0, end)}}`);
}

function fromJson(json: string): LoggedLine | undefined {
  try {
    const line: ParsedLine = JSON.parse(json);
    const { verdict, operation, resource, protocol, minted } = line;
    const endedAt = Date.parse(text(line.time) ?? "");
    if (typeof verdict !== "string" || typeof operation !== "string" || typeof resource !== "string")
      return undefined;
    if (Number.isNaN(endedAt)) return undefined;
    return {
      endedAt,
      ms: count(line.ms) ?? 0,
      verdict,
      operation,
      protocol: protocol === "mcp" || protocol === "graphql" ? protocol : undefined,
      resource,
      route: text(line.route),
      rule: text(line.rule),
      caller: text(line.caller),
      contentKey: text(line.content_key),
      requestId: text(line.request_id),
      minted: typeof minted === "boolean" ? minted : undefined,
      attempt: count(line.attempt) ?? 1,
      mode: text(line.mode),
      outcome: text(line.outcome),
      status: count(line.status),
      layer: text(line.layer),
      id: idText(line.id, "id", json),
      firstId: idText(line.first_id, "first_id", json),
      evidence: evidenceIn(line),
    };
  } catch {
    return undefined;
  }
}

function evidenceIn(line: ParsedLine): LoggedEvidence | undefined {
  const { arrived_at: arrivedAt, answered_at: answeredAt } = line;
  if (typeof arrivedAt !== "number") return undefined;
  return {
    arrivedAt,
    answeredAt: typeof answeredAt === "number" || answeredAt === null ? answeredAt : undefined,
    saysRetry: line.says_retry === true,
    newRequestId: line.new_request_id === true,
    timelessKey: text(line.timeless_key),
    location: text(line.location),
    preservesHost: line.preserve_host === true,
    anonymous: line.anonymous === true || line.guest === true,
    proxied: line.proxied === true,
  };
}

function text(value: unknown): string | undefined {
  return typeof value === "string" && value !== "" ? value : undefined;
}

function count(value: unknown): number | undefined {
  return typeof value === "number" && value >= 0 && value < 2 ** 32 ? value : undefined;
}

function idText(value: unknown, name: IdName, json: string): string | undefined {
  if (value === undefined || value === null) return undefined;
  const rounded = typeof value === "number" && !Number.isSafeInteger(value);
  const id = rounded ? detached(valueAt(json, [name]) ?? "") : JSON.stringify(value);
  if (id.length <= MAX_ID_LENGTH) return id;
  // A long id is shortened, and a hash is appended so that two ids with the same beginning stay different.
  return JSON.stringify(`${String(value).slice(0, MAX_ID_LENGTH / 2)}…${hash("sha256", id).slice(0, 16)}`);
}

/**
 * Returns a copy of a substring. In V8 a substring keeps the whole string that it was cut from in memory, and a copy
 * does not.
 */
export function detached(part: string): string {
  return JSON.parse(JSON.stringify(part));
}
