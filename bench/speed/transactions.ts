import { RECEIPTS_SQL } from "../../src/store/receipts/schema.ts";
import type { PostgresServer } from "../../test/support/postgres-farm.ts";
import type { Comparison } from "../report/comparison.ts";
import { median, pairedRatio, spreadText } from "../report/spread.ts";
import { figure, printTable } from "../report/table.ts";
import { interleave } from "../rig/interleave.ts";
import type { Listening, Rig } from "../rig/rig.ts";
import { runCalls } from "./functions.ts";
import { type Plan, WARM_UP_SECONDS } from "./plan.ts";

const NAMES = ["once with transaction", "DBOS workflow", "unguarded transaction"] as const;
const JOBS_AT_ONCE = 16;

/** Jobs that each insert one row, all on one Postgres. */
export async function compareTransactions(
  rig: Rig,
  postgres: PostgresServer,
  plan: Plan,
): Promise<Comparison[]> {
  await postgres.sql(
    `${RECEIPTS_SQL}; CREATE TABLE credits (id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY, cents integer, reference text)`,
  );
  const servers: Record<string, Listening> = {};
  for (const name of NAMES) servers[name] = await rig.peer("transactions", postgres.url, "", name);
  const run = (seconds: number) => async (name: string) => {
    await postgres.sql("TRUNCATE credits");
    const { calls, perSecond } = await runCalls(servers[name].url, {
      seconds,
      callers: JOBS_AT_ONCE,
      input: { cents: 500 },
    });
    const [{ rows }] = await postgres.sql<{ rows: number }>("SELECT count(*)::integer AS rows FROM credits");
    if (rows !== calls) throw new Error(`${calls} jobs under ${name} made ${rows} rows`);
    return perSecond;
  };
  await interleave(NAMES, 1, run(2 * WARM_UP_SECONDS));
  const results = await interleave(NAMES, plan.rounds, run(plan.seconds));

  const [ours, theirs] = [...results.values()];
  printTable(
    `Jobs that insert one row through Knex, ${JOBS_AT_ONCE} at once`,
    Array.from(results, ([name, rates]) => ({
      Contender: name,
      "Jobs/s": figure(median(rates)),
      "Beside DBOS": spreadText(pairedRatio(rates, theirs)),
    })),
  );
  return [{ work: "guard.once with transaction", peer: "a DBOS workflow", ratio: pairedRatio(ours, theirs) }];
}
