import type { Store } from "../engine/store.ts";
import { UNRECOGNISED } from "./changes.ts";
import { SettingsError } from "./parse.ts";
import { mayWrite } from "./route-pattern.ts";
import type { Routes } from "./routes.ts";

// If a route has its own `upstream`, that URL is part of the tenant under which its writes are stored. So if the URL
// changes, retries of earlier writes are no longer recognised.

const PAGE = 500;
const MAX_PAGES = 20;

/**
 * Returns the names of the routes whose own `upstream` setting differs between `before` and `after`. A route that
 * inherits the top-level `upstream` in both is never returned, even if that URL has changed.
 */
export function movedRoutes(before: Routes, after: Routes): string[] {
  const next = new Map(after.all().map((route) => [route.name, route]));
  return before.all().flatMap(({ name, pattern, ownUpstreamId }) => {
    const successor = next.get(name);
    const isMoved =
      successor && pattern && mayWrite(pattern.method) && successor.ownUpstreamId !== ownUpstreamId;
    return isMoved ? pattern.name : [];
  });
}

/**
 * Throws a SettingsError if a reload would send retries of earlier writes to another upstream, where they would not be
 * recognised.
 */
export async function checkMovedRoutes(
  store: Pick<Store, "list">,
  before: Routes,
  after: Routes,
): Promise<void> {
  const refusal = (name: string | undefined): Error =>
    new SettingsError(`${name}: upstream: ${UNRECOGNISED}`);
  // A reload that changes a route's own `upstream` is always refused, even if the store has no writes for that route.
  const [moved] = movedRoutes(before, after);
  if (moved) throw refusal(moved);
  const [old, now] = [before, after].map((routes) => routes.all().map(({ name }) => name));
  const hasOneApi = [...before.all(), ...after.all()].every(
    ({ ownUpstreamId }) => ownUpstreamId === undefined,
  );
  if (hasOneApi || old.join("\n") === now.join("\n")) return;
  // Routes have been added, removed or reordered. The reload is refused if any unknown or recent write would now match
  // a route with a different upstream.
  for (const state of ["unknown", undefined] as const) {
    let cursor: string | undefined;
    for (let pages = 0; pages === 0 || (cursor && pages < MAX_PAGES); pages++) {
      const { writes, next } = await store.list({ state, limit: PAGE, cursor });
      cursor = next;
      for (const { record } of writes) {
        const [from, to] = [before.of(record), after.of(record)];
        if (from.ownUpstreamId !== to.ownUpstreamId) throw refusal(to.name ?? from.name);
      }
    }
  }
}
