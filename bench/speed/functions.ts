import type { RedisServer } from "../../test/support/redis-farm.ts";
import type { Comparison } from "../report/comparison.ts";
import { median, pairedRatio, spreadText } from "../report/spread.ts";
import { figure, printTable } from "../report/table.ts";
import { cpuOf, cpuOfRedis } from "../rig/cpu.ts";
import { forgetWrites } from "../rig/forget.ts";
import { interleave } from "../rig/interleave.ts";
import { CONNECTIONS } from "../rig/load.ts";
import { order } from "../rig/order.ts";
import type { Listening, Rig } from "../rig/rig.ts";
import { type Plan, WARM_UP_SECONDS } from "./plan.ts";

const NAMES = ["guard.once", "makeIdempotent"] as const;

interface Run {
  readonly perSecond: number;
  readonly ownCpu: number;
  readonly redisCpu: number;
}

/** A function that does nothing, under each guard, called with new 1 KB inputs. */
export async function compareFunctions(rig: Rig, redis: RedisServer, plan: Plan): Promise<Comparison[]> {
  const servers: Record<string, Listening> = {};
  for (const name of NAMES) servers[name] = await rig.peer("functions", "", redis.url, name);
  await interleave(NAMES, 1, (name) => run(servers[name], redis, WARM_UP_SECONDS));
  const results = await interleave(NAMES, plan.rounds, (name) => run(servers[name], redis, plan.seconds));

  const [ours, theirs] = [...results.values()].map((runs) => runs.map(({ perSecond }) => perSecond));
  printTable(
    `New calls of a function, ${CONNECTIONS} at once`,
    Array.from(results, ([name, runs]) => {
      const rates = runs.map(({ perSecond }) => perSecond);
      return {
        Contender: name,
        "Calls/s": figure(median(rates)),
        "CPU, µs": figure(median(runs.map(({ ownCpu }) => ownCpu))),
        "Redis's CPU, µs": figure(median(runs.map(({ redisCpu }) => redisCpu))),
        "Beside makeIdempotent": spreadText(pairedRatio(rates, theirs)),
      };
    }),
  );
  return [
    { work: "guard.once, Redis", peer: "Powertools' makeIdempotent", ratio: pairedRatio(ours, theirs) },
  ];
}

async function run({ url, server }: Listening, redis: RedisServer, seconds: number): Promise<Run> {
  await forgetWrites(redis);
  const pid = server.pid as number;
  const [ownBefore, redisBefore] = [cpuOf(pid), await cpuOfRedis(redis)];
  const { calls, perSecond } = await runCalls(url, { seconds, callers: CONNECTIONS, input: order("", 8) });
  return {
    perSecond,
    ownCpu: (cpuOf(pid) - ownBefore) / calls,
    redisCpu: ((await cpuOfRedis(redis)) - redisBefore) / calls,
  };
}

/** Has a program in `peers` call its function in a loop. */
export async function runCalls(
  url: string,
  loop: { seconds: number; callers: number; input: object },
): Promise<{ calls: number; perSecond: number }> {
  const answer = await fetch(url, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(loop),
  });
  if (!answer.ok) throw new Error(`a call failed: ${await answer.text()}`);
  const { calls, ran, ms } = (await answer.json()) as Record<"calls" | "ran" | "ms", number>;
  if (ran !== calls) throw new Error(`for ${calls} new calls the function ran ${ran} times`);
  return { calls, perSecond: (calls / ms) * 1000 };
}
