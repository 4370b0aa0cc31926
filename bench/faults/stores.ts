import type { PostgresFarm, PostgresServer } from "../../test/support/postgres-farm.ts";
import { type Pair, type RedisFarm, type RedisServer, until } from "../../test/support/redis-farm.ts";

export type StoreKind = "none" | "durable" | "volatile" | "pair" | "sentinel" | "cluster" | "postgres";

export interface RunningStore {
  readonly url: string;
  /** The masters at the start come first. */
  readonly servers: readonly RedisServer[];
  readonly sentinels?: readonly RedisServer[];
  /** In a cluster, one replica of each master. */
  readonly standbys?: readonly RedisServer[];
  readonly pair?: Pair;
  readonly postgres?: PostgresServer;
}

export async function startPostgres(farm: PostgresFarm): Promise<RunningStore> {
  const postgres = await farm.server();
  return { url: postgres.url, servers: [], postgres };
}

/** `replicas` is the parameter of the store's URL, if that is to have one. */
export async function startStore(farm: RedisFarm, kind: StoreKind, replicas?: number): Promise<RunningStore> {
  if (kind === "none") return { url: "", servers: [] };
  if (kind === "durable" || kind === "volatile") {
    const server = await farm.server(kind === "durable" ? [] : ["appendonly no"]);
    return { url: server.url, servers: [server] };
  }
  const pair = kind === "pair" ? await farm.pair() : undefined;
  const group = pair ?? (await (kind === "sentinel" ? farm.sentinelGroup() : replicatedCluster(farm)));
  return { ...group, pair, url: replicas === undefined ? group.url : `${group.url}?replicas=${replicas}` };
}

async function replicatedCluster(farm: RedisFarm): Promise<RunningStore> {
  const { url, servers: masters } = await farm.cluster();
  const replicas = await Promise.all(masters.map((master) => addReplica(farm, master)));
  const servers = [...masters, ...replicas];
  // A master votes only for a node that it knows to be a replica.
  for (const server of servers) {
    await until(
      async () => (await server.call("CLUSTER", "NODES")).match(/slave/g)?.length === replicas.length,
      "the cluster to know its replicas",
    );
  }
  return { url, servers, standbys: replicas };
}

async function addReplica(farm: RedisFarm, master: RedisServer): Promise<RedisServer> {
  const replica = await farm.server(({ otherPort }) => ["cluster-enabled yes", `cluster-port ${otherPort}`]);
  const id = await master.call("CLUSTER", "MYID");
  await replica.call("CLUSTER", "MEET", "127.0.0.1", master.port, master.otherPort);
  await until(
    async () => (await replica.call("CLUSTER", "NODES")).includes(id),
    "a replica to meet its master",
  );
  await replica.call("CLUSTER", "REPLICATE", id);
  await until(
    async () => (await replica.call("INFO", "replication")).includes("master_link_status:up"),
    "a replica to catch up",
  );
  return replica;
}
