import type { RouteTrust } from "../admin/contract.ts";
import { printable } from "../journal/terminal.ts";
import { RECEIPTS_SQL } from "../store/receipts/schema.ts";
import { parseFlags, UsageError } from "./flags.ts";
import { GATEWAY_FLAGS, withAdmin } from "./reach-gateway.ts";

const HELP = `Usage: writegate receipts | psql "$DATABASE_URL"
       writegate receipts status [--json]
       writegate receipts trust ROUTE [--api NAME]

With no arguments, prints the SQL for the table and the function with which an API commits receipts.
Add it to the API's own migrations. Running it again upgrades the table.

status shows which routes' receipts are trusted. trust lets the voids of a route such as "POST /orders" count again.
Use it once every running copy of the handler commits its receipt together with its effect.
With none of the next three options, both open ./writegate.db.

  --admin URL     the admin listener (default WRITEGATE_ADMIN_LISTEN). Its token goes in WRITEGATE_ADMIN_TOKEN
  --store S       instead of a listener, open the store: a file, or a Redis or Postgres URL
  --config FILE   the same, with the store and the routes in these settings
  --api NAME      the route's api, where several share the store
`;

const OPTIONS = {
  ...GATEWAY_FLAGS,
  api: { type: "string" },
  json: { type: "boolean" },
  help: { type: "boolean", short: "h" },
} as const;

export async function run(args: string[]): Promise<number> {
  const { values, positionals } = parseFlags("receipts", { args, options: OPTIONS, allowPositionals: true });
  const [verb, ...words] = positionals.map((word) => word.trim());
  if (values.help || args.length === 0) {
    process.stdout.write(values.help ? HELP : RECEIPTS_SQL);
    return 0;
  }
  const isTrust = verb === "trust" && words.length > 0;
  if (!isTrust && !(verb === "status" && words.length === 0 && values.api === undefined))
    throw new UsageError(
      "use receipts, receipts status or receipts trust ROUTE. See writegate receipts --help",
    );

  const routes = await withAdmin(values, async (admin) => {
    if (!isTrust) return (await admin.call<{ routes: RouteTrust[] }>("GET", "receipts")).routes;
    const subject = JSON.stringify({ route: words.join(" "), api: values.api });
    return [await admin.call<RouteTrust>("POST", "receipts/trust", subject)];
  });
  if (values.json) console.log(printable(JSON.stringify(routes)));
  else if (routes.length === 0) console.error("No route has receipts.");
  else console.log(routes.map(lineOf).join("\n"));
  return 0;
}

function lineOf({ route, state, detail, command }: RouteTrust): string {
  return printable(
    `${route} is ${state}. ${detail}${command ? ` Once that is deployed, run: ${command}` : ""}`,
  );
}
