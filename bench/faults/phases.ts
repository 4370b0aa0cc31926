import { setTimeout as sleep } from "node:timers/promises";
import { COMMIT_GRACE } from "../../src/engine/receipts/trust.ts";
import type { PostgresServer } from "../../test/support/postgres-farm.ts";
import { type RedisServer, until } from "../../test/support/redis-farm.ts";
import type { CountingApi } from "./api.ts";
import { CONCURRENCY } from "./callers.ts";
import type { GatewayProcess, Preset } from "./gateway-process.ts";
import type { ReceiptsApi } from "./receipts-api.ts";
import type { RunningStore, StoreKind } from "./stores.ts";

export interface Rig extends RunningStore {
  readonly api: CountingApi;
  readonly gateways: readonly GatewayProcess[];
  /** A streaming standby of the API's own database, where that has receipts. */
  readonly standby?: PostgresServer;
}

/** One row of the table. */
export interface Phase {
  readonly name: string;
  readonly store: StoreKind;
  /** How many replicas must have a claim before its write is sent. Default: all, as for any store. */
  readonly replicas?: number;
  readonly preset?: Preset;
  /** The API does not fail, so that any unknown write is the gateway's doing. */
  readonly calmApi?: boolean;
  /** How many writes may stay unknown even so. */
  readonly mayStayUnknown?: number;
  /** No write goes to the route with a probe, whose callers would wait out the fault and send nothing new. */
  readonly noProbe?: boolean;
  /** The API is on Postgres and writes receipts, so only the failover may leave a write unknown. */
  readonly receipts?: boolean;
  /** How many times `strike` is called, evenly through the writes. */
  readonly strikes: number;
  strike?(rig: Rig, round: number): Promise<void>;
}

export const PHASES: readonly Phase[] = [
  { name: "no gateway", store: "none", strikes: 0 },
  { name: "API and caller faults alone", store: "durable", strikes: 0 },
  { name: "gateways killed with -9", store: "durable", strikes: 4, strike: restartGateway("SIGKILL") },
  {
    name: "transparent, killed with -9",
    store: "durable",
    preset: "transparent",
    strikes: 4,
    strike: restartGateway("SIGKILL"),
  },
  {
    name: "rolling restart, no API faults",
    store: "durable",
    calmApi: true,
    strikes: 4,
    strike: restartGateway("SIGTERM"),
  },
  {
    name: "502 for 12 s",
    store: "durable",
    calmApi: true,
    // Those in flight, and at each gateway the ten that open the breaker and a few trials.
    mayStayUnknown: CONCURRENCY + 2 * 16,
    noProbe: true,
    strikes: 1,
    strike: takeApiDown,
  },
  { name: "Redis killed, with AOF", store: "durable", strikes: 2, strike: restartStore },
  { name: "Postgres killed", store: "postgres", strikes: 2, strike: restartStore },
  {
    name: "receipts: kills, then a failover to a lagging standby",
    store: "durable",
    receipts: true,
    noProbe: true,
    strikes: 6,
    strike: strikeAtReceipts,
  },
  { name: "Sentinel master killed", store: "sentinel", strikes: 1, strike: killMaster },
  { name: "planned Sentinel failover", store: "sentinel", strikes: 1, strike: failOverSentinel },
  { name: "planned cluster failover", store: "cluster", strikes: 3, strike: failOverShard },
  { name: "replication stalled, then a failover", store: "pair", strikes: 1, strike: stallAndFailOver },
  {
    name: "replication stalled, then a failover",
    store: "pair",
    replicas: 0,
    strikes: 1,
    strike: stallAndFailOver,
  },
  { name: "Redis killed, no persistence", store: "volatile", strikes: 2, strike: restartStore },
];

/** The other rows are controls, which show that the count can fail. */
export function makesPromises({ store, replicas }: Phase): boolean {
  return store !== "none" && store !== "volatile" && replicas !== 0;
}

function restartGateway(signal: NodeJS.Signals): Phase["strike"] {
  return async ({ gateways }, round) => {
    await gateways[round % 2].stop(signal);
    await gateways[round % 2].start();
  };
}

/** Each gateway is killed twice. Postgres is killed once, and at last fails over. */
async function strikeAtReceipts(rig: Rig, round: number): Promise<void> {
  const { api, standby, gateways } = rig;
  if (round % 3 !== 2) return restartGateway("SIGKILL")?.(rig, round);
  if (round === 2) return restartStore(rig);
  await (api as ReceiptsApi).failOver(standby as PostgresServer, 300);
  // A success whose receipt went with the old primary ends the route's trust, and an operator would restore it.
  await sleep(COMMIT_GRACE + 1000);
  await gateways[0].command("receipts", "trust", "POST /plain");
}

async function takeApiDown({ api }: Rig): Promise<void> {
  api.isDown = true;
  await sleep(12_000);
  api.isDown = false;
}

async function restartStore({ servers: [redis], postgres }: Rig): Promise<void> {
  const server = postgres ?? redis;
  await server.kill();
  await sleep(1000);
  await server.start();
}

async function stallAndFailOver({ pair }: Rig): Promise<void> {
  pair?.delayReplication(300);
  await sleep(2000);
  await pair?.failOver();
}

function killMaster({ servers: [master] }: Rig): Promise<void> {
  return master.kill();
}

/** The old master lives on, and takes writes until a sentinel demotes it. */
async function failOverSentinel({ servers: [master], sentinels: [sentinel] = [] }: Rig): Promise<void> {
  await sentinel.call("SENTINEL", "FAILOVER", "main");
  await until(async () => {
    const [, port] = await sentinel.call<string[]>("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main");
    return Number(port) !== master.port;
  }, "a new master");
}

async function failOverShard({ standbys = [] }: Rig, shard: number): Promise<void> {
  await standbys[shard].call("CLUSTER", "FAILOVER");
  await until(() => isMaster(standbys[shard]), "a new master");
}

async function isMaster(server: RedisServer): Promise<boolean> {
  return (await server.call("INFO", "replication")).includes("role:master");
}
