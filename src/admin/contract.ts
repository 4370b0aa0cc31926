// The types and helpers that the admin API shares with its two clients, the command line and the web console. The
// console loads this file in the browser, so it must not use Node's modules.

/** Matches a handle: the write's key in the store, by which operators name exactly one write. */
export const HANDLE = /^w:[\da-f]{32}$/i;

/**
 * Takes a write's handle (its store key) or an MCP ticket, and returns the handle. Returns undefined for other text.
 */
export function handleIn(name: string): string | undefined {
  // A ticket is the 32 hex digits of its write's handle, followed by 12 more.
  const digits = /^(?:w:([\da-f]{32})|([\da-f]{32})[\da-f]{12})$/i.exec(name)?.slice(1).join("");
  return digits && `w:${digits.toLowerCase()}`;
}

export const OUTCOMES = ["unknown", "in-flight", "applied", "voided"] as const;

/**
 * A write as operators see it. `docs/admin.md` describes each member. The admin API's JSON has one more member, `id`,
 * which is `id_json` as a JSON value instead of text: `41` where `id_json` is `"41"`.
 */
export interface WriteItem {
  readonly write: string;
  readonly outcome: (typeof OUTCOMES)[number];
  readonly operation: string;
  readonly resource: string;
  readonly route: string | null;
  readonly request_id: string;
  readonly minted: boolean;
  readonly content_key: string;
  readonly effect_key: string;
  readonly caller: string;
  readonly sent_at: string;
  readonly settled_at: string | null;
  readonly expires_at: string;
  readonly layer: string | null;
  readonly cause: string | null;
  readonly confirmed_by: string | null;
  readonly server: string | null;
  readonly error: string | null;
  /** The id that the upstream API gave the write, as JSON text, because JSON.parse would round a 64-bit number. */
  readonly id_json: string | null;
}

export interface WritePage {
  readonly writes: readonly WriteItem[];
  readonly next: string | null;
}

/**
 * The result of a search for writes by the beginning of a name, such as a request id. Only the latest writes are
 * scanned for such a prefix. An older write is found only if its whole id or key is given.
 */
export interface Matches {
  readonly writes: readonly WriteItem[];
  /** The number of writes that match the search text exactly. They come first in `writes`. */
  readonly exact: number;
  readonly more: boolean;
  readonly searched_all: boolean;
}

/**
 * A run of unknown writes to one upstream, with no long pause between them. To list or settle these writes, pass
 * `upstream`, `since` and `until` back as filters.
 */
export interface Incident {
  readonly upstream: string;
  /**
   * `route` is the route that all the writes share. `cause` is their shared reason for becoming unknown, such as a
   * timeout. Each of the two is null if it is not the same for all the writes.
   */
  readonly route: string | null;
  readonly cause: string | null;
  /** `routes` and `causes` are sorted by count, the highest first. */
  readonly routes: readonly NamedCount[];
  readonly causes: readonly NamedCount[];
  /** When the first write and the last write were sent. */
  readonly since: string;
  readonly until: string;
  readonly count: number;
}

export interface NamedCount {
  readonly name: string;
  readonly count: number;
}

export interface Incidents {
  /** The latest incident comes first. */
  readonly incidents: readonly Incident[];
  readonly seen_at: string;
  /** False if there were too many writes or incidents to count them all. */
  readonly complete: boolean;
}

/**
 * The result of one call that settles many writes at once. Each call handles one page of writes. If `next` is not null,
 * more may remain: call again with `next` as the cursor.
 */
export interface Settled {
  readonly settled: number;
  /**
   * The number of matching writes that were skipped because the operator may not have seen their latest attempt. An
   * example is a write that became unknown after the operator was shown the list.
   */
  readonly left: number;
  readonly next: string | null;
}

export interface UnknownBacklog {
  readonly count: number;
  readonly oldest_age_ms: number;
}

