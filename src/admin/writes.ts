import type { Routes } from "../config/routes.ts";
import { cursorBefore, listingOf } from "../engine/listing.ts";
import type { Ms } from "../engine/policy.ts";
import { flightLimit } from "../engine/policy.ts";
import { apiIdOf } from "../engine/record.ts";
import { effectKeyOf } from "../engine/rules/effect-key.ts";
import type { Listed, WriteAdmin } from "../engine/write-admin.ts";
import type { Pseudonyms } from "../journal/pseudonyms.ts";
import { withNewMembers } from "../json/text.ts";
import type { Overview } from "./contract.ts";
import { HANDLE, handleIn, type Matches, type WriteItem, type WritePage } from "./contract.ts";
import { AdminProblem, invalid } from "./problem.ts";
import { type SelectingQuery, select } from "./selection.ts";

const AWAITED_COUNTED = 1000;
const AWAITED_SHOWN = 5;
const MATCHES_SHOWN = 10;
/**
 * When an operator searches by a prefix, such as the start of a request id, at most this many writes are scanned. The
 * store's index cannot help, because it holds only hashes of whole values.
 */
const SEARCHED = 5000;

/** The store's writes as operators see them. */
export class Writes {
  private readonly writeAdmin: WriteAdmin;
  private readonly routes: Routes;
  private readonly itemOf: (write: Listed) => WriteItem;

  constructor(writeAdmin: WriteAdmin, routes: Routes, pseudonyms: Pseudonyms) {
    this.routes = routes;
    this.writeAdmin = writeAdmin;
    this.itemOf = (write) => itemOf(write, pseudonyms);
  }

  async list(query: SelectingQuery): Promise<WritePage> {
    const named = await this.writeAdmin.show(handleIn(query.find ?? "") ?? "");
    if (named && (query.state ?? named.state) === named.state)
      return { writes: [this.itemOf(named)], next: null };
    const { writes, next } = await select(this.writeAdmin, this.routes, query);
    return { writes: writes.map(this.itemOf), next: next ?? null };
  }

  /**
   * Returns the writes that have timed out, so that their callers got a 504, and for which the gateway is still
   * waiting. They are not unknown yet, because a late answer from the API would still settle them.
   */
  async awaited(): Promise<Overview["awaited"]> {
    const { writeAdmin, routes } = this;
    const now = writeAdmin.now();
    const shortest = Math.min(...routes.all().map(({ timeout }) => timeout));
    const page = await writeAdmin.list({
      state: "in-flight",
      limit: AWAITED_COUNTED,
      since: now - Math.max(...routes.all().map(flightLimit)),
      cursor: cursorBefore(now - shortest),
    });
    const late = page.writes.filter(({ record }) => {
      const { protocol, timeout } = routes.of(record);
      const isFunction = protocol === "http" && record.action !== undefined;
      return !isFunction && record.sentAt + timeout <= now;
    });
    return {
      count: late.length,
      more: page.next !== undefined,
      writes: late.slice(0, AWAITED_SHOWN).map(this.itemOf),
    };
  }

  async show(handle: string): Promise<WriteItem> {
    const write = await this.writeAdmin.show(keyOf(handle));
    if (!write) throw notFound();
    return this.itemOf(write);
  }

  /**
   * Finds the writes whose request id, path or other identifier starts with `prefix`, and lists exact matches first.
   */
  async search(prefix: string): Promise<Matches> {
    const { writeAdmin } = this;
    const limit = MATCHES_SHOWN + 1;
    const start = prefix.toLowerCase();
    const begins = (write: Listed): boolean => namesOf(write).some((name) => name.startsWith(start));
    const [byHandle, ...pages] = await Promise.all([
      writeAdmin.show(handleIn(start) ?? ""),
      writeAdmin.list({ find: prefix, limit }),
      // A scan stops after the latest `SEARCHED` writes. Unknown writes get a scan of their own, so that an old one is
      // found even if many applied writes came after it.
      select(writeAdmin, this.routes, { state: "unknown", limit }, begins, SEARCHED),
      select(writeAdmin, this.routes, { limit }, begins, SEARCHED),
    ]);
    const found = byHandle ? [byHandle] : pages.flatMap(({ writes }) => writes);
    const distinct = [...new Map(found.map((write) => [write.key, write])).values()];
    const exact = distinct.filter((write) => namesOf(write).includes(start));
    return {
      writes: [...new Set([...exact, ...distinct])].slice(0, MATCHES_SHOWN).map(this.itemOf),
      exact: Math.min(exact.length, MATCHES_SHOWN),
      more: distinct.length > MATCHES_SHOWN,
      searched_all: pages.every(({ next }) => next === undefined),
    };
  }
}

/** Returns the names by which a search finds a write, in lower case. */
function namesOf({ key, record }: Listed): string[] {
  const digitsOfKey = record.contentKey.replace(/^\w+:/, "");
  return [key, record.resource, digitsOfKey, ...listingOf(record, record).names].map((name) =>
    name.toLowerCase(),
  );
}

/**
 * Returns a write as operators see it. The record also holds the API's stored answer, which only the original caller
 * may see. So the members are copied by name instead of being spread, and the answer cannot leak.
 */
export function itemOf(
  { key, record, state, failure, expiresAt }: Listed,
  pseudonyms: Pseudonyms,
): WriteItem {
  const settledAt = "since" in record ? record.since : failure?.since;
  return {
    write: key,
    // A write that was not applied is shown to operators only if the gateway voided it. So this state is called
    // `voided` here.
    outcome: state === "not-applied" ? "voided" : state,
    operation: record.action ?? record.operation,
    resource: record.resource,
    route: record.route ?? null,
    request_id: record.requestId,
    minted: record.minted,
    content_key: record.contentKey,
    effect_key: effectKeyOf(record),
    caller: pseudonyms.caller(record.caller),
    sent_at: isoTime(record.sentAt),
    settled_at: settledAt === undefined ? null : isoTime(settledAt),
    expires_at: isoTime(expiresAt),
    layer: failure?.layer ?? null,
    cause: failure?.cause ?? null,
    confirmed_by: (record.state === "applied" && record.confirmedBy) || null,
    server: record.call?.server ?? null,
    error: (record.state === "unknown" && record.error) || null,
    id_json: apiIdOf(record) ?? null,
  };
}

/**
 * Formats a time in ISO 8601. With a very long `retention`, a write's expiry can lie beyond the latest time that a Date
 * can hold. The time is capped there, because `toISOString` would throw.
 */
export function isoTime(moment: Ms): string {
  return new Date(Math.min(moment, 8.64e15)).toISOString();
}

export function keyOf(handle: string): string {
  if (!HANDLE.test(handle)) throw invalid("Name a write by its handle: w: and 32 hex digits.");
  return handle.toLowerCase();
}

export function notFound(): AdminProblem {
  const detail =
    "There is no such write. It may have expired, been forgotten, or turned out not to be applied.";
  return new AdminProblem(404, "write_not_found", detail);
}

/**
 * Returns an item as JSON, with a member `id` whose text is copied from `id_json`. Copying the text keeps all the
 * digits of a 64-bit id. Any `id` that the item already has is replaced, because that value came from JSON.parse and
 * may have been rounded.
 */
export function itemJson(item: WriteItem): string {
  return withNewMembers(JSON.stringify({ ...item, id: undefined }), { id: item.id_json ?? "null" });
}
