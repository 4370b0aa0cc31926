import { pipeline } from "node:stream/promises";
import { idAsJson, OUTCOMES, resolution, type WriteItem } from "../admin/contract.ts";
import { itemJson } from "../admin/writes.ts";
import { printable } from "../journal/terminal.ts";
import { JsonDocument } from "../json/document.ts";
import { withNewMembers } from "../json/text.ts";
import { type AdminClient, type QueryParameters, queryOf } from "./admin-client.ts";
import { AdminError } from "./admin-transport.ts";
import { UsageError } from "./flags.ts";
import { withAdmin } from "./reach-gateway.ts";
import {
  type Flags,
  outcomeIn,
  parseWritesFlags,
  SELECTING_FLAGS,
  selectionIn,
  timeIn,
} from "./writes-flags.ts";
import { listIncidents, resolveAll, summariseIncidents } from "./writes-incidents.ts";

const HELP = `Usage: writegate writes list [--outcome O] [--find TEXT] [--limit N] [FILTERS] [--json]
       writegate writes list --incidents [FILTERS] [--json]
       writegate writes show WRITE [--json]
       writegate writes resolve WRITE --applied [--id ID] [--status N] [--body JSON] [--correct] [--sent-at TIME]
       writegate writes resolve WRITE --not-applied [--sent-at TIME]
       writegate writes resolve --all --applied|--not-applied [FILTERS] [--seen-at TIME] [--yes]
       writegate writes forget WRITE [--sent-at TIME]

Finds the writes in a gateway's store, and settles those whose outcome is unknown.
WRITE is a handle from the list, a model's ticket, or a request id, content key or API's id that only one write has.
With none of the next three options, it opens ./writegate.db, or else the store of writegate mcp.

  --admin URL     the admin listener (default WRITEGATE_ADMIN_LISTEN). Its token goes in WRITEGATE_ADMIN_TOKEN
  --store S       instead of a listener, open the store: a file, or a Redis or Postgres URL
  --config FILE   the same, with the store and the routes in these settings
  --outcome O     unknown, in-flight, applied or voided
  --find TEXT     a request id, a content key, the API's id or a ticket
  --limit N       only the newest N (default 100, and all with --json)
  --incidents     unknown writes, grouped by upstream and time
  --applied       the API has the write: retries are answered with its id
  --id ID         that id. 41 is a number; re_41 and '"41"' are strings
  --body JSON     the whole answer that retries are to get. Its id is taken from there
  --status N      its status (default 200)
  --correct       replace an id that an operator gave
  --not-applied   the API does not have it, and is no longer at work on it: the next retry is sent
  --sent-at TIME  the attempt that you checked, as list and show print it
  --all           every unknown write that the filters select. Without --yes it only shows them
  --seen-at TIME  when they were shown

Filters:
  --since TIME    sent from then on: how long ago, such as 2h, or an ISO time (UTC unless it says otherwise)
  --until TIME    sent up to then
  --upstream U    an upstream, as --incidents names it
  --route R       a route such as "POST /orders/:id", a path or a tool. Letter case counts in a path and a tool
  --cause C       words of the cause, such as 503, ECONNRESET or network
  --except-cause C  leave out the writes with this cause, such as timeout. It may be given several times

forget drops a write whatever its outcome, so that a retry is sent as a new write.
`;

interface Action {
  /**
   * The flags that this action takes. Any other flag is refused, because ignoring it could do harm. For example,
   * `forget --outcome unknown` reads as "only if it is unknown", but would forget an applied write too.
   */
  readonly flags: readonly string[];
  readonly takesWrite?: true;
  run(admin: AdminClient, flags: Flags & { heldFirst: boolean }, name: string): Promise<void>;
}

