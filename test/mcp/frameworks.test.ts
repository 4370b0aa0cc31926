import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { need } from "../support/need.ts";
import { ROOT } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";
import { behindServe, listening, through } from "./host.ts";
import { hasPython, PYTHON } from "./python.ts";

// The frameworks that people build agents with, each with a scripted model, before a FastMCP server with no hints.

const HOSTS = `${ROOT}test/mcp/hosts/`;
const HOST_PYTHON = `${HOSTS}.venv/bin/python`;
const hasFrameworks = need(
  existsSync(HOST_PYTHON),
  "the agent frameworks for Python",
  "python3 -m venv test/mcp/hosts/.venv && test/mcp/hosts/.venv/bin/pip install -r test/mcp/hosts/requirements.txt",
);
const SLOW = 600_000;
const NO_TELEMETRY = {
  LANGSMITH_TRACING: "false",
  OPENAI_AGENTS_DISABLE_TRACING: "1",
  OTEL_SDK_DISABLED: "true",
};
const GUIDE = readFileSync(`${ROOT}docs/mcp.md`, "utf8");
const NOT_RUN = expect.stringContaining("This call did not run now");

let calls = 0;
const call = (name, args = {}) => ({ name, args, id: `call_${++calls}` });
const inTurn = (...steps) => steps.map((step) => (typeof step === "string" ? step : [step].flat()));

const ORDINARY_WORK = inTurn(
  call("run_sql", { query: "SELEC 1 + 1" }),
  call("run_sql", { query: "SELECT 1 + 1" }),
  call("send_message", { to: "ann", text: "The parcel that you ordered last week has left our store" }),
  call("send_message", { to: "ann", text: "Your parcel has left" }),
  call("send_message", { to: "ann", text: "It comes on Monday" }),
  call("edit_file", { path: "a.txt", old: "quick red", new: "slow brown" }),
  call("edit_file", { path: "a.txt", old: "quick brown", new: "slow brown" }),
  ...[1, 2, 3].map(() => call("get_status")),
  ...[7, 8, 7].map((value) => call("set_value", { name: "a", value })),
);

const TIMES_OUT = inTurn(
  call("refund", { order: 802, reason: "late" }),
  call("refund", { order: 802, reason: "it came late" }),
  "release",
  call("refund", { order: "802", reason: "delayed" }),
  call("refund", { order: 802, reason: "late" }),
);
const SAYS_TRY_AGAIN = inTurn(
  call("subscribe", { agent: 7 }),
  call("subscribe", { agent: 7 }),
  call("subscribe", { agent: 7, plan: "basic" }),
);
const DISPATCHED_TWICE = inTurn(
  [call("refund", { order: 41 }), call("refund", { order: 41 })],
  call("refund", { order: 41 }),
);

