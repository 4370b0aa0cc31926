import { type ChildProcess, spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createClient } from "redis";

const SLOTS = 16_384;

/** Below the range that the system hands out, so that nothing takes a port while its server restarts. */
export const quietPort = (): number => randomInt(12_000, 32_000);

export async function until(done: () => Promise<boolean> | boolean, what: string): Promise<void> {
  for (const end = Date.now() + 40_000; !(await done()); await sleep(25)) {
    if (Date.now() > end) throw new Error(`gave up waiting for ${what}`);
  }
}

/** A redis-server of our own, on loopback. */
export class RedisServer {
  readonly port = quietPort();
  /** For its cluster bus, or for TLS. */
  readonly otherPort = quietPort();
  readonly url = `redis://127.0.0.1:${this.port}`;
  readonly folder = mkdtempSync(join(tmpdir(), "writegate-redis-"));
  private readonly args: string[];
  private child: ChildProcess | undefined;

  constructor(config: (server: RedisServer) => string[], flags: string[]) {
    const file = join(this.folder, "redis.conf");
    writeFileSync(
      file,
      [`port ${this.port}`, "bind 127.0.0.1", `dir "${this.folder}"`, ...config(this)].join("\n"),
    );
    this.args = [file, ...flags];
  }

  async start(): Promise<this> {
    const child = spawn("redis-server", this.args, { stdio: ["ignore", "pipe", "pipe"] });
    this.child = child;
    let output = "";
    await new Promise((resolve, reject) => {
      const onData = (chunk: Buffer): void => {
        output = (output + chunk).slice(-4000);
        if (/ready to accept|\+monitor/i.test(output)) resolve(undefined);
      };
      child.stdout.on("data", onData);
      child.stderr.on("data", onData);
      child.once("close", () => reject(new Error(output)));
    });
    return this;
  }

  signal(signal: NodeJS.Signals): void {
    this.child?.kill(signal);
  }

  async kill(): Promise<void> {
    const { child } = this;
    if (child?.exitCode === null && child.signalCode === null && child.kill("SIGKILL"))
      await once(child, "close");
  }

  async call<T = string>(...args: (string | number)[]): Promise<T> {
    const client = createClient({ url: this.url, RESP: 2, socket: { reconnectStrategy: false } });
    await client.on("error", () => undefined).connect();
    try {
      return await client.sendCommand<T>(args.map(String));
    } finally {
      client.destroy();
    }
  }
}

export interface Group {
  readonly url: string;
  /** For a Sentinel group, the first is the master at the start. */
  readonly servers: RedisServer[];
}

/** Starts servers in each arrangement, and ends them all. */
export class RedisFarm {
  private readonly servers: RedisServer[] = [];

  server(config: string[] | ((server: RedisServer) => string[]) = []): Promise<RedisServer> {
    const usual = ['save ""', "repl-diskless-sync-delay 0"];
    return this.launch((server) => [...usual, ...(Array.isArray(config) ? config : config(server))], []);
  }

  async cluster(): Promise<Group> {
    const member = (): Promise<RedisServer> =>
      this.server(({ otherPort }) => ["cluster-enabled yes", `cluster-port ${otherPort}`]);
    const servers = await Promise.all([member(), member(), member()]);
    for (const [shard, server] of servers.entries()) {
      const border = (index: number): number => Math.floor((SLOTS * index) / servers.length);
      await server.call("CLUSTER", "ADDSLOTSRANGE", border(shard), border(shard + 1) - 1);
      await server.call("CLUSTER", "SET-CONFIG-EPOCH", shard + 1);
    }
    for (const [shard, server] of servers.entries()) {
      const next = servers[(shard + 1) % servers.length];
      await server.call("CLUSTER", "MEET", "127.0.0.1", next.port, next.otherPort);
    }
    for (const server of servers)
      await until(
        async () => (await server.call("CLUSTER", "INFO")).includes("cluster_state:ok"),
        "the cluster",
      );
    return { servers, url: `redis+cluster://${hostsOf(servers)}` };
  }

  /** A master with two replicas, so that one is left after a failover, and three sentinels. */
  async sentinelGroup(config: string[] = []): Promise<Group & { sentinels: RedisServer[] }> {
    const master = await this.server(config);
    const replica = (): Promise<RedisServer> =>
      this.server([...config, `replicaof 127.0.0.1 ${master.port}`]);
    const replicas = await Promise.all([replica(), replica()]);
    await until(
      async () => (await master.call("INFO", "replication")).match(/state=online/g)?.length === 2,
      "the replicas",
    );

    const watching = [
      `sentinel monitor main 127.0.0.1 ${master.port} 2`,
      "sentinel down-after-milliseconds main 1500",
      "sentinel failover-timeout main 3000",
    ];
    const sentinels = await Promise.all([1, 2, 3].map(() => this.launch(() => watching, ["--sentinel"])));
    for (const sentinel of sentinels) {
      await until(
        async () => (await sentinel.call("INFO", "sentinel")).includes("slaves=2,sentinels=3"),
        "the sentinels",
      );
    }
    return { servers: [master, ...replicas], sentinels, url: `redis+sentinel://${hostsOf(sentinels)}/main` };
  }

  async stop(): Promise<void> {
    for (const server of this.servers.splice(0)) {
      await server.kill();
      rmSync(server.folder, { recursive: true, force: true });
    }
  }

  private async launch(config: (server: RedisServer) => string[], flags: string[]): Promise<RedisServer> {
    for (;;) {
      const server = new RedisServer(config, flags);
      this.servers.push(server);
      try {
        return await server.start();
      } catch (error) {
        if (!/already in use/i.test((error as Error).message)) throw error;
      }
    }
  }
}

function hostsOf(servers: RedisServer[]): string {
  return servers.map(({ port }) => `127.0.0.1:${port}`).join(",");
}