const VERBS = ["list", "show", "resolve", "forget"];
const ACTIONS: Record<string, Action> = {
  list: { flags: ["outcome", "find", "limit", "json", ...SELECTING_FLAGS], run: list },
  "list --incidents": { flags: ["incidents", "json", ...SELECTING_FLAGS], run: listIncidents },
  show: { flags: ["json"], takesWrite: true, run: show },
  resolve: {
    flags: ["applied", "id", "status", "body", "correct", "not-applied", "sent-at"],
    takesWrite: true,
    run: resolve,
  },
  "resolve --all": {
    flags: ["all", "applied", "not-applied", "seen-at", "yes", ...SELECTING_FLAGS],
    run: resolveAll,
  },
  forget: { flags: ["sent-at"], takesWrite: true, run: forget },
};

const TABLE_ROWS = 100;
const CANDIDATES_SHOWN = 10;

export async function run(args: string[]): Promise<number> {
  const { values, positionals } = parseWritesFlags(args);
  const { help, admin, store, config, ...flags } = values;
  if (help) {
    process.stdout.write(HELP);
    return 0;
  }
  const [verb, ...names] = positionals.map((word) => word.trim());
  if (!VERBS.includes(verb))
    throw new UsageError(`use one of ${VERBS.join(", ")}. See writegate writes --help`);
  const usage =
    Object.keys(flags)
      .map((flag) => `${verb} --${flag}`)
      .find((each) => each in ACTIONS) ?? verb;
  const action = ACTIONS[usage];
  const stray = Object.keys(flags).find((flag) => !action.flags.includes(flag));
  if (stray) throw new UsageError(`${usage} takes no --${stray}`);
  if (!action.takesWrite && names.length > 0)
    throw new UsageError(
      verb === "list" ? "to search, use list --find TEXT" : "name a write or use --all, not both",
    );
  if (action.takesWrite && (names.length !== 1 || names[0] === ""))
    throw new UsageError(`name one write: ${verb} WRITE`);

  await withAdmin(values, (client, opensStore) =>
    action.run(client, { ...values, heldFirst: opensStore }, names[0]),
  );
  return 0;
}

async function list(
  admin: AdminClient,
  { find, json, heldFirst, ...flags }: Flags & { heldFirst: boolean },
): Promise<void> {
  const outcome = flags.outcome?.trim().toLowerCase();
  if (outcome !== undefined && !OUTCOMES.some((each) => each === outcome))
    throw new UsageError(
      `--outcome: use ${OUTCOMES.join(" or ")}. No other write that was not applied is listed`,
    );
  if (flags.limit !== undefined && !/^\s*[1-9]\d*\s*$/.test(flags.limit))
    throw new UsageError("--limit: use a whole number above 0");
  const limit = Number(flags.limit ?? (json ? Number.POSITIVE_INFINITY : TABLE_ROWS));

  const selection = selectionIn(flags);

  async function* items(): AsyncGenerator<WriteItem> {
    const regroups = heldFirst && !json && outcome === undefined;
    if (regroups) yield* admin.list({ outcome: "unknown", find, ...selection });
    for await (const item of admin.list({ outcome, find, ...selection }))
      if (!regroups || item.outcome !== "unknown") yield item;
  }
  async function* lines(): AsyncGenerator<string> {
    let count = 0;
    for await (const item of items()) {
      if (count === limit) {
        console.error(`These are the newest ${limit}. For more, raise --limit.`);
        break;
      }
      if (json) yield `${count === 0 ? "[" : ","}\n${printable(itemJson(item))}`;
      else yield `${count === 0 ? `${HEADING}\n` : ""}${rowOf(item)}\n`;
      count++;
    }
    if (json) yield count === 0 ? "[]\n" : "\n]\n";
    else if (count === 0) console.error("No writes found.");
  }
  await pipeline(lines, process.stdout, { end: false }).catch((error: NodeJS.ErrnoException) => {
    // EPIPE is no error: it means that a reader such as `head` has closed the pipe early.
    if (error.code !== "EPIPE") throw error;
  });
  if (!json && find === undefined && (outcome ?? "unknown") === "unknown")
    await summariseIncidents(admin, flags);
}

