import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { RedisFarm, type RedisServer, until } from "../../test/support/redis-farm.ts";
import { CountingApi } from "./api.ts";
import { audit, type Tally } from "./audit.ts";
import { makeWrites } from "./callers.ts";
import { GatewayProcess } from "./gateway-process.ts";

// Two real gateways, a real Redis and an API that counts, under one kind of fault after another.

interface Rig {
  readonly gateways: GatewayProcess[];
  readonly redis: RedisServer[];
}

interface Phase {
  readonly name: string;
  readonly store: "none" | "durable" | "sentinel" | "volatile";
  /** The API does not fail, so that any unknown write is the gateway's doing. */
  readonly calmApi?: boolean;
  /** How many times `strike` is called, evenly through the writes. */
  readonly strikes: number;
  strike?(rig: Rig, round: number): Promise<void>;
}

const DURABLE = ["appendonly yes", "appendfsync always"];

const restartGateway =
  (signal: NodeJS.Signals) =>
  async ({ gateways }: Rig, round: number): Promise<void> => {
    await gateways[round % 2].stop(signal);
    await gateways[round % 2].start();
  };

async function restartRedis({ redis: [server] }: Rig): Promise<void> {
  await server.kill();
  await sleep(1000);
  await server.start();
}

const PHASES: Phase[] = [
  { name: "no gateway", store: "none", strikes: 0 },
  { name: "API and caller faults alone", store: "durable", strikes: 0 },
  { name: "gateways killed with -9", store: "durable", strikes: 4, strike: restartGateway("SIGKILL") },
  {
    name: "rolling restart, calm API",
    store: "durable",
    calmApi: true,
    strikes: 4,
    strike: restartGateway("SIGTERM"),
  },
  { name: "Redis killed, with AOF", store: "durable", strikes: 2, strike: restartRedis },
  {
    name: "Sentinel failover, replicas=1",
    store: "sentinel",
    strikes: 1,
    strike: ({ redis }) => redis[0].kill(),
  },
  { name: "Redis killed, no persistence", store: "volatile", strikes: 2, strike: restartRedis },
];

async function startStore(
  farm: RedisFarm,
  { store }: Phase,
): Promise<{ url: string; servers: RedisServer[] }> {
  if (store === "none") return { url: "", servers: [] };
  if (store === "sentinel") {
    const { url, servers } = await farm.sentinelGroup();
    return { url: `${url}?replicas=1`, servers };
  }
  const server = await farm.server(store === "durable" ? DURABLE : []);
  return { url: server.url, servers: [server] };
}

async function run(phase: Phase, writes: number): Promise<Tally> {
  const farm = new RedisFarm();
  const api = new CountingApi(!phase.calmApi);
  const gateways: GatewayProcess[] = [];
  try {
    const [upstream, { url, servers }] = await Promise.all([api.listen(), startStore(farm, phase)]);
    if (url) gateways.push(new GatewayProcess(upstream, url), new GatewayProcess(upstream, url));
    await Promise.all(gateways.map((gateway) => gateway.start()));

    let done = 0;
    const havoc = async (): Promise<void> => {
      for (let round = 0; round < phase.strikes; round++) {
        await until(() => done >= (writes * (round + 1)) / (phase.strikes + 2), "the writes to go on");
        if (done >= writes - 1) throw new Error("the writes ended before the faults did. Use more --writes");
        await phase.strike?.({ gateways, redis: servers }, round);
      }
    };
    const origins = url ? gateways.map((gateway) => gateway.url) : [upstream];
    const onProgress = (job: number): void => {
      done = Math.max(done, job);
    };
    const [jobs] = await Promise.all([makeWrites(origins, writes, onProgress), havoc()]);
    return audit(jobs, api.rows);
  } finally {
    await Promise.all([...gateways.map((gateway) => gateway.stop("SIGKILL")), farm.stop()]);
    api.close();
  }
}

/** Without a gateway, or with a store that forgets, the promises are not made. Those rows show that the count can fail. */
function meetsTarget({ store, calmApi }: Phase, tally: Tally): boolean {
  if (store === "none" || store === "volatile") return true;
  const { duplicates, swallowed, leaks, unsettledProbed, unsettledPlain } = tally;
  return duplicates + swallowed + leaks + unsettledProbed + (calmApi ? unsettledPlain : 0) === 0;
}

const writes = Number(parseArgs({ options: { writes: { type: "string", default: "24000" } } }).values.writes);
console.log(
  "| Faults | Writes | Duplicates | Swallowed | Leaks | Unsettled, with a probe | Unsettled, without |",
);
console.log("| --- | --- | --- | --- | --- | --- | --- |");
for (const phase of PHASES) {
  const tally = await run(phase, writes);
  console.log(`| ${[phase.name, writes, ...Object.values(tally)].join(" | ")} |`);
  if (!meetsTarget(phase, tally)) process.exitCode = 1;
}
