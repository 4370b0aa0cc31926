import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { headlineOf } from "../../src/tools/report/report.ts";
import { answers, held } from "../support/api.ts";
import { open } from "../support/client.ts";
import { guarded } from "../support/gateway.ts";
import { inventory, reported } from "./journal.ts";
import { newId, observed } from "./traffic.ts";

const body = (id, status = 201) => answers(status, { id });
const at = (location, status = 201) => answers(status, "", { location });
const EVIDENCE = /,"arrived_at":.*(?=}$)/gm;

describe.each([
  ["a journal", (text) => text],
  ["an older journal", (text) => text.replace(EVIDENCE, "")],
])("in %s", (age, aged) => {
  const isOld = age !== "a journal";
  // biome-ignore format: one case a row
  test.each([
    ["one id in a body and a Location", body(41), at("/orders/41", 200), "idempotent", []],
    ["the same by a redirect", body(41), at("/orders/41.json", 303), "unobserved", []],
    ["a resource's name and its Location", body("shops/1/orders/41"), at("/orders/41"), "unobserved", []],
    ["an id, and a slug for the same record", body(41), at("/orders/tea-for-two", 200), "none", []],
    ["an id, and a redirect to the record's number", body(105), at("/orders/3", 303), "none", []],
    ["two ids in a body and a Location", body(41), at("/orders/42"), "none", [[41, "42"]]],
    ["two slugs", at("/orders/tea"), at("/orders/tea-again"), "none", [["tea", "tea-again"]]],
    ["a page of thanks", at("/thanks", 303), at("/thanks", 303), "none", []],
    ["two pages", at("/thanks", 303), at("/already-ordered", 303), "none", []],
    ["a redirect to the buyer's page", at("/users/42", 303), at("/users/42", 303), "none", []],
    ["two redirects to records", at("/orders/1", 303), at("/orders/2", 303), "none", [["1", "2"]]],
    ["two jobs' status", at("/exports/7/status", 202), at("/exports/8/status", 202), "none", isOld ? [] : [["7", "8"]]],
    ["one job's status", at("/exports/7/status", 202), at("/exports/7/status", 202), isOld ? "none" : "unobserved", []],
  ])("%s", async (_name, first, second, guard, pairs) => {
    const key = newId();
    const { journal } = await observed(async (on) => {
      for (const answer of [first, second]) await on("/orders").answeredBy(answer, key);
    });
    const [route] = (await reported(aged(journal))).routes;
    expect([route.guard, route.pairs]).toEqual([guard, pairs]);
    expect(route.cleanup.map(({ keep, extra }) => [extra, keep])).toEqual(pairs);
    expect(route.retried).toHaveLength(guard === "none" && pairs.length === 0 ? 1 : 0);
  });

  test("logins, searches and git fetches are no risk, and get no mode", async () => {
    const git = { headers: { "content-type": "application/x-git-upload-pack-request" } };
    const { journal } = await observed(
      async (on) => {
        for (const path of [
          "/login",
          "/oauth/token",
          "/sessions",
          "/products/search",
          "/a.git/git-upload-pack",
        ])
          for (const _ of [1, 2])
            await on(path, { password: "p" }).answeredBy(answers(200), path.includes("git") ? git : {});
      },
      { routes: [{ match: "POST /*", recognize: !isOld }].slice(0, Number(isOld)) },
    );
    const report = await reported(aged(journal));
    expect([report.lines, report.routes, parse(report.suggestedConfig).routes]).toEqual([10, [], []]);
  });

  test("a commit, a reset and an accepted retry lead the report, and the retry's record is not to be deleted", async () => {
    const { journal } = await observed(async (on) => {
      await on("/refunds").reset();
      await on("/refunds").post();
    });
    expect(headlineOf(await inventory(aged(journal)))).toBe("The API accepted 1 retry after a lost answer");
    expect((await reported(aged(journal))).routes).toMatchObject([
      {
        retried: [{ path: "/refunds", first: null, retry: 2, evidence: "the first answer was lost" }],
        cleanup: [],
      },
    ]);
  });

  test("an equal write after an answer is never offered for cleaning up", async () => {
    const { journal } = await observed(async (on) => {
      for (const _ of [1, 2]) await on("/coffees").post();
    });
    expect((await reported(aged(journal))).routes).toMatchObject([
      { cleanup: [], unclear: [{ first: 1, second: 2 }] },
    ]);
    expect((await reported(spaced(aged(journal), 30_000))).routes).toMatchObject([
      { cleanup: [], pairs: [[1, 2]], cases: isOld ? { unclear: 1 } : { meant: 1 } },
    ]);
  });
});