/** The categories in which the console counts requests. `KIND_OF_VERDICT` in activity.ts maps verdicts to them. */
export const KINDS = [
  "forwarded",
  "unknown",
  "timeout",
  "replayed",
  "duplicate",
  "collision",
  "held",
  "unsent",
  "other",
] as const;
export type RequestKind = (typeof KINDS)[number];
export type RequestCounts = Record<RequestKind, number>;

export interface ChartSeries {
  readonly step_ms: number;
  /** The start of the first interval in `steps`, in Unix milliseconds. Each interval lasts `step_ms`. */
  readonly start: number;
  readonly steps: readonly RequestCounts[];
}

export interface RouteRow {
  readonly route: string;
  /** The name of the MCP tool or GraphQL mutation, if the row is for one. */
  readonly action: string | null;
  readonly mode: string;
  readonly counts: RequestCounts;
  readonly total_ms: number;
}

/**
 * Whether the API is trusted to commit a receipt with every write on a route. If so, the gateway can void an unknown
 * attempt to prove that it was not applied. If not, an attempt without a receipt stays unknown.
 */
export interface RouteTrust {
  readonly route: string;
  readonly api: string | null;
  readonly state: "trusted" | "unproven" | "distrusted";
  readonly detail: string;
  /**
   * The time at which the route became distrusted, because the API had applied a write without committing its receipt
   * in the same transaction. Null unless the route is distrusted.
   */
  readonly missed_at: string | null;
  /** The shell command with which an operator restores trust. Null unless the route is distrusted. */
  readonly command: string | null;
}

export interface Overview {
  readonly receipts: readonly RouteTrust[];
  readonly gateway: string;
  readonly upstream: string;
  readonly phase: string;
  readonly started_at: string;
  readonly timelines: readonly ChartSeries[];
  readonly routes: readonly RouteRow[];
  /** The count and age of the unknown writes, or null while the store is down. */
  readonly unknown: UnknownBacklog | null;
  /** This gateway's breakers that are open. */
  readonly breakers: readonly { readonly upstream: string }[];
  /**
   * The writes that have timed out but may still get a late answer, from all gateways on the store. `writes` lists only
   * the latest few, and `more` is true if there were too many to count them all.
   */
  readonly awaited: { readonly count: number; readonly more: boolean; readonly writes: readonly WriteItem[] };
}

export interface KeyedBody {
  readonly key?: string;
  readonly canonical?: string;
  /** Set if the content key was computed from the body's raw bytes instead of its canonical JSON. It says why. */
  readonly why?: string;
  /** Why the body has no key. */
  readonly error?: string;
}

/**
 * One place where two compared bodies, `a` and `b`, differ. If they were compared as bytes and not as JSON, the members
 * `a` and `b` hold the whole bodies, each quoted as a JSON string.
 */
export interface Difference {
  readonly pointer: string;
  /** The first body's value at `pointer`, as JSON text. Null if that body has no value there. */
  readonly a: string | null;
  readonly b: string | null;
}

export interface Comparison {
  readonly equal: boolean;
  readonly route: string | null;
  readonly reasons: readonly string[];
  readonly differences: readonly Difference[];
  readonly a: KeyedBody;
  readonly b: KeyedBody;
}

/**
 * Turns an id that an operator typed into JSON text: `41` is a number, and `re_41` or `"41"` is a string.
 * `007` and `12e3` are strings too, because a number would not keep their spelling.
 */
export function idAsJson(typed: string): string {
  const text = typed.trim();
  if (/^(0|-?[1-9]\d*)$/.test(text)) return text;
  return JSON.stringify(/^"(.*)"$/s.exec(text)?.[1] ?? text);
}

export type RuledOutcome = "applied" | "not-applied";

/**
 * Returns the request body for a ruling on one write. The id is inserted as JSON text, so that a 64-bit number keeps
 * all its digits.
 */
export function resolution(
  members: { outcome: RuledOutcome; [name: string]: unknown },
  typedId?: string,
): string {
  const json = JSON.stringify(members);
  return typedId ? `${json.slice(0, -1)},"id":${idAsJson(typedId)}}` : json;
}

export function plural(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
