import { expect, test } from "vitest";
import * as code from "./code.ts";
import { planted } from "./plant.ts";
import { PLANTED_FAULTS } from "./planted-faults.ts";
import { FAULTS, simulate } from "./simulate.ts";

const SEEDS = 600;
/** Some faults take many seeds to show, and a busy machine must not fail their test. */
const SEARCH_TIMEOUT = 600_000;

/** Seeds that have shown the rarest faults. They are tried first, only to save time. */
const LUCKY_SEEDS = [319, 358, 362, 407, 1076, 1489, 2341];

async function firstViolation(product, promise = "") {
  for (const seed of [...LUCKY_SEEDS, ...Array.from({ length: 10 * SEEDS }, (_, at) => at + 1)]) {
    const violation = (await simulate(product, seed)).violations.find((text) => text.startsWith(promise));
    if (violation) return violation;
  }
  return undefined;
}

test("the promises hold through every fault", async () => {
  const seen = new Set();
  for (let seed = 1; seed <= SEEDS; seed++) {
    const { violations, counts } = await simulate(code, seed);
    expect(violations, `replay it with: npm run simulate -- --seed ${seed}`).toEqual([]);
    for (const what of Object.keys(counts)) seen.add(what);
  }
  const verdicts = [
    "replay",
    "self_duplicate",
    "third_party_collision",
    "in_progress",
    "outcome_unknown",
    "store_unavailable",
  ];
  const events = [
    "ran again after its answer",
    "ran again after a repeat was turned away",
    "ran again after its undoing",
    "ran again after its window",
    "resend honoured",
    "receipt found",
    "voided attempt stopped",
    "effect key kept after a void",
    "ruled applied",
    "ruled not-applied",
    "ruled forgotten",
  ];
  expect([...Object.keys(FAULTS), ...verdicts, ...events].filter((what) => !seen.has(what))).toEqual([]);
});

test.each(PLANTED_FAULTS)(
  "a planted fault is caught: %s",
  async (_name, promise, ...change) => {
    expect(await firstViolation(await planted(...change), promise)).toBeDefined();
  },
  SEARCH_TIMEOUT,
);
