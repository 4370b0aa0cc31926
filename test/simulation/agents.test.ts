import { expect, test } from "vitest";
import { AGENT_FAULTS, simulateAgents } from "./agents.ts";
import * as code from "./code.ts";
import { planted } from "./plant.ts";

const SEEDS = 400;
const TABLE = "engine/rules/tool-calls.ts";
const LATER = "engine/rules/later-calls.ts";

/** Each has a name, the promise that it must be seen to break, a file in `src`, some text in it, and what replaces that. */
const PLANTED_FAULTS = [
  [
    "believing that a result has arrived",
    "twice",
    TABLE,
    '? "repeats" : undefined',
    "? undefined : undefined",
  ],
  [
    "running an alike call beside the first",
    "twice",
    TABLE,
    'ending !== "result" || repeat === "duplicate"',
    'ending !== "result" && ending !== "running"',
  ],
  ["running other words after no result", "twice", TABLE, 'ending === "no result" ||', ""],
  [
    'running other words after "try again"',
    "twice",
    TABLE,
    'record.definite ? "other error"',
    'true ? "other error"',
  ],
  [
    "overlooking a cancellation",
    "twice",
    TABLE,
    'if (isMarked(record, "lost", snapshot) || "lost" in record) return "no result";',
    "",
  ],
  [
    "listing an alike call unchecked",
    "twice",
    "engine/rules/call-lists.ts",
    "snapshot.entry(index)?.revision",
    '"*"',
  ],
  [
    "refusing a corrected call",
    "refused",
    "engine/rules/settle.ts",
    "result.definite || undefined",
    "undefined",
  ],
  ["refusing a poll", "refused", TABLE, "|| !call.mayWrite", ""],
  ["overlooking a write in between", "refused", LATER, "sentAt > resultAt", "false"],
  ["counting a poll as a write in between", "twice", LATER, "call?.mayWrite ?", "call ?"],
  ["asking for a ticket at each repeat", "refused", TABLE, "|| mayRepeatFreely(call, snapshot)", ""],
  [
    "ignoring a ticket for other words",
    "refused",
    TABLE,
    '"distinguished", snapshot)) break',
    '"fixed", snapshot)) break',
  ],
  [
    "replaying a result that was delivered",
    "swallowed",
    "engine/rules/decide.ts",
    "if (repeatsAnswered(write, match.record, snapshot)) continue;",
    "",
  ],
  [
    "telling of a call that is only similar",
    "leaked",
    "engine/rules/disclose.ts",
    'by === "similar"',
    "false",
  ],
];

test("agents are neither duplicated nor refused in ordinary work, through every fault", async () => {
  const seen = new Set();
  for (let seed = 1; seed <= SEEDS; seed++) {
    const { violations, counts } = await simulateAgents(code, seed);
    expect(violations, `replay it with: npm run simulate -- --agents --seed ${seed}`).toEqual([]);
    for (const what of Object.keys(counts)) seen.add(what);
  }
  const events = [
    ...["replay", "self_duplicate", "outcome_unknown", "in_progress"].map((verdict) => `call: ${verdict}`),
    ...["retry", "repeats", "similar"].map((permission) => `ticket for ${permission}`),
    "retry in other free text",
    "crash",
  ];
  expect([...Object.keys(AGENT_FAULTS), ...events].filter((what) => !seen.has(what))).toEqual([]);
}, 600_000);

test.each(PLANTED_FAULTS)(
  "a planted fault is caught: %s",
  async (_name, promise, ...change) => {
    const product = await planted(...change);
    let found = [];
    for (let seed = 1; seed <= SEEDS && found.length === 0; seed++) {
      const { violations } = await simulateAgents(product, seed);
      found = violations.filter((text) => text.startsWith(promise));
    }
    expect(found).not.toEqual([]);
  },
  600_000,
);
