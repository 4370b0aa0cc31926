import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { loaded, uncommented } from "../routes/load.ts";
import { json } from "../support/api.ts";
import { newId, observed, replayed } from "./traffic.ts";

const inTurn = async (...steps) => {
  for (const step of steps) await step();
};
const twice = (step) => inTurn(step, step);
const under = (token, more) => ({ token, ...more });
const SDK_RETRY = { headers: { "x-stainless-retry-count": "1" } };

/** What callers do, how many writes they mean by it, and the cases that the report is to find. */
// biome-ignore format: one case a row
const STORIES = {
  "one write": [({ post }) => post(), 1, {}],
  "the same write twice, on purpose": [({ post }) => twice(post), 2, { meant: 1 }],
  "a retry with the same id": [({ post }, key) => twice(() => post(key)), 1, { cleanup: 1 }],
  "a retry after hanging up": [({ hangUp, post }) => inTurn(hangUp, post), 1, { cleanup: 1 }],
  "a write, and a repeat that is retried": [({ hangUp, post }) => inTurn(post, hangUp, post), 2, { meant: 1, cleanup: 1 }],
  "a retry, and then a repeat": [({ hangUp, post }) => inTurn(hangUp, post, post), 2, { cleanup: 1, meant: 1 }],
  "a retry while the first is in flight": [({ overlapping }) => overlapping(), 1, { cleanup: 1 }],
  "a retry that says so": [({ post }) => inTurn(post, () => post(SDK_RETRY)), 1, { cleanup: 1 }],
  "a commit, a reset and a retry": [({ reset, post }) => inTurn(reset, post), 1, { retried: 1 }],
  "the same with an id": [({ reset, post }, key) => inTurn(() => reset(key), () => post(key)), 1, { retried: 1 }],
  "a retry under a refreshed token": [({ post }, key) => inTurn(() => post(key), () => post(under("fresh", key))), 1, { cleanup: 1 }],
  "a retry after a 429": [({ refusedWith, post }) => inTurn(() => refusedWith(429), post), 1, {}],
  "a retry after a 503": [({ refusedWith, post }) => inTurn(() => refusedWith(503), post), 1, { retried: 1 }],
  "three voters": [({ post }) => inTurn(...["a", "b", "c"].map((token) => () => post(under(token)))), 3, {}],
  "two guests who each open a cart": [({ post }) => twice(() => post(under(null), {})), 2, { meant: 1 }],
  "malformed JSON that the API takes": [({ post }) => post({}, "{yes}"), 1, {}],
};

/** In these, only an option that weakens the route's guard keeps every write. */
// biome-ignore format: one case a row
const AWKWARD = {
  "one id for different writes": [({ post }, key) => inTurn(() => post(key), () => post(key, { other: 1 })), 2, { unclear: 1 }],
  "an id that is too long": [({ post }) => post({ id: "k".repeat(300) }), 1, {}],
  "a job that runs again after it failed": [({ reset, post }) => inTurn(reset, post, post, post), 4, { retried: 1, meant: 2 }],
  "beacons, which wait for no answer": [({ hangUp }) => inTurn(hangUp, hangUp, hangUp), 3, { unclear: 2 }],
};

