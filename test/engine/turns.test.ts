import { expect, onTestFinished, test, vi } from "vitest";
import { Engine } from "../../src/engine/engine.ts";
import { STORE_TIMEOUT } from "../../src/engine/store.ts";
import { StoreError } from "../../src/engine/store-error.ts";
import { MemoryStore } from "../../src/store/memory.ts";
import { quietRuntime, returning, writeOf } from "../support/writes.ts";
import { APPLIED } from "./history.ts";

/** PATCHes of one path, all at once, on a store that takes `delays` to read and to swap. Time is simulated. */
async function patches(count, delays) {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const store = new MemoryStore();
  for (const [method, delay] of Object.entries(delays)) {
    const call = store[method].bind(store);
    store[method] = async (what, deadline) => {
      const left = deadline - Date.now();
      await new Promise((resolve) => setTimeout(resolve, Math.min(delay, left)));
      if (delay >= left) throw new StoreError("the store did not answer in time");
      return call(what, deadline);
    };
  }
  const engine = new Engine(store, quietRuntime(), 10);
  const start = Date.now();
  const all = Array.from({ length: count }, async (_, n) => {
    const { kind } = await engine.run(
      writeOf({ operation: "PATCH", contentKey: `c${n}` }),
      returning(APPLIED),
    );
    return { kind, took: Date.now() - start };
  });
  await vi.advanceTimersByTimeAsync(30_000);
  await engine.close(0);
  return Promise.all(all);
}

test.each([5, 9, 100])("%i writes that take turns at a slow store's record all pass", async (count) => {
  const verdicts = await patches(count, { read: 200, swap: 200 });
  expect(verdicts.map(({ kind }) => kind)).toEqual(Array(count).fill("executed"));
});

test("if the store hangs in one write's turn, those behind it wait no longer than that one", async () => {
  const verdicts = await patches(9, { read: 1, swap: Infinity });
  expect(verdicts.filter(({ kind }) => kind === "executed")).toEqual([]);
  expect(Math.max(...verdicts.map(({ took }) => took))).toBeLessThan(STORE_TIMEOUT + 100);
});
