import { expect, test } from "vitest";
import { Engine } from "../../src/engine/engine.ts";
import { StoreError } from "../../src/engine/store-error.ts";
import { Budget } from "../../src/http/body/budget.ts";
import { MemoryStore } from "../../src/store/memory.ts";
import { pending, quietRuntime, returning, writeOf } from "../support/writes.ts";

const APPLIED = { outcome: "applied", id: "1", created: [], response: undefined };

test.each([
  ["after a wait in which the gateway was busy", 1500, 100, "overloaded"],
  ["after a wait in which the gateway was idle", 1500, 1400, "store_unavailable"],
  ["at once", 0, 0, "store_unavailable"],
])("a store call that fails %s is %s", async (_when, elapsed, idle, kind) => {
  const clock = { now: 1e6, idle: 0 };
  const store = Object.assign(new MemoryStore(), {
    now: () => clock.now,
    async read() {
      Object.assign(clock, { now: clock.now + elapsed, idle: clock.idle + idle });
      throw new StoreError("the store did not answer in time");
    },
  });
  const engine = new Engine(store, { ...quietRuntime(), idleTime: () => clock.idle }, 10);
  expect((await engine.run(writeOf({ operation: "PATCH" }), returning(APPLIED))).kind).toBe(kind);
});

test("when all places to wait are taken, the caller with the most gives one up", async () => {
  const engine = new Engine(new MemoryStore(), quietRuntime(), 3);
  const run = (caller, execute) =>
    engine.run(writeOf({ caller, contentKey: caller, requestId: "K1" }), execute);
  const [ann, bob] = [pending(), pending()];
  const firsts = [run("ann", ann), run("bob", bob)];
  await Promise.all([ann.started, bob.started]);
  const flood = [1, 2, 3, 4].map(() => run("ann"));
  await new Promise(setImmediate);
  const duplicate = run("bob");
  await new Promise(setImmediate);
  for (const execute of [ann, bob]) execute.finish(APPLIED);
  const kinds = (await Promise.all(flood)).map(({ kind }) => kind);
  expect(kinds.sort()).toEqual(["overloaded", "overloaded", "self_duplicate", "self_duplicate"]);
  expect((await duplicate).kind).toBe("self_duplicate");
  await Promise.all(firsts);
});

test("one caller's requests cannot use up the buffer", () => {
  const budget = new Budget(1000);
  const taken = Array.from({ length: 100 }, () => budget.reserve("ann").take(10));
  expect([taken.filter(Boolean).length, budget.reserve("bob").take(250)]).toEqual([75, true]);
});

test("answers wait their turn for room, and one that is larger than the buffer is still read", async () => {
  const budget = new Budget(1000);
  const shares = [1, 2, 3].map(() => budget.reserve("ann"));
  const served = [];
  for (const [at, share] of shares.entries())
    void share.waitFor(at === 1 ? 5000 : 600).then(() => served.push(at));
  for (const [at, share] of shares.entries()) {
    await new Promise(setImmediate);
    expect(served).toHaveLength(at + 1);
    share.close();
  }
  expect([served, budget.used]).toEqual([[0, 1, 2], 0]);
});
