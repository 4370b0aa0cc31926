import { describe, expect, test } from "vitest";
import { caveatsOf } from "../../src/tools/report/report.ts";
import { loaded, uncommented } from "../routes/load.ts";
import { json } from "../support/api.ts";
import { inventory } from "./journal.ts";
import { newId, observed } from "./traffic.ts";

const inTurn = async (...steps) => {
  for (const step of steps) await step();
};
const twice = (step) => inTurn(step, step);
const under = (token, more) => ({ token, ...more });
const SDK_RETRY = { headers: { "x-stainless-retry-count": "1" } };

/** What callers do, and the cases that the report is to find. */
// biome-ignore format: one case a row
const STORIES = {
  "one write": [({ post }) => post(), {}],
  "the same write twice, within seconds": [({ post }) => twice(post), { unclear: 1 }],
  "a retry with the same id": [({ post }, key) => twice(() => post(key)), { cleanup: 1 }],
  "a retry after hanging up": [({ hangUp, post }) => inTurn(hangUp, post), { cleanup: 1 }],
  "a write, and a repeat that is retried": [({ hangUp, post }) => inTurn(post, hangUp, post), { unclear: 1, cleanup: 1 }],
  "a retry, and then a repeat": [({ hangUp, post }) => inTurn(hangUp, post, post), { cleanup: 1, unclear: 1 }],
  "a retry while the first is in flight": [({ overlapping }) => overlapping(), { unclear: 1 }],
  "a retry that says so": [({ post }) => inTurn(post, () => post(SDK_RETRY)), { retried: 1 }],
  "a commit, a reset and a retry": [({ reset, post }) => inTurn(reset, post), { retried: 1 }],
  "the same with an id": [({ reset, post }, key) => inTurn(() => reset(key), () => post(key)), { retried: 1 }],
  "a retry under a refreshed token": [({ post }, key) => inTurn(() => post(key), () => post(under("fresh", key))), { cleanup: 1 }],
  "a retry after a 429": [({ refusedWith, post }) => inTurn(() => refusedWith(429), post), {}],
  "a retry after a 503": [({ refusedWith, post }) => inTurn(() => refusedWith(503), post), { retried: 1 }],
  "three voters": [({ post }) => inTurn(...["a", "b", "c"].map((token) => () => post(under(token)))), {}],
  "two guests who each open a cart": [({ post }) => twice(() => post(under(null), {})), { unclear: 1 }],
  "malformed JSON that the API takes": [({ post }) => post({}, "{yes}"), {}],
  "one id for different writes": [({ post }, key) => inTurn(() => post(key), () => post(key, { other: 1 })), { unclear: 1 }],
  "an id that is too long": [({ post }) => post({ id: "k".repeat(300) }), {}],
  "a job that runs again after it failed": [({ reset, post }) => inTurn(reset, post, post, post), { retried: 1, unclear: 2 }],
  "beacons, which wait for no answer": [({ hangUp }) => inTurn(hangUp, hangUp, hangUp), { unclear: 2 }],
};

describe.each(["strict", "transparent"])("observed under %s", (preset) => {
  test.each(Object.entries(STORIES))("%s", async (_name, [story, cases]) => {
    const { report } = await observed((on) => story(on("/orders"), newId()), { preset });
    expect(report.routes[0].cases).toEqual({
      cleanup: 0,
      retried: 0,
      unclear: 0,
      meant: 0,
      deleted: 0,
      ...cases,
    });
    expect(loaded(uncommented(report.suggestedConfig)).routes.length).toBeLessThan(2);
  });

  test("a short id under a refreshed token is not offered for cleaning up", async () => {
    const traffic = (on) =>
      inTurn(...["old", "fresh"].map((token) => () => on("/orders").post({ token, id: "K1" })));
    const { report } = await observed(traffic, { preset });
    expect(report.routes).toMatchObject([{ cleanup: [], unclear: [{ first: 1, second: 2 }] }]);
  });
});

test("a retry that gets its cart's id again does not make its route idempotent", async () => {
  const key = newId();
  const api = { usually: ({ response }) => json(response, 200, { id: "cart_7" }) };
  const { report, journal } = await observed((on) => twice(() => on("/cart/items").post(key)), {}, api);
  expect(report.routes).toMatchObject([{ guard: "unobserved", fates: { sameId: 1 }, cleanup: [] }]);
  expect(caveatsOf(await inventory(journal)).join()).toContain("That proves nothing");
});
