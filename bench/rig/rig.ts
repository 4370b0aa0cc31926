import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { type Group, quietPort, RedisFarm, type RedisServer, until } from "../../test/support/redis-farm.ts";
import { Api } from "./api.ts";
import { apiConfig } from "./nginx.ts";
import { requirePrograms } from "./programs.ts";
import { Server } from "./server.ts";

const pathOf = (relative: string): string => fileURLToPath(new URL(relative, import.meta.url));

/** Not the system's temporary folder, which may be in memory, where a sync costs nothing. */
const SCRATCH = pathOf("../scratch");

/** A benchmark may ask for a Redis that does not sync. */
const USUAL = { listen: "127.0.0.1:0", storeMayForget: true };

/** What docs/redis.md asks for. */
export const DURABLE_FSYNC = "always";

export interface Listening {
  readonly url: string;
  readonly server: Server;
}

/** Starts servers on loopback, and leaves no process or file behind. */
export class Rig {
  private readonly farm = new RedisFarm();
  private readonly servers: Server[] = [];
  private readonly scratch: string;
  private readonly profiles: string | undefined;

  /** With `profiles`, each gateway writes a CPU profile to that folder when it stops. */
  static async use<T>(profiles: string | undefined, work: (rig: Rig, api: Api) => Promise<T>): Promise<T> {
    requirePrograms();
    const rig = new Rig(profiles);
    const interrupt = (): Promise<void> => rig.stop().then(() => process.exit(130));
    process.on("SIGINT", interrupt).on("SIGTERM", interrupt);
    try {
      return await work(rig, new Api(await rig.nginx(apiConfig)));
    } finally {
      await rig.stop();
      process.off("SIGINT", interrupt).off("SIGTERM", interrupt);
    }
  }

  private constructor(profiles: string | undefined) {
    mkdirSync(SCRATCH, { recursive: true });
    this.scratch = mkdtempSync(join(SCRATCH, "run-"));
    this.profiles = profiles && resolve(profiles);
  }

  folder(): string {
    return mkdtempSync(join(this.scratch, "server-"));
  }

  /** The built `writegate serve`. What `settings` leaves out stays at its default. */
  gateway(
    name: string,
    settings: object,
    folder = this.folder(),
    nodeFlags: string[] = [],
  ): Promise<Listening> {
    writeFileSync(join(folder, "settings.json"), JSON.stringify({ ...USUAL, ...settings }));
    const profiler = this.profiles
      ? ["--cpu-prof", `--cpu-prof-dir=${this.profiles}`, `--cpu-prof-name=${name}.cpuprofile`]
      : [];
    const command = [pathOf("../../dist/cli/main.js"), "serve", "--config", "settings.json"];
    return this.node([...nodeFlags, ...profiler, ...command], folder);
  }

  /** A program in `peers`. One that stands for several contenders is told which. */
  peer(name: string, upstream: string, redis: string, contender = name): Promise<Listening> {
    return this.node([pathOf(`../dist/${name}.js`), upstream, redis, contender], this.folder());
  }

  async nginx(configFor: (port: number) => string): Promise<string> {
    const [port, folder] = [quietPort(), this.folder()];
    writeFileSync(join(folder, "nginx.conf"), configFor(port));
    const server = this.start("nginx", ["-p", folder, "-c", "nginx.conf", "-e", "stderr"], folder);
    await server.logged(/start worker process/);
    return `http://127.0.0.1:${port}`;
  }

  async redis(appendfsync = DURABLE_FSYNC): Promise<RedisServer> {
    const server = await this.farm.server();
    await configure(server, appendfsync);
    return server;
  }

  async cluster(): Promise<Group> {
    const group = await this.farm.cluster();
    await Promise.all(group.servers.map((server) => configure(server, DURABLE_FSYNC)));
    return group;
  }

  private async node(args: string[], folder: string): Promise<Listening> {
    const server = this.start(process.execPath, args, folder);
    const [, url] = await server.logged(/listening on (\S+)\s/);
    return { url, server };
  }

  private start(program: string, args: string[], folder: string): Server {
    const server = new Server(program, args, folder);
    this.servers.push(server);
    return server;
  }

  private async stop(): Promise<void> {
    // The API was first to start, and a gateway needs it to finish its writes.
    for (const server of this.servers.toReversed()) await server.stop();
    await this.farm.stop();
    rmSync(this.scratch, { recursive: true, force: true });
  }
}

async function configure(server: RedisServer, appendfsync: string): Promise<void> {
  // A rewrite of the log would fork in the middle of one contender's run.
  const settings = { appendonly: "yes", appendfsync, "auto-aof-rewrite-percentage": "0" };
  await server.call("CONFIG", "SET", ...Object.entries(settings).flat());
  await until(
    async () => (await server.call("INFO", "persistence")).includes("aof_rewrite_in_progress:0"),
    "Redis to begin its log",
  );
}
