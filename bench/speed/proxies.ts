import { setTimeout as sleep } from "node:timers/promises";
import type { RedisServer } from "../../test/support/redis-farm.ts";
import type { Comparison } from "../report/comparison.ts";
import { median, pairedRatio, spreadOf, spreadText } from "../report/spread.ts";
import { figure, printTable, type Row } from "../report/table.ts";
import type { Api } from "../rig/api.ts";
import { cpuOf, cpuOfRedis } from "../rig/cpu.ts";
import { forgetWrites } from "../rig/forget.ts";
import { interleave } from "../rig/interleave.ts";
import { type Figures, measure } from "../rig/load.ts";
import type { Rig } from "../rig/rig.ts";
import { Writes } from "../rig/writes.ts";
import { type Contender, type ServerName, startContender } from "./contenders.ts";
import { type Plan, WARM_UP_SECONDS } from "./plan.ts";
import type { Workload } from "./workloads.ts";

/** What a contender does after its last answers is charged to it too. */
const AFTERMATH_MS = 300;

/** CPU times are in microseconds, for each request. */
interface Run extends Figures {
  readonly ownCpu: number | undefined;
  readonly redisCpu: number;
}

/** Races the proxies against each other. Each is started when it is first needed, and then kept. */
export class Proxies {
  private readonly started = new Map<ServerName, Contender>();
  private readonly rig: Rig;
  private readonly api: Api;
  private readonly redis: RedisServer;

  constructor(rig: Rig, api: Api, redis: RedisServer) {
    this.rig = rig;
    this.api = api;
    this.redis = redis;
  }

  async compare(workload: Workload, plan: Plan): Promise<Comparison[]> {
    const { connections, peer } = workload;
    const names = workload.contenders.filter((name) => plan.contenders.includes(name));
    const turn = (seconds: number) => (name: ServerName) => this.run(name, workload, seconds);
    // A round to warm up in, which is longer for a server that has only just started.
    await interleave(names, 1, (name) => turn(this.started.has(name) ? plan.seconds : WARM_UP_SECONDS)(name));
    // With no queue to build up, one connection needs less time.
    const seconds = connections === 1 ? Math.ceil(plan.seconds / 2) : plan.seconds;
    const results = await interleave(names, plan.rounds, turn(seconds));

    const theirs = results.get(peer);
    printTable(
      workload.title,
      [...results].map(([name, own]) => ({
        ...rowOf(name, own),
        ...(theirs && (connections === 1 ? added(own, theirs) : beside(peer, own, theirs))),
      })),
    );
    return workload.compared.flatMap(({ work, ours }) => {
      const own = results.get(ours);
      return own && theirs ? { work, peer, ratio: pairedRatio(rates(own), rates(theirs)) } : [];
    });
  }

  private async run(name: ServerName, workload: Workload, seconds: number): Promise<Run> {
    const { url, server } = this.started.get(name) ?? (await this.start(name));
    await forgetWrites(this.redis);
    const load = await workload.load(url);
    const pid = server?.pid;
    const [ownBefore, redisBefore] = [pid ? cpuOf(pid) : 0, await cpuOfRedis(this.redis)];
    const figures = await measure(this.api, load, { seconds, connections: workload.connections }).catch(
      (cause: unknown) =>
        Promise.reject(new Error(`its log ends with:\n${server?.log.slice(-1000)}`, { cause })),
    );
    await sleep(AFTERMATH_MS);
    return {
      ...figures,
      ownCpu: pid && (cpuOf(pid) - ownBefore) / figures.answers,
      redisCpu: ((await cpuOfRedis(this.redis)) - redisBefore) / figures.answers,
    };
  }

  private async start(name: ServerName): Promise<Contender> {
    const contender = await startContender(name, this.rig, this.api, this.redis.url);
    this.started.set(name, contender);
    // wrk does not read the answers, so one is checked here.
    await new Writes().send(contender.url, 1, 1);
    return contender;
  }
}

const rates = (runs: readonly Figures[]): number[] => runs.map((run) => run.perSecond);

function rowOf(name: ServerName, runs: readonly Run[]): Row {
  const ownCpu = runs.flatMap((run) => run.ownCpu ?? []);
  return {
    Contender: name,
    "Requests/s": figure(median(rates(runs))),
    "p50, ms": figure(median(runs.map((run) => run.p50Ms)), 2),
    "p99, ms": figure(median(runs.map((run) => run.p99Ms)), 2),
    "CPU, µs": ownCpu.length > 0 ? figure(median(ownCpu)) : "",
    "Redis's CPU, µs": figure(median(runs.map((run) => run.redisCpu))),
  };
}

function beside(peer: ServerName, own: readonly Figures[], theirs: readonly Figures[]): Row {
  return { [`Beside ${peer}`]: spreadText(pairedRatio(rates(own), rates(theirs))) };
}

function added(own: readonly Figures[], direct: readonly Figures[]): Row {
  const at = (percentile: "p50Ms" | "p99Ms"): string =>
    spreadText(spreadOf(own.map((run, round) => run[percentile] - direct[round][percentile])), "");
  return { "Added at p50, ms": at("p50Ms"), "Added at p99, ms": at("p99Ms") };
}