async function show(admin: AdminClient, { json }: Flags, name: string): Promise<void> {
  const item = await theOne(admin, name);
  const { id_json: id, ...rest } = item;
  const lines = Object.entries({ ...rest, id })
    .filter(([, value]) => value !== null)
    .map(([member, value]) => `${member.padEnd(13)} ${value}`);
  console.log((json ? [itemJson(item)] : lines).map(printable).join("\n"));
}

async function resolve(admin: AdminClient, flags: Flags, name: string): Promise<void> {
  const { applied, id, correct } = flags;
  const outcome = outcomeIn(flags);
  if (correct && !applied) throw new UsageError("--correct goes with --applied");
  if (id !== undefined && !applied) throw new UsageError("--id goes with --applied");
  if (id?.trim() === "") throw new UsageError("--id is empty. Leave it out if the write has no id");
  if ((flags.status ?? flags.body) !== undefined && !applied)
    throw new UsageError("--status and --body go with --applied");
  const body = flags.body?.trim();
  if (body !== undefined && new JsonDocument(body).value === undefined)
    throw new UsageError(`--body: use JSON, such as '{"id":41}'`);
  const item = await theOne(admin, name);
  const status = flags.status && Number(flags.status);
  const members = resolution({ outcome, correct, status, ...subjectOf(item, name, flags) }, id);
  await admin.call("POST", `writes/${item.write}/resolve`, withNewMembers(members, { body }));
  const asApplied = `is applied${id ? `, with the id ${idAsJson(id)}` : ""}. Retries will not be sent`;
  console.log(
    printable(`${nameOf(item)} ${applied ? asApplied : "is not applied. The next retry will be sent"}.`),
  );
}

async function forget(admin: AdminClient, flags: Flags, name: string): Promise<void> {
  const item = await theOne(admin, name);
  await admin.call("DELETE", `writes/${item.write}?${queryOf(subjectOf(item, name, flags))}`);
  console.log(
    printable(`${nameOf(item)} was ${item.outcome}, and is forgotten. A retry will be sent as a new write.`),
  );
}

/**
 * Returns the parameters that tell the gateway which attempt the operator has checked. The gateway refuses the ruling
 * if the write has been sent again since that attempt.
 */
function subjectOf({ content_key }: WriteItem, name: string, flags: Flags): QueryParameters {
  // `sent_at` identifies the attempt that the operator checked, so it must come from the `--sent-at` flag. The write
  // that was just fetched may show a newer attempt, which the operator has never seen.
  return { sent_at: timeIn(flags, "sent-at"), by_content: name === content_key || undefined };
}

/**
 * Returns the only write with this name, and throws if there is none or more than one. Several can match, because
 * different callers may choose the same request id.
 */
async function theOne(admin: AdminClient, name: string): Promise<WriteItem> {
  const found: WriteItem[] = [];
  for await (const item of admin.named(name)) if (found.push(item) === CANDIDATES_SHOWN) break;
  if (found.length === 1) return found[0];
  if (found.length === 0) throw new AdminError(`no write has ${name} as its request id, content key or id`);
  throw new AdminError(
    [`several writes have ${name}. Name one by its handle:`, ...found.map(rowOf)].join("\n"),
  );
}

function nameOf(item: WriteItem): string {
  return `${item.write} (${requestOf(item)})`;
}

function requestOf({ operation, resource, server }: WriteItem): string {
  return server
    ? `${operation} on ${server}${resource === "/" ? "" : ` ${resource}`}`
    : `${operation} ${resource}`;
}

const HEADING = `${"WRITE".padEnd(34)}  ${"SENT".padEnd(24)}  ${"OUTCOME".padEnd(9)}  REQUEST`;

function rowOf(item: WriteItem): string {
  const { write, sent_at, outcome, request_id, id_json, layer, cause, error } = item;
  const cells = [
    write,
    sent_at,
    outcome.padEnd(9),
    requestOf(item),
    `request_id=${request_id}`,
    id_json && `id=${id_json}`,
    outcome === "voided" && `effect_key=${item.effect_key}`,
    layer && `(${layer}: ${cause})`,
    error && JSON.stringify(error),
  ];
  return printable(cells.filter(Boolean).join("  "));
}
