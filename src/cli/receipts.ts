import { RECEIPTS_SQL } from "../store/receipts/schema.ts";
import { UsageError } from "./flags.ts";

const HELP = `Usage: writegate receipts | psql "$DATABASE_URL"

Prints the SQL for the table and the function with which an API commits receipts.
Add it to the API's own migrations. It can be run again.
`;

export async function run([flag]: string[]): Promise<number> {
  if (flag !== undefined && flag !== "--help" && flag !== "-h")
    throw new UsageError("receipts takes no arguments");
  process.stdout.write(flag ? HELP : RECEIPTS_SQL);
  return 0;
}
