import { shownUpstream } from "../config/describe.ts";
import type { Routes } from "../config/routes.ts";
import { cursorBefore, positionOf } from "../engine/listing.ts";
import type { Ms } from "../engine/policy.ts";
import type { WriteFacts } from "../engine/record.ts";
import type { UnknownCause } from "../engine/rules/ruling.ts";
import type { Page, Query } from "../engine/store.ts";
import type { Listed, WriteAdmin } from "../engine/write-admin.ts";
import type { Selection } from "./requests.ts";
import { isOnRoute, tidy } from "./route-names.ts";

// Picks writes by time, route and cause from what a store lists, so that no store need know these.

export type SelectingQuery = Query & Selection;

const READ_AT_ONCE = 1000;
const MAX_READ = 20_000;
/** No clock is wrong by more, and a cursor has no digits for much later times. */
const FAR_AHEAD: Ms = 86_400_000;

/** After `maxRead` writes it gives what it has, so a page that is short or empty may still have a `next`. */
export async function select(
  writeAdmin: WriteAdmin,
  routes: Routes,
  query: SelectingQuery,
  test?: (write: Listed) => boolean,
  maxRead = MAX_READ,
): Promise<Page<Listed>> {
  const { find, limit, since = 0, until, route, cause, upstream } = query;
  // Only an unknown write has a cause.
  const state = query.state ?? (cause === undefined ? undefined : "unknown");
  const fits = (write: Listed): boolean =>
    (upstream === undefined || isAt(upstreamOf(write.record, routes), upstream)) &&
    (route === undefined || isOnRoute(write.record, route)) &&
    (cause === undefined || hasCause(write, cause)) &&
    (test?.(write) ?? true);
  const step = (route ?? cause ?? upstream ?? test) === undefined ? limit : READ_AT_ONCE;
  // `until` is a whole millisecond, all of which counts.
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

/** The API or the tool server that a write went to. */
export function upstreamOf(record: WriteFacts, routes: Routes): string {
  const route = routes.of(record);
  // A guard, and a command that was given no settings, have no real upstream to name.
  return (
    record.call?.server ?? (route.upstream.hostname.endsWith(".invalid") ? "the API" : shownUpstream(route))
  );
}

function isAt(upstream: string, typed: string): boolean {
  return tidy(upstream).replace(/\/$/, "") === tidy(typed).replace(/\/$/, "");
}

export function causeOf({ layer, cause }: UnknownCause): string {
  return `${layer}: ${cause}`;
}

/** Whole words count, so `503` finds "upstream: status 503", and `50` does not. */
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
