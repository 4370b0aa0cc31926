import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Engine } from "../../src/engine/engine.ts";
import { StoreError } from "../../src/engine/store-error.ts";
import { WriteAdmin } from "../../src/engine/write-admin.ts";
import { MemoryStore } from "../../src/store/memory.ts";
import { pending, quietRuntime, returning, routeWith, writeOf } from "../support/writes.ts";
import { APPLIED, REFUSED, UNKNOWN } from "./history.ts";

const write = writeOf({ requestId: "K1" });

function newGate() {
  const store = new MemoryStore();
  const stored = async () => (await store.list({ limit: 10 })).writes.map(({ record }) => record);
  return { store, stored, engine: new Engine(store, quietRuntime(), 10) };
}

test.each([
  [APPLIED, "replay", 1],
  [UNKNOWN, "outcome_unknown", 1],
  [REFUSED, "executed", 2],
])("after %j a retry is %s", async (result, verdict, calls) => {
  const { engine } = newGate();
  const execute = vi.fn(returning(result));
  expect(await engine.run(write, execute)).toEqual({ kind: "executed", value: { result } });
  expect([(await engine.run(write, execute)).kind, execute.mock.calls.length]).toEqual([verdict, calls]);
});

test("a write that throws is unknown, and its error comes out", async () => {
  const { engine, stored } = newGate();
  await expect(engine.run(write, () => Promise.reject(new Error("bug")))).rejects.toThrow("bug");
  expect(await stored()).toMatchObject([{ state: "unknown", layer: "gateway", cause: "internal error" }]);
  expect(await engine.close(0)).toBe(0);
});

test("a new write takes two round trips, and so does a lone replay", async () => {
  const { engine, store } = newGate();
  const spies = ["read", "swap", "count"].map((method) => vi.spyOn(store, method));
  const calls = () => spies.map(({ mock }) => mock.calls.splice(0).length);
  await engine.run(write, returning(APPLIED));
  expect(calls()).toEqual([0, 2, 0]);
  await engine.run(write, returning(APPLIED));
  expect(calls()).toEqual([0, 1, 1]);
});

test.each([
  ["has seen its content", "sends no claim", (engine) => engine, 0],
  ["has not", "finds it by a claim", (_engine, store) => new Engine(store, quietRuntime(), 10), 1],
])("to replay a write, a gateway that %s %s", async (_seen, _how, gatewayOf, claims) => {
  const { engine, store } = newGate();
  await engine.run(write, returning(APPLIED));
  const swap = vi.spyOn(store, "swap");
  const { kind, attempt } = await gatewayOf(engine, store).run(write, returning(APPLIED));
  const sent = swap.mock.calls.filter(([changes]) => changes.some(({ next }) => next));
  expect([kind, attempt, sent.length]).toEqual(["replay", 2, claims]);
});

test("content that a gateway has seen, but the store does not hold, is still claimed and sent once", async () => {
  const rows = new Map();
  const engine = new Engine(new MemoryStore(rows), quietRuntime(), 10);
  await engine.run(write, returning(APPLIED));
  rows.clear();
  const execute = vi.fn(returning(APPLIED));
  const verdicts = await Promise.all([1, 2, 3].map(() => engine.run(write, execute)));
  expect([verdicts.map(({ kind }) => kind).sort(), execute.mock.calls.length]).toEqual([
    ["executed", "replay", "replay"],
    1,
  ]);
});

test("a store that rejects every swap still replays a write that the gateway has seen", async () => {
  const { engine, store } = newGate();
  await engine.run(write, returning(APPLIED));
  vi.spyOn(store, "swap").mockRejectedValue(new StoreError("the store is full"));
  expect((await engine.run(write, returning(APPLIED))).kind).toBe("replay");
});

test.each([
  ["refuse", "store_unavailable", []],
  ["forward", "executed", [false]],
])("without its store, under onStoreDown: %s, a write is %s", async (onStoreDown, verdict, guarded) => {
  const { engine, store } = newGate();
  await store.close();
  const execute = vi.fn(returning(APPLIED));
  const { kind } = await engine.run(writeOf({ policy: routeWith({}, "POST", { onStoreDown }) }), execute);
  await engine.close(0);
  expect([kind, execute.mock.calls.map(([attempt]) => attempt.claimId !== undefined)]).toEqual([
    verdict,
    guarded,
  ]);
});

