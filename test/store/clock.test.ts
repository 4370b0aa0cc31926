import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { afterEach, describe, expect, test, vi } from "vitest";
import { SteadyClock } from "../../src/store/steady-clock.ts";
import { startApi } from "../support/api.ts";
import { serve } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";

const [MINUTE, DAY] = [60_000, 86_400_000];

describe("a steady clock", () => {
  afterEach(() => void vi.restoreAllMocks());

  /** Each step lets some minutes pass, puts the wall clock so far off, and gives how far off the steady one is. */
  function errorsAfter(steps) {
    let [elapsed, error] = [0, 0];
    vi.spyOn(performance, "now").mockImplementation(() => elapsed);
    const { now } = new SteadyClock(() => 1e12 + elapsed + error);
    return steps.map(([minutes, next]) => {
      elapsed += minutes * MINUTE;
      error = next;
      return now() - 1e12 - elapsed;
    });
  }

  test.each([
    ["follows a small correction", [[1, 5000]], [5000]],
    [
      "ignores a jump ahead that is taken back",
      [
        [1, DAY],
        [5, DAY],
        [1, 0],
      ],
      [0, 0, 0],
    ],
    [
      "ignores a jump back that is taken back",
      [
        [20, -DAY],
        [1, 0],
      ],
      [0, 0],
    ],
    [
      "believes a jump that lasts",
      [
        [1, DAY],
        [9, DAY],
        [2, DAY],
      ],
      [0, 0, DAY],
    ],
    [
      "follows the clock back soon after its start, and ahead again",
      [
        [0, -DAY],
        [0, 0],
      ],
      [-DAY, 0],
    ],
  ])("%s", (_name, steps, expected) => {
    expect(errorsAfter(steps)).toEqual(expected);
  });

  test("believes at once that the machine has slept", () => {
    const monotonic = vi.spyOn(performance, "now").mockReturnValue(DAY);
    const { now } = new SteadyClock(() => 1e12);
    // The wall clock and the uptime agree, and the monotonic clock has missed a day.
    monotonic.mockReturnValue(0);
    expect(now()).toBe(1e12);
  });
});

describe("when the clock is two days ahead for a moment, the embedded store loses nothing", () => {
  /** Only the gateway's process sees the jump. Its store's thread counts its readings of the wrong time in a file. */
  async function start() {
    const api = await startApi();
    const [jump, readings] = [scratch("jump"), scratch("readings")];
    const preload = scratch(
      "clock.mjs",
      `import { appendFileSync, existsSync } from "node:fs";
      import { isMainThread } from "node:worker_threads";
      const now = Date.now;
      Date.now = () => {
        if (!existsSync(${JSON.stringify(jump)})) return now();
        if (!isMainThread) appendFileSync(${JSON.stringify(readings)}, Math.floor(now() / 1000) + "\\n");
        return now() + ${2 * DAY};
      };`,
    );
    const args = ["--upstream", api.url, "--store", scratch("writegate.db")];
    const env = { NODE_OPTIONS: `--import=${pathToFileURL(preload)}` };
    const seconds = () =>
      existsSync(readings) ? new Set(readFileSync(readings, "utf8").trim().split("\n")).size : 0;
    const jumpAround = async (work) => {
      writeFileSync(jump, "");
      const result = await work();
      // The store is swept once a second.
      await expect.poll(seconds).toBeGreaterThan(2);
      rmSync(jump);
      return result;
    };
    return { api, jumpAround, startGateway: () => serve(args, { env }) };
  }
  const post = async (gate, id) => (await gate.post("/orders", { id }, { id })).body;

  test("under a running gateway, which goes on replaying", async () => {
    const { api, jumpAround, startGateway } = await start();
    const gate = await startGateway();
    await post(gate, "before");
    const during = await jumpAround(async () => [await post(gate, "before"), await post(gate, "during")]);
    expect([...during, await post(gate, "before"), await post(gate, "during"), api.writes.length]).toEqual([
      { id: 1, replayed: true },
      { id: 2 },
      { id: 1, replayed: true },
      { id: 2, replayed: true },
      2,
    ]);
  });

  test("if a gateway starts just then", async () => {
    const { api, jumpAround, startGateway } = await start();
    const first = await startGateway();
    await post(first, "before");
    first.child.kill();
    await first.exited;
    const second = await jumpAround(startGateway);
    expect([await post(second, "before"), api.writes.length]).toEqual([{ id: 1, replayed: true }, 1]);
  });
});
