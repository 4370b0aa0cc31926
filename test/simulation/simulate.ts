import { Auditor } from "./auditor.ts";
import { Callers } from "./callers.ts";
import { GatewayProcess } from "./gateway-process.ts";
import { crowd, series } from "./jobs.ts";
import { ruleOnUnknownWrites } from "./operator.ts";
import { Scheduler } from "./scheduler.ts";
import { World } from "./world.ts";

const GATEWAY_FAULTS = {
  crash: 0.02,
  pause: 0.02,
  outage: 0.01,
  "slow store": 0.08,
  "lost store reply": 0.08,
  "broken connection": 0.08,
  "stalled replication": 0.04,
};
/** The highest chance of each fault. Each run takes its own mix, so that no fault always masks another. */
export const FAULTS = {
  ...GATEWAY_FAULTS,
  failover: 0.8,
  "changed credentials": 0.5,
  "busy store": 0.4,
  "API unreachable": 0.1,
  "slow API": 0.5,
  refusal: 0.3,
  reset: 0.4,
  "late answer": 0.2,
  "5xx before the commit": 0.3,
  "5xx after the commit": 0.3,
  "slow probe": 0.4,
  "failed probe": 0.2,
  "answer lost at the socket": 0.4,
  "answer lost further on": 0.2,
};
/** Time for all that is in flight to end, and then for a short window to pass. */
const CALM = 120_000;

/** One run of the real engine, given as `code`. The same seed gives the same run. */
export async function simulate(code, seed, trace = undefined) {
  const scheduler = Object.assign(new Scheduler(seed), { trace });
  const auditor = new Auditor(scheduler);
  const world = new World(code, scheduler, auditor, scheduler.chance(0.5));
  for (const [fault, most] of Object.entries(FAULTS)) world.faults[fault] = scheduler.pick(0, most / 4, most);
  // These faults excuse much, so the auditor is strictest in a run without them.
  if (scheduler.chance(0.25)) for (const fault of Object.keys(GATEWAY_FAULTS)) world.faults[fault] = 0;
  world.hasReceipts = scheduler.chance(0.3);
  world.writesReceipts = scheduler.chance(0.75);
  const callers = new Callers(world);
  const hasOperator = scheduler.chance(0.3);

  /** Reading the lists also repairs them, and that must lose nothing whenever it happens. */
  const browse = () => new GatewayProcess(world).store.countUnknown().catch(() => undefined);

  const story = async () => {
    scheduler.after(scheduler.between(0, 30_000), browse);
    for (let visits = hasOperator ? 4 : 0; visits > 0; visits--)
      scheduler.after(scheduler.between(0, 20_000), () => ruleOnUnknownWrites(world));
    const jobs = await Promise.all([
      callers.atOnce(crowd("c1", world)),
      callers.atOnce(crowd("c2", world)),
      callers.inTurn(series("s1", world)),
      callers.inTurn(series("s2", world)),
    ]);
    world.faults = {};
    await scheduler.sleep(CALM);
    const ruled = hasOperator && scheduler.chance(0.5) && auditor.history.rolledBackAt === 0;
    if (ruled) await ruleOnUnknownWrites(world);
    const { store } = new GatewayProcess(world);
    for (const state of ["unknown", "applied"]) {
      const { writes } = await store.list({ state, limit: 100 });
      auditor.listed(state, writes, world);
    }
    for (const job of jobs.flat()) {
      const answer = await callers.send(job, true).heard;
      const stored = world.writes();
      auditor.concluded(job, answer, { stored, calm: CALM, ruled });
    }
  };
  await scheduler.run(story());
  return { violations: auditor.violations, counts: auditor.counts, endedAt: scheduler.now };
}