describe.runIf(hasPython && hasFrameworks).each([
  ["LangChain with one session", HOST_PYTHON, "langchain_host.py", "persistent"],
  ["LangChain with a session for each call", HOST_PYTHON, "langchain_host.py", "per-call"],
  ["the OpenAI Agents SDK", HOST_PYTHON, "openai_host.py", ""],
  ["Pydantic AI", HOST_PYTHON, "pydantic_host.py", ""],
  ["the Vercel AI SDK", process.execPath, "vercel-host.mjs", ""],
])("%s", (_name, program, file, variant) => {
  const agent = {};
  beforeAll(() => {
    const env = { ...process.env, ...NO_TELEMETRY };
    const child = spawn(program, [HOSTS + file, variant], { env, stdio: ["pipe", "pipe", "ignore"] });
    Object.assign(agent, {
      child,
      exited: once(child, "exit"),
      lines: createInterface(child.stdout)[Symbol.asyncIterator](),
    });
  });
  afterAll(() => agent.child.kill() && agent.exited);

  /** Starts a server, and returns what has the agent work through a script there. */
  async function office(way, flags = []) {
    const folder = scratch();
    const [effects, hold] = [join(folder, "effects"), join(folder, "hold")];
    const command = [PYTHON, `${ROOT}test/mcp/office.py`, folder];
    const target = await {
      directly: async () => `${await listening((port) => [...command, port])}/mcp`,
      "over HTTP": () => behindServe((port) => [...command, port], flags),
      "over stdio": () => through(join(folder, "store.db"), command),
    }[way]();
    return async (turns, options = {}) => {
      rmSync(effects, { force: true });
      if (turns.includes("release")) writeFileSync(hold, "");
      agent.child.stdin.write(`${JSON.stringify({ target, turns, hold, ...options })}\n`);
      // A host that ends its session after each call waits there until the tool has ended, and so cannot release it.
      const waitsForTool = variant === "per-call" && way === "over HTTP" && turns.includes("release");
      if (waitsForTool) setTimeout(() => rmSync(hold, { force: true }), 3000);
      const { error, ...report } = JSON.parse((await agent.lines.next()).value);
      expect(error).toBeNull();
      return {
        ...report,
        effects: existsSync(effects) ? readFileSync(effects, "utf8").trim().split("\n") : [],
      };
    };
  }
  const INCIDENTS = [...TIMES_OUT, ...SAYS_TRY_AGAIN, ...DISPATCHED_TWICE];
  const timesEach = (effects) =>
    ["refund 802", "subscribe 7", "refund 41"].map((one) => effects.filter((each) => each === one).length);

  let withoutGateway = {};
  test(
    "without the gateway, repeats the effect of each incident",
    async () => {
      const play = await office("directly");
      withoutGateway = await play(ORDINARY_WORK);
      expect(withoutGateway.seen).toHaveLength(ORDINARY_WORK.length);
      expect(Math.min(...timesEach((await play(INCIDENTS, { retries: true })).effects))).toBeGreaterThan(1);
    },
    SLOW,
  );

  test.each(["over HTTP", "over stdio"])(
    "%s, does ordinary work as it does without the gateway, and makes one effect in each incident",
    async (way) => {
      const play = await office(way);
      expect(await play(ORDINARY_WORK)).toEqual(withoutGateway);

      const { seen, effects } = await play(INCIDENTS, { retries: true });
      expect(timesEach(effects), seen.join("\n---\n")).toEqual([1, 1, 1]);
      if (variant !== "per-call") expect(seen[0], "the first call times out").not.toContain("re_1");
      expect([2, 3, 5, 6, 9].map((at) => seen[at])).toEqual(Array(5).fill(NOT_RUN));
    },
    SLOW,
  );

  test.skipIf(variant === "persistent")(
    "with the guide's code, stops a retry under a new id, asks a person for the ticket, and replays a resumed call",
    async () => {
      const [, indent, code] = /^( +)\S+ The guide begins\.\n(.*?)^ +\S+ The guide ends/ms.exec(
        readFileSync(HOSTS + file, "utf8"),
      );
      expect(GUIDE).toContain(code.replace(new RegExp(`^${indent}`, "gm"), ""));
      const [settings] = /^defaults: .*newRequestId.*$/m.exec(GUIDE);
      const play = await office("over HTTP", ["--config", scratch("writegate.yaml", settings)]);

      const refund = () => call("refund", { order: 41 });
      const first = refund();
      const turns = inTurn(
        first,
        refund(),
        refund(),
        call("writegate_allow", { ticket: "TICKET" }),
        refund(),
        call("refund", { order: 42 }),
      );
      expect(await play(turns, { recipe: true })).toMatchObject({
        seen: ["re_1", "did not run", "did not run", "Allowed", "re_2", "re_3"].map((text) =>
          expect.stringContaining(text),
        ),
        approvals: ["writegate_allow"],
        effects: ["refund 41", "refund 41", "refund 42"],
      });
      // A run that is resumed from a checkpoint makes its saved call again, with the same id.
      expect(await play(inTurn(first), { recipe: true })).toMatchObject({
        seen: [expect.stringContaining("re_1")],
        effects: [],
      });
    },
    SLOW,
  );
});
