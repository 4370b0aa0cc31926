import { randomInt } from "node:crypto";
import { parseArgs } from "node:util";
import { simulateAgents } from "./agents.ts";
import * as code from "./code.ts";
import { simulate } from "./simulate.ts";

// The long mode. With --seed alone, it replays that one run and prints each step. --agents simulates tool calls.
const { values } = parseArgs({
  options: { seed: { type: "string" }, runs: { type: "string" }, agents: { type: "boolean" } },
});
const first = Number(values.seed ?? randomInt(2 ** 30));
const runs = Number(values.runs ?? (values.seed ? 1 : 50_000));
if (!Number.isInteger(first) || !(runs >= 1)) throw new Error("--seed and --runs take whole numbers");

console.log(`Simulating seeds ${first} to ${first + runs - 1}`);
const totals = {};
for (let seed = first; seed < first + runs; seed++) {
  const { violations, counts } = await (values.agents ? simulateAgents : simulate)(
    code,
    seed,
    runs === 1 ? console.log : undefined,
  );
  for (const [what, count] of Object.entries(counts)) totals[what] = (totals[what] ?? 0) + count;
  if (violations.length > 0) {
    console.log(
      `${violations.join("\n")}\nReplay it with: npm run simulate --${values.agents ? " --agents" : ""} --seed ${seed}`,
    );
    process.exit(1);
  }
}
console.table(totals);
console.log("No violations.");
