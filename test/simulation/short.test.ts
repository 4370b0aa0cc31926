import { expect, test } from "vitest";
import { simulateAgents } from "./agents.ts";
import * as code from "./code.ts";
import { simulate } from "./simulate.ts";

test("the promises hold in a hundred runs", async () => {
  for (let seed = 1001; seed <= 1100; seed++)
    expect(
      (await simulate(code, seed)).violations,
      `replay it with: npm run simulate -- --seed ${seed}`,
    ).toEqual([]);
});

test("the rules for tool calls hold in thirty runs", async () => {
  for (let seed = 1001; seed <= 1030; seed++)
    expect(
      (await simulateAgents(code, seed)).violations,
      `replay it with: npm run simulate -- --agents --seed ${seed}`,
    ).toEqual([]);
});

test("a seed replays its run, step for step", async () => {
  const traces = [[], [], []];
  for (const [at, seed] of [7, 7, 8].entries()) await simulate(code, seed, (line) => traces[at].push(line));
  expect(traces[1]).toEqual(traces[0]);
  expect(traces[2]).not.toEqual(traces[0]);
});
