import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { PostgresFarm } from "../../test/support/postgres-farm.ts";
import { RedisFarm } from "../../test/support/redis-farm.ts";
import { CountingApi } from "./api.ts";
import { audit, type Tally } from "./audit.ts";
import { makeWrites } from "./callers.ts";
import { GatewayProcess } from "./gateway-process.ts";
import { makesPromises, PHASES, type Phase } from "./phases.ts";
import { ReceiptsApi } from "./receipts-api.ts";
import { startPostgres, startStore } from "./stores.ts";

// Two real gateways, a real store and an API that counts, under one kind of fault after another.

/** No attempt is in flight for longer than the timeout in the settings. */
const IN_FLIGHT_MS = 5000;

async function run(phase: Phase, writes: number): Promise<Tally> {
  const { preset = "strict" } = phase;
  const farm = new RedisFarm();
  const postgresFarm = new PostgresFarm();
  const database = phase.receipts ? await postgresFarm.server() : undefined;
  const api = database ? new ReceiptsApi(database) : new CountingApi(!phase.calmApi);
  const gateways: GatewayProcess[] = [];
  try {
    const [upstream, store] = await Promise.all([
      api.listen(),
      phase.store === "postgres"
        ? startPostgres(postgresFarm)
        : startStore(farm, phase.store, phase.replicas),
    ]);
    if (store.url)
      gateways.push(
        ...[1, 2].map(
          () => new GatewayProcess(upstream, store.url, preset, phase.store === "volatile", database?.url),
        ),
      );
    await Promise.all(gateways.map((gateway) => gateway.start()));

    const standby = database && (await postgresFarm.standby(database));

    let done = 0;
    // With receipts, the last strike is the failover. Its route is distrusted until an operator steps in.
    const failover = { from: 0, until: 0 };
    const havoc = async (): Promise<void> => {
      for (let round = 0; round < phase.strikes; round++) {
        while (done < Math.floor((writes * (round + 1)) / (phase.strikes + 2))) await sleep(25);
        failover.from = Date.now() - IN_FLIGHT_MS;
        await phase.strike?.({ postgres: database, ...store, api, gateways, standby }, round);
        failover.until = Date.now();
        if (done >= writes - 1) throw new Error("the writes ended before the faults did. Use more --writes");
      }
    };
    const origins = store.url ? gateways.map((gateway) => gateway.url) : [upstream];
    const onProgress = (job: number): void => {
      done = Math.max(done, job);
    };
    const [jobs] = await Promise.all([makeWrites(origins, writes, phase, onProgress), havoc()]);
    if (!(api instanceof ReceiptsApi)) return audit(jobs, await api.storedRows());
    // Of a caller's two copies, one may still be with a gateway that has died.
    await sleep(5000);
    const tally = audit(jobs, await api.storedRows(), api.lostRows);
    const unknown = await gateways[0].unknownWrites();
    const unexcused = unknown.filter((sentAt) => sentAt < failover.from || sentAt > failover.until).length;
    console.error(
      `The failover lost ${api.lostRows.length} committed rows. ${unknown.length} writes stay unknown, ${unexcused} of them not from that time.`,
    );
    if (unexcused > 0 || tally.unsettledPlain > unknown.length) process.exitCode = 1;
    return tally;
  } finally {
    await Promise.all([
      ...gateways.map((gateway) => gateway.stop("SIGKILL")),
      farm.stop(),
      postgresFarm.stop(),
    ]);
    api.close();
  }
}

function meetsTarget(phase: Phase, tally: Tally): boolean {
  if (!makesPromises(phase)) return true;
  const { duplicates, swallowed, leaks, unsettledProbed, unsettledPlain } = tally;
  if (phase.calmApi && unsettledPlain > (phase.mayStayUnknown ?? 0)) return false;
  return duplicates + swallowed + leaks + unsettledProbed === 0;
}

function wholeNumber(flag: string, text: string, least: number): number {
  if (!/^\d+$/.test(text) || Number(text) < least)
    throw new Error(`--${flag} takes a whole number from ${least}`);
  return Number(text);
}

const { values } = parseArgs({
  options: {
    writes: { type: "string", default: "24000" },
    total: { type: "string" },
    only: { type: "string", default: "" },
  },
});
const phases = PHASES.filter(({ name }) => name.includes(values.only));
if (phases.length === 0) throw new Error(`no row has "${values.only}" in its name`);
const writes =
  values.total === undefined
    ? wholeNumber("writes", values.writes, 1)
    : Math.ceil(
        wholeNumber("total", values.total, 1) / (phases.filter(makesPromises).length || phases.length),
      );

console.log(
  "| Faults | Writes | Duplicates | Swallowed | Leaks | Unsettled, with a probe | Unsettled, without | Lost an answer | Changed credentials |",
);
console.log("| --- | --- | --- | --- | --- | --- | --- | --- | --- |");
for (const phase of phases) {
  const tally = await run(phase, writes);
  const name = phase.replicas === undefined ? phase.name : `${phase.name}, replicas=${phase.replicas}`;
  console.log(`| ${[name, writes, ...Object.values(tally)].join(" | ")} |`);
  if (!meetsTarget(phase, tally)) process.exitCode = 1;
}
