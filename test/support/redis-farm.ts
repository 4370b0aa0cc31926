import { type ChildProcess, spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, connect, createServer, type Server, type Socket } from "node:net";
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
  /** For TLS on a node of a cluster. */
  readonly thirdPort = quietPort();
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

/** A port that leads to another, which may change. What comes back may be held up. */
class Forwarder {
  target: number;
  delay = 0;
  private readonly sockets = new Set<Socket>();
  private readonly listener: Server = createServer((client) => {
    const server = connect(this.target, "127.0.0.1");
    let due = 0;
    for (const socket of [client, server]) {
      this.sockets.add(socket.setNoDelay());
      socket.on("error", () => undefined).on("close", () => this.sockets.delete(socket));
    }
    client.pipe(server).on("close", () => client.destroy());
    let sent = Promise.resolve();
    server.on("data", (chunk) => {
      due = Math.max(due, Date.now() + this.delay);
      const at = due;
      sent = sent.then(async () => {
        if (at > Date.now()) await sleep(at - Date.now());
        client.write(chunk);
      });
    });
  });

  constructor(target: number) {
    this.target = target;
  }

  async listen(): Promise<number> {
    await once(this.listener.listen(0, "127.0.0.1"), "listening");
    return (this.listener.address() as AddressInfo).port;
  }

  close(): void {
    this.listener.close();
    for (const socket of this.sockets) socket.destroy();
  }
}

/** A master and its replica behind one address, as a managed service has them. Neither writes to disk. */
export interface Pair extends Group {
  delayReplication(ms: number): void;
  /** Kills the master, with whatever is on its way to the replica, and moves the address. */
  failOver(): Promise<void>;
}

export interface Group {
  readonly url: string;
  /** For a Sentinel group, the first is the master at the start. */
  readonly servers: RedisServer[];
}

/** Starts servers in each arrangement, and ends them all. */
export class RedisFarm {
  private readonly servers: RedisServer[] = [];
  private readonly forwarders: Forwarder[] = [];

  server(config: string[] | ((server: RedisServer) => string[]) = []): Promise<RedisServer> {
    const usual = ['save ""', "repl-diskless-sync-delay 0", "appendonly yes", "appendfsync always"];
    return this.launch((server) => [...usual, ...(Array.isArray(config) ? config : config(server))], []);
  }

  /** Three masters. `config` gives more lines for each. */
  async cluster(config: (server: RedisServer, shard: number) => string[] = () => []): Promise<Group> {
    const servers = await Promise.all(
      [0, 1, 2].map((shard) => this.clusterNode((server) => config(server, shard))),
    );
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

  /** Adds a replica to a master of a cluster. */
  async clusterReplica({ servers }: Group, master: RedisServer): Promise<RedisServer> {
    const replica = await this.clusterNode(() => []);
    const [masterId, id] = await Promise.all([master, replica].map((each) => each.call("CLUSTER", "MYID")));
    for (const { port, otherPort } of servers)
      await replica.call("CLUSTER", "MEET", "127.0.0.1", port, otherPort);
    await until(async () => (await replica.call("CLUSTER", "NODES")).includes(masterId), "the master");
    await replica.call("CLUSTER", "REPLICATE", masterId);
    await until(
      async () => (await replica.call("CLUSTER", "INFO")).includes("cluster_state:ok"),
      "the slots",
    );
    await until(
      async () => (await replica.call("INFO", "replication")).includes("master_link_status:up"),
      "the replica",
    );
    // A master votes only for a node that it knows as a replica.
    const known = new RegExp(`^${id} .*slave ${masterId}`, "m");
    for (const server of servers)
      await until(async () => known.test(await server.call("CLUSTER", "NODES")), "the other masters");
    return replica;
  }

  /** A master with two replicas, so that one is left after a failover, and three sentinels. */
  async sentinelGroup(
    config: string[] = [],
    sentinelConfig: string[] = [],
  ): Promise<Group & { sentinels: RedisServer[] }> {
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
      ...sentinelConfig,
    ];
    const sentinels = await Promise.all([1, 2, 3].map(() => this.sentinel(() => watching)));
    for (const sentinel of sentinels) {
      await until(
        async () => (await sentinel.call("INFO", "sentinel")).includes("slaves=2,sentinels=3"),
        "the sentinels",
      );
    }
    return { servers: [master, ...replicas], sentinels, url: `redis+sentinel://${hostsOf(sentinels)}/main` };
  }

  async pair(): Promise<Pair> {
    const master = await this.server(["appendonly no"]);
    const [address, replication] = [new Forwarder(master.port), new Forwarder(master.port)];
    this.forwarders.push(address, replication);
    const replica = await this.server(["appendonly no", `replicaof 127.0.0.1 ${await replication.listen()}`]);
    await until(
      async () => (await master.call("INFO", "replication")).includes("state=online"),
      "the replica",
    );
    return {
      url: `redis://127.0.0.1:${await address.listen()}`,
      servers: [master, replica],
      delayReplication: (ms) => {
        replication.delay = ms;
      },
      async failOver() {
        await master.kill();
        replication.close();
        await replica.call("REPLICAOF", "NO", "ONE");
        address.target = replica.port;
      },
    };
  }

  async stop(): Promise<void> {
    for (const forwarder of this.forwarders.splice(0)) forwarder.close();
    for (const server of this.servers.splice(0)) {
      await server.kill();
      rmSync(server.folder, { recursive: true, force: true });
    }
  }

  sentinel(config: (server: RedisServer) => string[]): Promise<RedisServer> {
    return this.launch(config, ["--sentinel"]);
  }

  private clusterNode(config: (server: RedisServer) => string[]): Promise<RedisServer> {
    return this.server((server) => [
      "cluster-enabled yes",
      `cluster-port ${server.otherPort}`,
      ...config(server),
    ]);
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
