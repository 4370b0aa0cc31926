import type { Ms } from "../engine/policy.ts";
import type { Listed, WriteAdmin } from "../engine/write-admin.ts";
import type { Incidents } from "./contract.ts";
import type { Selection } from "./requests.ts";
import { routeNameOf, tidy } from "./route-names.ts";
import { causeOf, select } from "./selection.ts";
import { isoTime } from "./writes.ts";

/** A longer pause between two writes ends an incident. */
const LONGEST_PAUSE: Ms = 60_000;
const MAX_INCIDENTS = 1000;
const MAX_PAGES = 100;
const PAGE = 1000;

interface Group {
  readonly route: string;
  readonly cause: string;
  readonly until: Ms;
  since: Ms;
  count: number;
}

/** Groups the unknown writes in a selection. Those that become unknown meanwhile are left out. */
export async function incidentsIn(writeAdmin: WriteAdmin, selection: Selection): Promise<Incidents> {
  const seenAt = Math.floor(writeAdmin.now());
  const groups: Group[] = [];
  const open = new Map<string, Group>();
  const add = ({ record, failure }: Listed): void => {
    if (failure === undefined || Math.floor(failure.since) > seenAt) return;
    const [route, cause] = [routeNameOf(record), causeOf(failure)];
    const key = tidy(`${route} ${cause}`);
    let group = open.get(key);
    if (group === undefined || group.since - record.sentAt > LONGEST_PAUSE) {
      group = { route, cause, until: record.sentAt, since: record.sentAt, count: 0 };
      groups.push(group);
      open.set(key, group);
    }
    group.since = record.sentAt;
    group.count++;
  };

  let cursor: string | undefined;
  let pages = 0;
  do {
    const page = await select(
      writeAdmin,
      { ...selection, state: "unknown", limit: PAGE, cursor },
      undefined,
      PAGE,
    );
    page.writes.forEach(add);
    cursor = page.next;
  } while (cursor !== undefined && ++pages < MAX_PAGES && groups.length < MAX_INCIDENTS);

  return {
    incidents: groups.map((group) => ({
      ...group,
      since: isoTime(group.since),
      until: isoTime(group.until),
    })),
    seen_at: isoTime(seenAt),
    complete: cursor === undefined,
  };
}