describe.each(["strict", "transparent"])("observed under %s", (preset) => {
  test.each(Object.entries({ ...STORIES, ...AWKWARD }))("%s", async (_name, [story, meant, cases]) => {
    const key = newId();
    const traffic = (on) => story(on("/orders"), key);
    const { report } = await observed(traffic, { preset });
    expect(report.routes[0].cases).toEqual({
      cleanup: 0,
      retried: 0,
      unclear: 0,
      meant: 0,
      deleted: 0,
      ...cases,
    });
    expect(loaded(uncommented(report.suggestedConfig)).preset).toBe("transparent");
    expect((await replayed(traffic, report)).rows).toBe(meant);
  });

  test("strict is named for a route whose repeats made second records, and not for a query", async () => {
    const traffic = (on) => inTurn(...["/orders", "/sql/query"].map((path) => () => twice(on(path).post)));
    const { report } = await observed(traffic, { preset });
    expect(parse(uncommented(report.suggestedConfig)).routes).toEqual([
      { match: "POST /orders", mode: "enforce", preset: "strict" },
    ]);
  });

  test("a short id under a refreshed token is still stopped, and is not offered for cleaning up", async () => {
    const traffic = (on) =>
      inTurn(...["old", "fresh"].map((token) => () => on("/orders").post({ token, id: "K1" })));
    const { report } = await observed(traffic, { preset });
    expect(report.routes).toMatchObject([{ cleanup: [], unclear: [{ first: 1, second: 2 }] }]);
    expect((await replayed(traffic, report)).rows).toBe(1);
  });
});

test.each([1, 2, 3])(
  "in any mix, no meant write is lost, and no retry runs on a route without awkward ones (%i)",
  async (seed) => {
    const { "a retry after a 503": _, "a retry after a 429": __, ...storing } = STORIES;
    const steps = fc.sample(
      fc.tuple(fc.constantFrom(...Object.values(storing)), fc.constantFrom("/a", "/b", "/c")),
      { seed, numRuns: 24 },
    );
    for (const story of Object.values(AWKWARD)) steps.push([story, "/c"]);
    const keys = steps.map(newId);
    const traffic = async (on) => {
      for (const [at, [[story], path]] of steps.entries()) await story(on(`${path}/${at}/notes`), keys[at]);
    };
    const before = await observed(traffic);
    const after = await replayed(traffic, before.report);
    expect(after.rows).toBeLessThan(before.rows);
    for (const [at, [[, meant], path]] of steps.entries()) {
      const rows = after.rowsAt(`${path}/${at}/notes`);
      expect(path === "/c" ? Math.min(rows, meant) : rows).toBe(meant);
    }
  },
);

test.each([
  ["a checkpoint", "/vms/7/checkpoint", ({ post }) => twice(post)],
  ["a rename there and back", "/vms/7/rename", ({ post }) => inTurn(post, () => post({}, { n: 2 }), post)],
])("%s, made again on purpose and answered with one id, is kept", async (_name, path, story) => {
  const api = { usually: ({ response }) => json(response, 200, { id: 7 }) };
  const traffic = (on) => story(on(path));
  const before = await observed(traffic, {}, api);
  expect(before.report.routes).toMatchObject([{ guard: "none", cases: { meant: 1 }, cleanup: [] }]);
  expect((await replayed(traffic, before.report, api)).rows).toBe(before.rows);
});

test("a route whose repeats the API refuses gets strict, until it accepts one", async () => {
  const refusing = ({ post, refusedWith }) => inTurn(post, () => refusedWith(409));
  const { report } = await observed(async (on) => {
    await refusing(on("/names"));
    await refusing(on("/seats"));
    await on("/seats").post();
  });
  const presetsIn = (yaml) => parse(yaml).routes.map(({ match, preset }) => [match, preset]);
  expect(presetsIn(report.suggestedConfig)).toEqual([
    ["POST /names", "strict"],
    ["POST /seats", undefined],
  ]);
  expect(presetsIn(uncommented(report.suggestedConfig))[1]).toEqual(["POST /seats", "strict"]);
});

test.each([
  ["strict", false],
  ["transparent", true],
])("the API gets the Host that it got under %s", async (preset, kept) => {
  const traffic = (on) => on("/orders").post({ headers: { host: "shop.example" } });
  const { report } = await observed(traffic, { preset });
  const hosts = [];
  const usually = ({ request, response }) => json(response, 201, { id: hosts.push(request.headers.host) });
  await replayed(traffic, report, { usually });
  expect(hosts.map((host) => host === "shop.example")).toEqual([kept]);
});
