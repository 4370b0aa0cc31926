import type { Routes } from "../config/routes.ts";
import type { Ms } from "../engine/policy.ts";
import type { Listed, WriteAdmin } from "../engine/write-admin.ts";
import type { Incident, Incidents } from "./contract.ts";
import type { IncidentsQuery } from "./requests.ts";
import { routeNameOf } from "./route-names.ts";
import { causeOf, select, upstreamOf } from "./selection.ts";
import { isoTime } from "./writes.ts";

/**
 * Two consecutive unknown writes to an upstream belong to separate incidents if they were sent further apart than this.
 */
const LONGEST_PAUSE: Ms = 60_000;
const MAX_INCIDENTS = 1000;
const MAX_PAGES = 100;
const PAGE = 1000;

/**
 * For one incident, at most this many different routes are counted. The same limit applies to causes, which are the
 * reasons why the writes became unknown.
 */
const MAX_NAMES = 1000;
const SHOWN_NAMES = 20;

interface OpenIncident {
  readonly upstream: string;
  readonly until: Ms;
  since: Ms;
  count: number;
  readonly routes: Map<string, number>;
  readonly causes: Map<string, number>;
}

/**
 * Groups the selected unknown writes into incidents. Writes that became unknown after `seen_at`, which defaults to now,
 * are left out.
 */
export async function incidentsIn(
  writeAdmin: WriteAdmin,
  routes: Routes,
  { seen_at, ...selection }: IncidentsQuery,
): Promise<Incidents> {
  const seenAt = Math.floor(Math.min(seen_at ?? Infinity, writeAdmin.now()));
  const periods: OpenIncident[] = [];
  const open = new Map<string, OpenIncident>();
  const add = ({ record, failure }: Listed): void => {
    if (failure === undefined || Math.floor(failure.since) > seenAt) return;
    const upstream = upstreamOf(record, routes);
    let period = open.get(upstream);
    if (period === undefined || period.since - record.sentAt > LONGEST_PAUSE) {
      period = {
        upstream,
        until: record.sentAt,
        since: record.sentAt,
        count: 0,
        routes: new Map(),
        causes: new Map(),
      };
      periods.push(period);
      open.set(upstream, period);
    }
    period.since = record.sentAt;
    period.count++;
    countIn(period.routes, routeNameOf(record));
    countIn(period.causes, causeOf(failure));
  };

  let cursor: string | undefined;
  let pages = 0;
  do {
    const page = await select(
      writeAdmin,
      routes,
      { ...selection, state: "unknown", limit: PAGE, cursor },
      undefined,
      PAGE,
    );
    page.writes.forEach(add);
    cursor = page.next;
  } while (cursor !== undefined && ++pages < MAX_PAGES && periods.length < MAX_INCIDENTS);
  return { incidents: periods.map(incidentOf), seen_at: isoTime(seenAt), complete: cursor === undefined };
}

function countIn(counts: Map<string, number>, name: string): void {
  if (counts.size < MAX_NAMES || counts.has(name)) counts.set(name, (counts.get(name) ?? 0) + 1);
}

function incidentOf({ upstream, since, until, count, ...names }: OpenIncident): Incident {
  const [routes, causes] = [names.routes, names.causes].map((counts) =>
    Array.from(counts, ([name, count]) => ({ name, count }))
      .sort((a, b) => b.count - a.count)
      .slice(0, SHOWN_NAMES),
  );
  const [route, cause] = [routes, causes].map((shares) => (shares.length === 1 ? shares[0].name : null));
  return { upstream, route, cause, since: isoTime(since), until: isoTime(until), count, routes, causes };
}
