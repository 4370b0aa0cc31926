import { shownUpstream } from "../config/describe.ts";
import type { Routes } from "../config/routes.ts";
import { cursorBefore, positionOf } from "../engine/listing.ts";
import type { Ms } from "../engine/policy.ts";
import type { WriteFacts } from "../engine/record.ts";
import type { UnknownCause } from "../engine/rules/ruling.ts";
import type { Page, Query } from "../engine/store.ts";
import type { Listed, WriteAdmin } from "../engine/write-admin.ts";
import type { WriteFilter } from "./requests.ts";
import { isOnRoute } from "./route-names.ts";

// Filters a store's listing of writes by time, upstream, route and cause (the reason why a write became unknown). The
// filtering is done here so that no store has to implement it.

export type SelectingQuery = Query & WriteFilter;

const READ_AT_ONCE = 1000;
const MAX_READ = 20_000;
/**
 * An `until` filter that is more than this far in the future is ignored, since it excludes no write. This keeps dates
 * such as the year 9999 out of the listing's cursor, which has too few digits for them.
 */
const FAR_AHEAD: Ms = 86_400_000;

/**
 * Returns one page of the writes that match the filters. It stops after scanning `maxRead` writes, so a page may be
 * short or empty even though more matches follow. Only a missing `next` marks the end.
 */
export async function select(
  writeAdmin: WriteAdmin,
  routes: Routes,
  query: SelectingQuery,
  test?: (write: Listed) => boolean,
  maxRead = MAX_READ,
): Promise<Page<Listed>> {
  const { find, limit, since = 0, until, route, cause, except_cause: excepted, upstream } = query;
  // A cause is the reason why a write became unknown. So a filter by cause implies the state `unknown`.
  const state = query.state ?? (cause === undefined ? undefined : "unknown");
  const fits = (write: Listed): boolean =>
    (upstream === undefined || isAt(upstreamOf(write.record, routes), upstream)) &&
    (route === undefined || isOnRoute(write.record, route)) &&
    (cause === undefined || hasCause(write, cause)) &&
    !excepted?.some((each) => hasCause(write, each)) &&
    (test?.(write) ?? true);
  const step = (route ?? cause ?? excepted ?? upstream ?? test) === undefined ? limit : READ_AT_ONCE;
  // `until` is inclusive and in whole milliseconds, but the store's times have fractions. For example, `until: 1000`
  // must include a write that was sent at 1000.7. So the range ends just before `until + 1`.
  const end =
    until === undefined || until > writeAdmin.now() + FAR_AHEAD ? undefined : cursorBefore(until + 1);
  let cursor = [query.cursor, end].sort()[0];

  const writes: Listed[] = [];
  for (let read = 0; read < maxRead; read += step) {
    const page = await writeAdmin.list({ state, find, limit: step, cursor });
    const inTime = page.writes.filter(({ record }) => record.sentAt >= since);
    cursor = inTime.length < page.writes.length ? undefined : page.next;
    writes.push(...inTime.filter(fits));
    if (writes.length > limit) {
      const { key, record } = writes[limit - 1];
      return { writes: writes.slice(0, limit), next: positionOf(key, record.sentAt) };
    }
    if (cursor === undefined || writes.length === limit) break;
  }
  return { writes, next: cursor };
}

/** Returns the name of the API or the tool server that a write went to. */
export function upstreamOf(record: WriteFacts, routes: Routes): string {
  const route = routes.of(record);
  // The middleware has no upstream URL, and neither does a command that opens a store directly. Their settings hold a
  // placeholder host that ends in `.invalid`, which is shown as "the API".
  return (
    record.call?.server ?? (route.upstream.hostname.endsWith(".invalid") ? "the API" : shownUpstream(route))
  );
}

function isAt(upstream: string, typed: string): boolean {
  // A URL's scheme and host are compared without regard to case. Its path, or a tool server's name, is case-sensitive.
  const plain = (name: string): string =>
    name
      .trim()
      .replace(/^\w+:\/\/[^/]*/, (origin) => origin.toLowerCase())
      .replace(/\/$/, "");
  return plain(upstream) === plain(typed);
}

export function causeOf({ layer, cause }: UnknownCause): string {
  return `${layer}: ${cause}`;
}

/**
 * True if the write's cause (the reason why it became unknown) contains the typed words. Only whole words match, so
 * `503` finds "upstream: status 503", and `50` does not.
 */
function hasCause({ failure }: Listed, typed: string): boolean {
  const words = (text: string): string =>
    ` ${
      text
        .toLowerCase()
        .match(/[\p{L}\d]+/gu)
        ?.join(" ") ?? text
    } `;
  return failure !== undefined && words(causeOf(failure)).includes(words(typed));
}
