import { PostgresFarm } from "../../test/support/postgres-farm.ts";
import type { Group, RedisServer } from "../../test/support/redis-farm.ts";
import { median } from "../report/spread.ts";
import { figure, printTable, type Row } from "../report/table.ts";
import type { Api } from "../rig/api.ts";
import { CONNECTIONS } from "../rig/load.ts";
import { ANSWER } from "../rig/nginx.ts";
import type { Rig } from "../rig/rig.ts";
import { Writes } from "../rig/writes.ts";
import { storeBytes } from "./store-file.ts";

// What one write and one replay cost the store, by the store's own counters.

const SAMPLED_KEYS = 40;

/** The growth of a counter in Redis's INFO, over all shards, for each request. */
type Cost = (counter: string) => number;

export async function sizing(rig: Rig, api: Api, count: number): Promise<void> {
  const single = await rig.redis();
  const groups: Record<string, Group> = {
    "one Redis": { url: single.url, servers: [single] },
    "three shards": await rig.cluster(),
  };
  const rows: Row[] = [];
  for (const [name, group] of Object.entries(groups)) {
    const { url } = await rig.gateway(`sizing-${group.servers.length}`, {
      upstream: api.url,
      store: group.url,
    });
    // Connections are made and scripts are loaded before anything is counted.
    await new Writes().send(url, CONNECTIONS, CONNECTIONS);
    const busy = await costs(api, group, url, count, CONNECTIONS);
    // Under load many commands share a packet, so round trips are counted with one request at a time.
    // They are Redis's reads from a socket: those to different shards may overlap, and each counts.
    const alone = await costs(api, group, url, Math.ceil(count / 10), 1);
    for (const request of ["write", "replay"] as const) {
      rows.push({ Store: name, Request: request, ...cells(busy[request], alone[request]) });
    }
  }
  const answerBytes = JSON.stringify(ANSWER).length;
  printTable(`What one request costs Redis, with an answer of ${answerBytes} bytes`, rows);
  printTable("The records of one write in Redis", await recordsIn(single));

  const { url, server } = await rig.gateway("sizing-embedded", { upstream: api.url });
  await new Writes().send(url, count, CONNECTIONS);
  // Stopping folds the write-ahead log into the file.
  await server.stop();
  console.log(`\nThe embedded store takes ${figure(storeBytes(server.folder) / count)} bytes for a write.`);
  await sizePostgres(rig, api, count);
}

async function sizePostgres(rig: Rig, api: Api, count: number): Promise<void> {
  const farm = new PostgresFarm();
  try {
    const postgres = await farm.server();
    const { url, server } = await rig.gateway("sizing-postgres", { upstream: api.url, store: postgres.url });
    const [{ start }] = await postgres.sql<{ start: string }>("SELECT pg_current_wal_lsn() AS start");
    await new Writes().send(url, count, CONNECTIONS);
    await server.stop();
    const [sizes] = await postgres.sql<{ stored: string; logged: string }>(
      "SELECT pg_total_relation_size('writegate.entries') AS stored, pg_current_wal_lsn() - $1::pg_lsn AS logged",
      [start],
    );
    const [stored, logged] = [sizes.stored, sizes.logged].map((bytes) => figure(Number(bytes) / count));
    console.log(`Postgres takes ${stored} bytes for a write, and adds ${logged} to its WAL.`);
  } finally {
    await farm.stop();
  }
}

function cells(busy: Cost, alone: Cost): Row {
  return {
    "Bytes stored": figure(busy("used_memory") - busy("mem_clients_normal") - busy("mem_aof_buffer")),
    "Round trips": figure(alone("total_reads_processed"), 1),
    "Commands, with those in scripts": figure(busy("total_commands_processed"), 1),
    "Bytes in": figure(busy("total_net_input_bytes")),
    "Bytes out": figure(busy("total_net_output_bytes")),
    "CPU, µs": figure((busy("used_cpu_user") + busy("used_cpu_sys")) * 1e6, 1),
  };
}

async function costs(
  api: Api,
  { servers }: Group,
  url: string,
  count: number,
  connections: number,
): Promise<Record<"write" | "replay", Cost>> {
  const writes = new Writes();
  const info = (): Promise<string[]> => Promise.all(servers.map((server) => server.call("INFO")));
  const pass = async (expected: number): Promise<Cost> => {
    const seen = await api.requests();
    const before = await info();
    await writes.send(url, count, connections);
    const after = await info();
    const reached = (await api.requests()) - seen;
    if (reached !== expected) throw new Error(`the API should see ${expected} requests, not ${reached}`);
    return (counter) => (total(after, counter) - total(before, counter)) / count;
  };
  return { write: await pass(count), replay: await pass(0) };
}

function total(infos: readonly string[], counter: string): number {
  const line = new RegExp(`^${counter}:(.+)`, "m");
  return infos.reduce((sum, info) => sum + Number(line.exec(info)?.[1]), 0);
}

/** The kinds of record last for different times, so a store's size depends on each kind's share. */
async function recordsIn(server: RedisServer): Promise<Row[]> {
  const [, keys] = await server.call<[string, string[]]>("SCAN", 0, "COUNT", SAMPLED_KEYS);
  const kindOf = (key: string): string => key.replace(/[0-9a-f]{32}/, "…");
  const rows: Row[] = [];
  for (const kind of new Set(keys.map(kindOf).sort())) {
    const own = keys.filter((key) => kindOf(key) === kind);
    const typical = async (...command: string[]): Promise<string> =>
      figure(median(await Promise.all(own.map((key) => server.call<number>(...command, key)))));
    rows.push({ Key: kind, Bytes: await typical("MEMORY", "USAGE"), "Seconds left": await typical("TTL") });
  }
  return rows;
}
