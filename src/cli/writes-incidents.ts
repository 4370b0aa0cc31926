import { type Incident, type Incidents, plural, type Settled } from "../admin/contract.ts";
import { printable } from "../journal/terminal.ts";
import { shellWord } from "../util/shell.ts";
import { type AdminClient, queryOf } from "./admin-client.ts";
import { AdminError } from "./admin-transport.ts";
import { print } from "./output.ts";
import { type Flags, outcomeIn, selectionIn, timeIn } from "./writes-flags.ts";

const SUMMARY_ROWS = 10;

export async function listIncidents(admin: AdminClient, flags: Flags): Promise<void> {
  const found = await admin.incidents(selectionIn(flags));
  if (flags.json) print(`${printable(JSON.stringify(found.incidents))}\n`);
  else if (found.incidents.length > 0) print(`${tableOf(found.incidents)}\n`);
  else console.error("No unknown writes found.");
  if (!found.complete) console.error(INCOMPLETE);
}

/**
 * Prints a summary of the largest incidents. It goes to standard error, because scripts read the table of writes on
 * standard output.
 */
export async function summariseIncidents(admin: AdminClient, flags: Flags): Promise<void> {
  const found = await admin.incidents(selectionIn(flags)).catch((error: Error) => {
    if (!(error instanceof AdminError)) throw error;
    console.error(printable(`Cannot group the unknown writes: ${error.message}`));
  });
  if (!found?.incidents.some(({ count }) => count > 1)) return;
  const largest = found.incidents.toSorted((a, b) => b.count - a.count).slice(0, SUMMARY_ROWS);
  const rest = found.incidents.length > SUMMARY_ROWS ? " For all of them, add --incidents." : "";
  console.error(
    `\n${tableOf(largest)}\n${totalOf(found)}.${rest} To settle many at once, use resolve --all.`,
  );
}

export async function resolveAll(admin: AdminClient, flags: Flags): Promise<void> {
  if (!flags.yes) return review(admin, flags);
  const ruling = { ...selectionIn(flags), outcome: outcomeIn(flags), seen_at: timeIn(flags, "seen-at") };
  const total = { settled: 0, left: 0 };
  let cursor: string | undefined;
  try {
    do {
      const step = await admin.call<Settled>(
        "POST",
        "incidents/resolve",
        JSON.stringify({ ...ruling, cursor }),
      );
      total.settled += step.settled;
      total.left += step.left;
      cursor = step.next ?? undefined;
    } while (cursor !== undefined);
  } catch (error) {
    if (total.settled > 0) console.error(`At least ${plural(total.settled, "write")} had been settled.`);
    throw error;
  }
  console.log(`Settled ${plural(total.settled, "write")} as ${ruling.outcome.replace("-", " ")}.`);
  if (total.left > 0)
    console.error(
      `Left ${plural(total.left, "write")} with an attempt that you may not have seen. Run this without --yes to review.`,
    );
}

async function review(admin: AdminClient, flags: Flags): Promise<void> {
  const outcome = flags.applied || flags["not-applied"] ? `--${outcomeIn(flags)}` : "--applied|--not-applied";
  const selection = selectionIn(flags);
  const found = await admin.incidents(selection);
  const { incidents, complete, seen_at } = found;
  if (incidents.length === 0 && complete) return console.log("No unknown writes found. Nothing was changed.");

  const since = incidents.map((incident) => incident.since).sort()[0];
  const { admin: listener, store, config } = flags;
  // If the store is a URL, the printed command has the placeholder `URL` instead, because a URL may hold a password.
  const place = { admin: listener, config, store: store?.includes("://") ? "URL" : store };
  const options = [...queryOf({ ...place, ...selection, since, seen_at })].map(
    ([name, value]) => `--${name.replace("_", "-")} ${shellWord(value)}`,
  );
  const command = printable(`writegate writes resolve --all ${outcome} ${options.join(" ")} --yes`);
  const advice = since === undefined ? "" : ` To settle these and no others, run:\n  ${command}`;
  print(`${tableOf(incidents)}\n${totalOf(found)}. Nothing was changed.${advice}\n`);
  if (!complete) console.error(INCOMPLETE);
}

const INCOMPLETE = "There may be more. To see earlier ones, use --until.";

function totalOf({ incidents, complete }: Incidents): string {
  const writes = incidents.reduce((sum, { count }) => sum + count, 0);
  return `${complete ? "" : "At least "}${plural(writes, "unknown write")} in ${plural(incidents.length, "incident")}`;
}

function tableOf(incidents: readonly Incident[]): string {
  const rows = incidents.flatMap(({ count, since, until, upstream, routes, causes }) => [
    [String(count), since, until, upstream, causes.map(({ name }) => name).join(", ")],
    ...routes.map((route) => ["", "", "", `  ${route.name}`, plural(route.count, "write")]),
  ]);
  const width = Math.max(...rows.map(([, , , route]) => route.length), 19);
  return [["WRITES", "SINCE", "UNTIL", "UPSTREAM AND ROUTES", "CAUSES"], ...rows]
    .map(([count, since, until, route, cause]) =>
      printable(
        [
          count.padStart(6),
          since.padEnd(24),
          until.padEnd(24),
          route.padEnd(Math.min(width, 40)),
          cause,
        ].join("  "),
      ),
    )
    .join("\n");
}
