import { setTimeout as sleep } from "node:timers/promises";
import { RECEIPTS_SQL } from "../../src/store/receipts/schema.ts";
import type { PostgresServer } from "../../test/support/postgres-farm.ts";
import type { RedisServer } from "../../test/support/redis-farm.ts";
import { median, pairedRatio, spreadText } from "../report/spread.ts";
import { figure, printTable } from "../report/table.ts";
import { cpuOf } from "../rig/cpu.ts";
import { interleave } from "../rig/interleave.ts";
import { CONNECTIONS, measure, newWrites } from "../rig/load.ts";
import type { Rig } from "../rig/rig.ts";
import { type Plan, WARM_UP_SECONDS } from "./plan.ts";

const NAMES = ["without receipts", "with receipts"] as const;
/** The last writes of a run reach the database within this time. */
const QUIET_MS = 300;

/** Two gateways on Redis, in front of one API on Postgres. The cost includes the API's own extra row. */
export async function compareReceipts(
  rig: Rig,
  redis: RedisServer,
  postgres: PostgresServer,
  plan: Plan,
): Promise<void> {
  await postgres.sql(
    `${RECEIPTS_SQL}; CREATE TABLE orders (id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY, body jsonb)`,
  );
  const api = await rig.peer("postgres-shop", postgres.url, "");
  const settings = { upstream: api.url, store: redis.url };
  const gateways = {
    "without receipts": await rig.gateway("plain", settings),
    "with receipts": await rig.gateway("receipts", {
      ...settings,
      routes: [{ match: "POST /orders", receipts: postgres.url }],
    }),
  };
  const count = async (table: string): Promise<number> =>
    Number((await postgres.sql<{ count: string }>(`SELECT count(*) FROM ${table}`))[0].count);
  const orders = { requests: () => sleep(QUIET_MS).then(() => count("orders")) };
  const run = (seconds: number) => async (name: (typeof NAMES)[number]) => {
    const { url, server } = gateways[name];
    await postgres.sql("TRUNCATE orders, writegate_receipts");
    const before = cpuOf(server.pid as number);
    const { perSecond, answers } = await measure(orders, newWrites(url), { seconds });
    if ((await count("writegate_receipts")) >= answers !== (name === "with receipts"))
      throw new Error(`${name}, the API wrote the wrong number of them`);
    return { perSecond, cpu: (cpuOf(server.pid as number) - before) / answers };
  };
  await interleave(NAMES, 1, run(WARM_UP_SECONDS));
  const results = await interleave(NAMES, plan.rounds, run(plan.seconds));
  const [without] = [...results.values()].map((runs) => runs.map(({ perSecond }) => perSecond));
  printTable(
    `New 1 KB writes to an API on Postgres, ${CONNECTIONS} connections`,
    Array.from(results, ([name, runs]) => {
      const rates = runs.map(({ perSecond }) => perSecond);
      return {
        Gateway: name,
        "Requests/s": figure(median(rates)),
        "CPU, µs": figure(median(runs.map(({ cpu }) => cpu))),
        "Beside no receipts": spreadText(pairedRatio(rates, without)),
      };
    }),
  );
}