test("the record to keep is the one whose id the caller got", async () => {
  const { report } = await observed(async (on) => {
    await on("/orders/9/items").hangUp();
    await on("/orders/9/items").post();
  });
  expect(report.routes[0].cleanup).toEqual([
    {
      path: "/orders/9/items",
      keep: 2,
      extra: 1,
      times: [expect.any(String), expect.any(String)],
      evidence: "the first answer was lost",
    },
  ]);
});

/** The report's limits of time must not depend on how fast this machine is. */
const spaced = (journal, ms) =>
  journal
    .trim()
    .split("\n")
    .map((line, n) => JSON.stringify({ ...JSON.parse(line), time: new Date(n * ms).toJSON(), ms: 0 }));

test.each([
  ["a new id", newId, () => ({ n: 1 }), "same content, new request id", { newRequestId: "duplicate" }],
  [
    "a new timestamp",
    () => ({}),
    (n) => ({ n: 1, sent_at: n }),
    "only a timestamp differs",
    { ignore: ["/sent_at"] },
  ],
])(
  "a quick retry with %s cannot be told from a new write",
  async (_name, options, content, evidence, option) => {
    const { journal } = await observed(async (on) => {
      for (const n of [1, 2]) await on("/orders", content(n)).post(options());
    });
    const { routes, suggestedConfig } = await reported(spaced(journal, 50));
    expect(routes).toMatchObject([{ cleanup: [], unclear: [{ first: 1, second: 2, evidence }] }]);
    expect(parse(suggestedConfig).routes).toEqual([{ match: "POST /orders", mode: "enforce" }]);
    expect(parse(suggestedConfig.replace(/# (?=ignore|newRequestId)/g, "")).routes).toMatchObject([option]);
    expect((await reported(spaced(journal, 30_000))).routes[0].unclear).toEqual([]);
  },
);

test("the same id with a new timestamp is an evident retry", async () => {
  const key = newId();
  const { report } = await observed(async (on) => {
    for (const n of [1, 2]) await on("/orders", { n: 1, sentAt: `09:00:0${n}` }).post(key);
  });
  expect(report.routes).toMatchObject([{ duplicates: 1, mismatches: 1, cleanup: [{ keep: 2, extra: 1 }] }]);
  expect(parse(report.suggestedConfig).routes).toMatchObject([{ mode: "enforce" }]);
});

test.each([
  ["DELETE", "/orders/7/items/1", 0],
  ["DELETE", "/orders/7/items/2", 0],
  ["DELETE", "/orders/7/items?id=2", 0],
  ["DELETE", "/items/2", 0],
  ["DELETE", "/orders/7", 0],
  ["POST", "/orders/7/items/1/cancel", 0],
  ["DELETE", "/orders/8/items/2", 1],
  ["DELETE", "/orders/2", 1],
])("after %s %s, %i pairs are left to clean up", async (method, target, left) => {
  const key = newId();
  const { report } = await observed(async (on) => {
    const { post, send } = on("/orders/7/items");
    for (const _ of [1, 2]) await post(key);
    await send(method, target);
  });
  const [{ pairs, cleanup, cases }] = report.routes;
  expect([pairs.length, cleanup.length, cases.cleanup, cases.deleted]).toEqual([left, left, left, 1 - left]);
});

test("a caller that does not read its answer still gets its line, which leaves the delivery open", async () => {
  const { api, gate } = await guarded({}, { observe: true });
  const rest = held(({ response }) => response.end("}"));
  api.next((exchange) => {
    exchange.response.writeHead(201, { "content-length": 2 ** 23 + 1 }).write(Buffer.alloc(2 ** 23, " "));
    return rest(exchange);
  });
  const request = open(gate.url, "POST", "/exports").on("response", (response) =>
    response.on("error", () => undefined),
  );
  request.end("{}");
  const [line] = await gate.journal(1);
  request.destroy();
  expect([typeof line.arrived_at, "answered_at" in line]).toEqual(["number", false]);
});
