import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import type { RedisServer } from "../../test/support/redis-farm.ts";
import type { Comparison } from "../report/comparison.ts";
import { median, pairedRatio, spreadText } from "../report/spread.ts";
import { figure, printTable, type Row } from "../report/table.ts";
import { cpuOf } from "../rig/cpu.ts";
import { forgetWrites } from "../rig/forget.ts";
import { interleave } from "../rig/interleave.ts";
import { order } from "../rig/order.ts";
import { type Plan, WARM_UP_SECONDS } from "./plan.ts";

const pathOf = (relative: string): string => fileURLToPath(new URL(relative, import.meta.url));

const NAMES = ["guard.once", "idempotent_function"] as const;
const THREADS = [1, 16];
const VENV = pathOf("../python/.venv");

type Name = (typeof NAMES)[number];

/** A Python function that does nothing, under each guard, called with new 1 KB inputs. */
export async function comparePython(redis: RedisServer, plan: Plan): Promise<Comparison[]> {
  execFileSync("python3", ["-m", "venv", VENV]);
  execFileSync(`${VENV}/bin/pip`, ["install", "--quiet", "-r", pathOf("../python/requirements.txt")]);
  await printSidecarStart(redis, plan.rounds);

  const ours = new Program("guard.once", redis);
  const theirs = new Program("idempotent_function", redis);
  const rows: Row[] = [];
  const comparisons: Comparison[] = [];
  try {
    await Promise.all([ours.started, theirs.started]);
    await ours.run(Math.max(...THREADS), WARM_UP_SECONDS);
    // Python compiles nothing more as it runs, so the peer only needs its connections.
    await theirs.run(Math.max(...THREADS), 1);
    for (const threads of THREADS) {
      const results = await interleave([ours, theirs], plan.rounds, (each) =>
        each.run(threads, plan.seconds),
      );
      const [ourRates, theirRates] = [...results.values()].map((runs) => runs.map((run) => run.perSecond));
      for (const [{ name }, runs] of results) {
        const rates = runs.map((run) => run.perSecond);
        rows.push({
          Threads: String(threads),
          Contender: name,
          "Calls/s": figure(median(rates)),
          "CPU, µs": figure(median(runs.map((run) => run.cpu))),
          "Beside Powertools": spreadText(pairedRatio(rates, theirRates)),
        });
      }
      const work = `guard.once in Python, ${threads} at once`;
      comparisons.push({ work, peer: "Powertools for Python", ratio: pairedRatio(ourRates, theirRates) });
    }
    printTable("New calls of a Python function", rows);
    console.log(`\nAfter these runs the sidecar holds ${figure(ours.sidecarMebibytes())} MiB.`);
  } finally {
    await Promise.all([ours.stop(), theirs.stop()]);
  }
  return comparisons;
}

async function printSidecarStart(redis: RedisServer, rounds: number): Promise<void> {
  const seconds: number[] = [];
  const mebibytes: number[] = [];
  for (let round = 0; round < rounds; round++) {
    const program = new Program("guard.once", redis);
    seconds.push((await program.started).seconds);
    mebibytes.push(program.sidecarMebibytes());
    await program.stop();
  }
  console.log(
    `\nImporting the package and starting its sidecar takes ${figure(median(seconds), 2)} s. The sidecar then holds ${figure(median(mebibytes))} MiB.`,
  );
}

/** `python/calls.py` for one contender. */
class Program {
  readonly name: Name;
  readonly started: Promise<Record<string, number>>;
  private readonly redis: RedisServer;
  private readonly child;
  private readonly closed: Promise<unknown>;
  private readonly lines: AsyncIterator<string>;

  constructor(name: Name, redis: RedisServer) {
    const command = [process.execPath, pathOf("../../dist/cli/main.js")];
    const env = {
      PYTHONPATH: pathOf("../../python/src"),
      WRITEGATE_COMMAND: command.map((word) => JSON.stringify(word)).join(" "),
    };
    this.name = name;
    this.redis = redis;
    this.child = spawn(`${VENV}/bin/python`, [pathOf("../python/calls.py"), name, redis.url], {
      env,
      stdio: ["pipe", "pipe", "inherit"],
    });
    this.closed = once(this.child, "close");
    this.lines = createInterface({ input: this.child.stdout })[Symbol.asyncIterator]();
    this.started = this.nextFigures();
  }

  /** The CPU time, in microseconds for one call, includes the sidecar's. */
  async run(callers: number, seconds: number): Promise<{ perSecond: number; cpu: number }> {
    await forgetWrites(this.redis);
    const cpu = (): number => this.pids().reduce((sum, pid) => sum + cpuOf(pid), 0);
    const before = cpu();
    this.child.stdin.write(`${JSON.stringify({ seconds, callers, input: order("", 8) })}\n`);
    const { calls, ran, seconds: took } = await this.nextFigures();
    if (ran !== calls) throw new Error(`for ${calls} new calls the function ran ${ran} times`);
    return { perSecond: calls / took, cpu: (cpu() - before) / calls };
  }

  sidecarMebibytes(): number {
    const status = readFileSync(`/proc/${this.pids()[1]}/status`, "utf8");
    return Number(/VmRSS:\s*(\d+)/.exec(status)?.[1]) / 1024;
  }

  async stop(): Promise<void> {
    this.child.stdin.end();
    await this.closed;
  }

  /** Returns the program's process id, and then its sidecar's if it has one. */
  private pids(): number[] {
    const { pid } = this.child;
    const children = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8");
    return `${pid} ${children}`.trim().split(" ").map(Number);
  }

  private async nextFigures(): Promise<Record<string, number>> {
    const { done, value } = await this.lines.next();
    if (done) throw new Error(`the program of ${this.name} has failed`);
    return JSON.parse(value);
  }
}
