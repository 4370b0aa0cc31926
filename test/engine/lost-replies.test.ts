import { expect, onTestFinished, test } from "vitest";
import { Engine } from "../../src/engine/engine.ts";
import { StoreError } from "../../src/engine/store-error.ts";
import { SqliteStore } from "../../src/store/sqlite/sqlite-store.ts";
import { scratch } from "../support/scratch.ts";
import { quietRuntime, writeOf } from "../support/writes.ts";

const write = writeOf({ requestId: "K1" });

/** An engine on a real store, whose first swap fails as `sabotage` says. */
async function gateWith(sabotage) {
  const runtime = quietRuntime();
  const store = await SqliteStore.open(scratch("store.db"), 2 ** 30);
  const swap = store.swap.bind(store);
  store.swap = async (...args) => {
    store.swap = swap;
    await sabotage(() => swap(...args));
    throw new StoreError("the reply was lost");
  };
  const engine = new Engine(store, runtime, 10);
  onTestFinished(() => engine.close(0).then(() => store.close()));
  return engine;
}

const verdictAt = async (engine) =>
  (await engine.run(write, async () => ({ result: { outcome: "not-applied" } }))).kind;

test("a claim whose reply is lost does not block the retry", async () => {
  const engine = await gateWith((land) => land());
  expect(await verdictAt(engine)).toBe("store_unavailable");
  expect(await verdictAt(engine)).toBe("executed");
});

test("nor does one that lands after its request was refused", async () => {
  let land = () => undefined;
  const engine = await gateWith((swap) => {
    land = swap;
  });
  expect(await verdictAt(engine)).toBe("store_unavailable");
  expect(await land()).toBeUndefined();
  expect(await verdictAt(engine)).toBe("executed");
});
