import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, test } from "vitest";
import { Batcher } from "../../src/store/batcher.ts";
import { endOfTurn } from "../../src/util/turn.ts";

function recording(maxCalls) {
  const batches = [];
  const batcher = new Batcher(async (calls) => {
    batches.push(calls);
    return calls;
  }, maxCalls);
  return { batches, add: (call) => batcher.add(call, 1000) };
}

test("the calls of one turn leave in one batch before the next turn, however many steps each took", async () => {
  const { batches, add } = recording();
  await nextTurn();
  const request = async (steps) => {
    await endOfTurn();
    for (let step = 0; step < steps; step++) await undefined;
    return add(steps);
  };
  const results = Promise.all([add("early"), request(0), request(50), request(5)]);
  await endOfTurn();
  const sentByNextTurn = await new Promise((resolve) => setImmediate(() => resolve([...batches])));
  expect(sentByNextTurn).toEqual([["early", 0, 5, 50]]);
  expect(await results).toEqual(["early", 0, 50, 5]);
});

test("a full batch leaves at once and only once, and the rest leave at the end of the turn", async () => {
  const { batches, add } = recording(2);
  const results = Promise.all([1, 2, 3, 4, 5].map(add));
  expect(batches.map(String)).toEqual(["1,2", "3,4"]);
  expect(await results).toEqual([1, 2, 3, 4, 5]);
  expect(batches.map(String)).toEqual(["1,2", "3,4", "5"]);
});

test("a caller that asks again as soon as it is answered lets the event loop run in between", async () => {
  const { add } = recording();
  for (let call = 0; call < 5; call++) {
    let hasTurned = false;
    setImmediate(() => {
      hasTurned = true;
    });
    await add(call);
    expect(hasTurned).toBe(true);
  }
});

test("code that has reached the end of a turn can wait for the end of the next", async () => {
  await endOfTurn();
  let hasTurned = false;
  setImmediate(() => {
    hasTurned = true;
  });
  await endOfTurn();
  expect(hasTurned).toBe(true);
});
