import { writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { chartOf } from "../report/chart.ts";
import { type Comparison, printComparisons } from "../report/comparison.ts";
import { printMachine } from "../report/table.ts";
import { chosen, whole } from "../rig/arguments.ts";
import { DURABLE_FSYNC, Rig } from "../rig/rig.ts";
import { postgresFarm, SERVER_NAMES } from "./contenders.ts";
import { compareFunctions } from "./functions.ts";
import { compareKeys } from "./key.ts";
import { KEYER_NAMES } from "./keyers.ts";
import type { Plan } from "./plan.ts";
import { Proxies } from "./proxies.ts";
import { comparePython } from "./python.ts";
import { compareReceipts } from "./receipts.ts";
import { compareStdio } from "./stdio.ts";
import { compareTransactions } from "./transactions.ts";
import { WORKLOADS } from "./workloads.ts";

// npm run bench -- [SECTION...] [--rounds N] [--seconds N] [--only NAME,NAME]
//                  [--appendfsync POLICY] [--chart FILE] [--profile FOLDER]

const CHART = fileURLToPath(new URL("../../docs/performance.svg", import.meta.url));

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    rounds: { type: "string", default: "5" },
    seconds: { type: "string", default: "2" },
    appendfsync: { type: "string", default: DURABLE_FSYNC },
    only: { type: "string" },
    chart: { type: "string" },
    profile: { type: "string" },
  },
});
const sections: string[] = chosen(positionals, [
  "key",
  "stdio",
  "once",
  "python",
  "transaction",
  "receipts",
  ...Object.keys(WORKLOADS),
]);
const plan: Plan = {
  rounds: whole("rounds", flags.rounds),
  seconds: whole("seconds", flags.seconds),
  contenders: chosen(flags.only?.split(",") ?? [], [...KEYER_NAMES, ...SERVER_NAMES]),
};

printMachine();
console.log(
  `Rounds: ${plan.rounds}. Seconds in a run under load: ${plan.seconds}. Redis's appendfsync: ${flags.appendfsync}.`,
);

const comparisons: Comparison[] = sections.includes("key") ? await compareKeys(plan) : [];
const workloads = Object.entries(WORKLOADS).filter(([name]) => sections.includes(name));
if (workloads.length > 0) {
  await Rig.use(flags.profile, async (rig, api) => {
    const proxies = new Proxies(rig, api, await rig.redis(flags.appendfsync));
    for (const [, workload] of workloads) comparisons.push(...(await proxies.compare(workload, plan)));
  }).finally(() => postgresFarm.stop());
}
if (sections.includes("once")) {
  const compare = async (rig: Rig): Promise<Comparison[]> =>
    compareFunctions(rig, await rig.redis(flags.appendfsync), plan);
  comparisons.push(...(await Rig.use(undefined, compare)));
}
if (sections.includes("python")) {
  const compare = async (rig: Rig): Promise<Comparison[]> =>
    comparePython(await rig.redis(flags.appendfsync), plan);
  comparisons.push(...(await Rig.use(undefined, compare)));
}
if (sections.includes("transaction")) {
  const compare = async (rig: Rig): Promise<Comparison[]> =>
    compareTransactions(rig, await postgresFarm.server(), plan);
  comparisons.push(...(await Rig.use(undefined, compare).finally(() => postgresFarm.stop())));
}
printComparisons(comparisons);
if (sections.includes("receipts")) {
  const compare = async (rig: Rig): Promise<void> =>
    compareReceipts(rig, await rig.redis(flags.appendfsync), await postgresFarm.server(), plan);
  await Rig.use(undefined, compare).finally(() => postgresFarm.stop());
}
if (sections.includes("stdio")) await Rig.use(undefined, (rig) => compareStdio(rig, plan.rounds));

// A part of the run must not replace the chart of the whole.
const isWhole = positionals.length === 0 && !flags.only && !flags.profile;
const chart = flags.chart ?? (isWhole ? CHART : undefined);
if (chart && comparisons.length > 0) writeFileSync(chart, chartOf(comparisons));
