import { expect, test } from "vitest";
import { Marks } from "../../src/engine/marks.ts";
import { answerKeyOf } from "../../src/engine/rules/answered.ts";
import { StoreError } from "../../src/engine/store-error.ts";
import { Scheduler } from "../simulation/scheduler.ts";
import { routeWith } from "../support/writes.ts";

test("an answer is saved after an outage longer than the window, which begins only when the outcome is", async () => {
  const scheduler = new Scheduler(1);
  const policy = routeWith({ window: "10s", answeredWindow: "0s" });
  const backAt = scheduler.now + 2 * policy.window;
  const saved = [];
  const store = {
    now: () => scheduler.now,
    swap: async ([{ key }]) => {
      if (scheduler.now < backAt) throw new StoreError("down");
      saved.push(key);
    },
  };
  const runtime = { after: scheduler.after.bind(scheduler), token: () => "t", storeFailed: () => undefined };
  new Marks(store, runtime).add("claim", policy, scheduler.now);
  await scheduler.run(scheduler.sleep(3 * policy.window));
  expect(saved).toEqual([answerKeyOf("claim")]);
});