describe("five minutes after its timeout", () => {
  const LIMIT = 60_000 + 5 * 60_000;

  async function inFlightUntilLimit() {
    vi.useFakeTimers();
    onTestFinished(() => vi.useRealTimers());
    const { engine, stored } = newGate();
    const slow = pending();
    const run = engine.run(write, slow);
    const atLimit = vi.fn();
    (await slow.started).onLimit = atLimit;
    await vi.advanceTimersByTimeAsync(LIMIT - 1);
    expect(atLimit).not.toHaveBeenCalled();
    expect((await stored())[0].leaseUntil).toBeGreaterThan(Date.now());
    return { stored, slow, run, atLimit };
  }

  test("a write is unknown, even if it goes on, and a late result still counts", async () => {
    const { stored, slow, run, atLimit } = await inFlightUntilLimit();
    await vi.advanceTimersByTimeAsync(1000);
    expect(atLimit).toHaveBeenCalledOnce();
    expect(await stored()).toMatchObject([{ state: "unknown", cause: "timeout" }]);
    expect(vi.getTimerCount()).toBe(0);
    slow.finish(APPLIED);
    await run;
    expect(await stored()).toMatchObject([{ state: "applied", id: "7" }]);
  });

  test("a write that is told so can still say what it knows", async () => {
    const { stored, slow, run, atLimit } = await inFlightUntilLimit();
    atLimit.mockImplementation(() => slow.finish(APPLIED));
    await vi.advanceTimersByTimeAsync(1000);
    await run;
    expect(await stored()).toMatchObject([{ state: "applied" }]);
  });
});

test("a store that reads but cannot write leaves a bounded number of claims to take back", async () => {
  const { store, engine } = newGate();
  store.swap = () => Promise.reject(new StoreError("read-only"));
  const verdicts = new Set();
  for (let n = 0; n < 1100; n++)
    verdicts.add((await engine.run(writeOf({ contentKey: `c${n}` }), returning(APPLIED))).kind);
  expect([[...verdicts], await engine.close(0)]).toEqual([["store_unavailable"], 1000]);
});

test("work that cannot be broken off stays in flight past the usual limit", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "Date"] });
  onTestFinished(() => void vi.useRealTimers());
  const { engine, stored } = newGate();
  const execute = pending();
  const running = engine.run(writeOf({ policy: { ...routeWith(), runLimit: 3_600_000 } }), execute);
  await vi.advanceTimersByTimeAsync(10 * 60_000);
  expect(await stored()).toMatchObject([{ state: "sending" }]);
  execute.finish(APPLIED);
  await running;
});

describe("as time passes", () => {
  function withClock() {
    vi.useFakeTimers();
    onTestFinished(() => vi.useRealTimers());
    return newGate();
  }
  const impatient = (more) => writeOf({ ...more, options: { wait: 0, ...more.options } });

  test("a write stays in flight for as long as its lease is renewed", async () => {
    const { engine } = withClock();
    const slow = pending();
    const first = engine.run(write, slow);
    await vi.advanceTimersByTimeAsync(5 * write.policy.lease);
    expect((await engine.run(impatient({ requestId: "K1" }), slow)).kind).toBe("in_progress");
    slow.finish(APPLIED);
    await first;
  });

  test("equal writes under their own ids do not push a confirmed one out of the content record", async () => {
    const { engine, store } = withClock();
    await engine.run(writeOf(), returning(UNKNOWN));
    const [{ key }] = (await store.list({ limit: 1 })).writes;
    await new WriteAdmin(store, quietRuntime(), () => write.policy).resolve(key, {
      outcome: "applied",
      id: "8",
    });
    for (let n = 0; n < 10; n++) await engine.run(writeOf({ requestId: `K${n}` }), returning(APPLIED));
    await vi.advanceTimersByTimeAsync(write.policy.window + 1000);
    expect((await engine.run(writeOf(), returning(APPLIED))).first.record.id).toBe("8");
  });

  test.each([APPLIED, UNKNOWN])(
    "a first write that is $outcome stops its retry with new credentials, after others have pushed it out",
    async (result) => {
      const { engine } = withClock();
      const { unknownWindow, retention } = write.policy;
      await engine.run(write, returning(result));
      await vi.advanceTimersByTimeAsync(
        result === UNKNOWN ? 2 * Math.max(unknownWindow, retention) : retention / 2,
      );
      const retry = async () =>
        (await engine.run(writeOf({ requestId: "K1", caller: "ann, anew" }), returning(APPLIED)))
          .callerChanged;
      expect(await retry()).toBe(true);
      for (let n = 2; n < 14; n++) await engine.run(writeOf({ requestId: `K${n}` }), returning(APPLIED));
      expect(await retry()).toBe(true);
    },
  );
});
