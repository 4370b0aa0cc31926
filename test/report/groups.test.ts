import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { caveatsOf, headlineOf, unlistedIn } from "../../src/tools/report/report.ts";
import { asText } from "../../src/tools/report/text.ts";
import { loaded, uncommented } from "../routes/load.ts";
import { ADMIN } from "../support/admin.ts";
import { answers, held, json, resets } from "../support/api.ts";
import { open } from "../support/client.ts";
import { guarded } from "../support/gateway.ts";
import { inventory, line, reported } from "./journal.ts";
import { newId, observed } from "./traffic.ts";

const inTurn = async (...steps) => {
  for (const step of steps) await step();
};
const twice = (step) => inTurn(step, step);
const SDK_RETRY = { headers: { "x-stainless-retry-count": "1" } };
const FAILS = answers(500);

/** A group as its list, and for each attempt its id, or `?` if it may be stored, or `no`. */
const summaryOf = ({ list, attempts }) => {
  const marks = attempts.map(({ id, outcome, delivered, content_differs }) =>
    [id ?? (outcome === "unknown" ? "?" : "no"), delivered === false && "lost", content_differs && "differs"]
      .filter(Boolean)
      .join(" "),
  );
  return `${list}: ${marks.join(", ")}`;
};

/** What callers do, the groups that the report is to list, and why. */
// biome-ignore format: one case a row
const STORIES = {
  "one write": [({ post }) => post(), []],
  "the same write twice": [({ post }) => twice(post), ["unsure: 1, 2"], "same content"],
  "a retry with the same id": [({ post }, key) => twice(() => post(key)), ["retried: 1, 2"], "same request id"],
  "a retry after hanging up": [({ hangUp, post }) => inTurn(hangUp, post), ["retried: 1 lost, 2"], "same content, after a lost answer"],
  "a book whose answer is lost, and then a laptop under the same id": [({ hangUp, post }, key) => inTurn(() => hangUp(key), () => post(key, { laptop: 1 })), ["unsure: 1 lost, 2 differs"]],
  "500, delivered, lost": [({ answeredBy, post, hangUp }, key) => inTurn(() => answeredBy(FAILS, key), () => post(key), () => hangUp(key)), ["retried: ?, 2, 3 lost"]],
  "the same with no id": [({ answeredBy, post, hangUp }) => inTurn(() => answeredBy(FAILS), post, hangUp), ["retried: ?, 2, 3 lost"]],
  "500, lost, 201": [({ answeredBy, post, hangUp }) => inTurn(() => answeredBy(FAILS), hangUp, post), ["retried: ?, 2 lost, 3"]],
  "lost, then 500": [({ answeredBy, hangUp }) => inTurn(hangUp, () => answeredBy(FAILS)), ["retried: 1 lost, ?"]],
  "three records, of which one is deleted": [({ post, send }, key) => inTurn(...Array(3).fill(() => post(key)), () => send("DELETE", "/orders/2")), ["retried: 1, 2, 3"]],
  "a retry while the first is in flight": [({ overlapping }) => overlapping(), ["unsure: 1, 2"], "same content, sent before the last was answered"],
  "a retry that says so": [({ post }) => inTurn(post, () => post(SDK_RETRY)), ["retried: 1, 2"], "same content, and a header calls it a retry"],
  "a commit, a reset and a retry": [({ reset, post }) => inTurn(reset, post), ["retried: ? lost, 2"]],
  "a retry under a refreshed token": [({ post }, key) => inTurn(() => post(key), () => post({ ...key, token: "fresh" })), ["retried: 1, 2"], "same request id, other credentials"],
  "the same with a short id, after a lost answer": [({ hangUp, post }) => inTurn(() => hangUp({ id: "K1" }), () => post({ id: "K1", token: "fresh" })), ["retried: 1 lost, 2"]],
  "two callers with one short id": [({ post }) => inTurn(() => post({ id: "1" }), () => post({ id: "1", token: "bob" })), []],
  "equal content under two request ids": [({ hangUp, post }) => inTurn(() => hangUp(newId()), () => post(newId())), ["lookalike: 1 lost, 2"], "same content, new request id"],
  "a lost answer, and equal content under other credentials with no id": [({ hangUp, post }) => inTurn(hangUp, () => post({ token: "fresh" })), ["lookalike: 1 lost, 2"]],
  "a retry after a 429": [({ refusedWith, post }) => inTurn(() => refusedWith(429), post), ["harmless: no, 2"], "same content, after an error"],
  "a duplicate that the API refuses": [({ refusedWith, post }) => inTurn(post, () => refusedWith(409)), ["harmless: 1, no"]],
  "three voters": [({ post }) => inTurn(...["a", "b", "c"].map((token) => () => post({ token }))), []],
  "two visitors at one address": [({ hangUp, post }) => inTurn(() => hangUp({ token: null }), () => post({ token: null })), ["unsure: 1 lost, 2"], "anonymous, so it may be someone else at the same address"],
  "malformed JSON that the API takes": [({ post }) => post({}, "{yes}"), []],
  "an id that is too long": [({ post }) => post({ id: "k".repeat(300) }), []],
  "one request id in two tenants": [({ post }, key) => inTurn(...["a", "b"].map((shop) => () => post({ ...key, headers: { "x-tenant-id": shop } }))), []],
  "a retry with a new timestamp": [({ post }) => inTurn(...[1, 2].map((n) => () => post({}, { n: 1, sent_at: n }))), ["unsure: 1, 2 differs"], "only a timestamp differs"],
};

describe.each(["strict", "transparent"])("observed under %s", (preset) => {
  test.each(Object.entries(STORIES))("%s", async (_name, [story, groups, why]) => {
    const { report } = await observed((on) => story(on("/orders"), newId()), { preset });
    const listed = [...report.groups, ...report.lookalikes];
    expect(listed.map(summaryOf)).toEqual(groups);
    expect(report.groups.map(({ list }) => list)).not.toContain("lookalike");
    if (why) expect(listed[0].why).toBe(why);
    if (report.lookalikes.length > 0) expect(report.suggestedConfig).not.toContain("others: allow");
    expect(loaded(uncommented(report.suggestedConfig)).routes.length).toBeLessThan(2);
  });
});

test("a group has the facts of every attempt, and nothing says which record to keep", async () => {
  const { report } = await observed(async (on) => {
    await on("/orders/9/items", { item: "book" }).hangUp({ id: "K1" });
    await on("/orders/9/items", { item: "laptop" }).post({ id: "K1" });
  });
  const accepted = { time: expect.stringMatching(/^\d{4}-.*Z$/), status: 201, outcome: "applied" };
  expect(report.groups).toEqual([
    {
      route: "POST /orders/:id/items",
      path: "/orders/9/items",
      request_id: "K1",
      minted: false,
      list: "unsure",
      why: "same request id",
      content_differs: true,
      attempts: [
        { ...accepted, id: 1, delivered: false, content: 1, content_differs: false, why: null },
        { ...accepted, id: 2, delivered: true, content: 2, content_differs: true, why: "same request id" },
      ],
    },
  ]);
  expect(JSON.stringify(report)).not.toMatch(/"(keep|extra|cleanup)"/);
});

test("pairs has only records with equal content", async () => {
  const key = newId();
  const { report } = await observed(async (on) => {
    for (const room of [1, 2, 2]) await on("/bookings", { room }).post(key);
  });
  expect([report.routes[0].pairs, report.groups.map(summaryOf)]).toEqual([
    [[2, 3]],
    ["retried: 1, 2 differs, 3 differs"],
  ]);
});

test("a PUT with no request id whose retry gets another id is a group, and earns a window that stops it", async () => {
  const puts = async (settings, usually) => {
    const { api, gate } = await guarded({}, settings, { usually });
    for (const count of [1, 2]) {
      await gate.send("PUT", "/bookings", { room: 7 });
      await gate.journal(count);
    }
    return { rows: api.writes.length, ...(await reported(gate.outputs.journal.text)) };
  };
  const { groups, suggestedConfig } = await puts({ observe: true });
  expect(groups.map(summaryOf)).toEqual(["unsure: 1, 2"]);
  const { routes } = parse(uncommented(suggestedConfig).replace(/^preserveHost.*/m, ""));
  expect(routes).toEqual([{ match: "PUT /bookings", mode: "enforce", window: "5m" }]);
  expect((await puts({ routes })).rows).toBe(1);
  expect((await puts({ observe: true }, answers(200, { id: 7 }))).groups).toEqual([]);
});

test("the routes of POSTs that were taken for logins, reads or git are named, and get no mode", async () => {
  const git = { headers: { "content-type": "application/x-git-upload-pack-request" } };
  const { report, journal } = await observed(async (on) => {
    for (const path of ["/login", "/products/search", "/a.git/git-upload-pack"])
      await twice(() =>
        on(path, { password: "p" }).answeredBy(answers(200), path.includes("git") ? git : {}),
      );
  });
  expect([report.routes, report.groups, parse(report.suggestedConfig).routes]).toEqual([[], [], []]);
  expect(report.noWrites).toEqual([
    { route: "POST /a.git/git-upload-pack", requests: 2, rules: ["git"] },
    { route: "POST /login", requests: 2, rules: ["credentials"] },
    { route: "POST /products/search", requests: 2, rules: ["read"] },
  ]);
  expect(asText(await inventory(journal), false)).toContain("POST /login: 2, taken for logins");
});

test("a POST that looks like a read is still listed if it is retried with a request id", async () => {
  const key = newId();
  const { report } = await observed((on) => twice(() => on("/products/search").post(key)));
  expect(report.groups.map(summaryOf)).toEqual(["retried: 1, 2"]);
});

test("under enforce, a duplicate that was stopped is no attempt, and a ruling says what became of an unknown one", async () => {
  const { api, gate } = await guarded({}, ADMIN);
  const send = (id) => gate.post("/refunds", { id }, { id });
  await twice(() => send("K1"));
  api.next(resets);
  await twice(() => send("K2"));
  await gate.admin.resolve((await gate.admin.list({ find: "K2" }))[0], { outcome: "not-applied" });
  await send("K2");
  await gate.journal(6);
  const report = await inventory(gate.outputs.journal.text);
  expect(headlineOf(report)).toBe("The gateway stopped 2 duplicates");
  expect((await reported(gate.outputs.journal.text)).groups.map(summaryOf)).toEqual(["harmless: no lost, 3"]);
});

test("a first attempt from before the journal began is listed by what its retry's line says of it", async () => {
  const { groups } = await reported([line({ verdict: "replayed", attempt: 2, first_id: 1, id: 2 })]);
  expect(groups).toMatchObject([{ list: "retried", attempts: [{ time: null, id: 1 }, { id: 2 }] }]);
});

test("equal writes that are further apart than the default window are not grouped", async () => {
  const write = (at, id) => line({ at, id, request_id: `minted-${id}`, minted: true });
  const { groups } = await reported([write(0, 1), write(299_000, 2), write(600_000, 3)]);
  expect(groups.map(summaryOf)).toEqual(["unsure: 1, 2"]);
});

test("past the limit of a list, groups are counted, and another route still has its example", async () => {
  const attempts = (resource, request_id, count) =>
    Array.from({ length: count }, (_, n) =>
      line({ resource, request_id, verdict: n ? "replayed" : "forwarded" }),
    );
  const flood = Array.from({ length: 5 }, (_, n) => attempts("/flooded", `K${n}`, 50_000)).flat();
  const report = await inventory([...flood, ...attempts("/quiet", "K9", 2)]);
  expect([report.total.counts.retried, unlistedIn(report)]).toEqual([6, 1]);
  expect(report.groups.map(({ path }) => path)).toContain("/quiet");
});

const body = (id, status = 201) => answers(status, { id });
const at = (location, status = 201) => answers(status, "", { location });

// biome-ignore format: one case a row
test.each([
  ["two ids with one ending", body("INV/2026/001"), body("CRN/2026/001"), "none", [["INV/2026/001", "CRN/2026/001"]]],
  ["two ids that differ in their extension", body("1.json"), body("1.xml"), "none", [["1.json", "1.xml"]]],
  ["two ids that differ in letter case", body("abcdef12"), body("ABCDEF12"), "none", [["abcdef12", "ABCDEF12"]]],
  ["two Locations with one ending", at("/invoices/001"), at("/credits/001"), "none", [["001", "001"]]],
  ["two Locations whose ids have slashes", at("/orders/INV/2026/001"), at("/orders/CRN/2026/001"), "none", [["INV/2026/001", "CRN/2026/001"]]],
  ["one such id in a body and a Location", body("INV/2026/001"), at("/orders/INV/2026/001", 200), "idempotent", []],
  ["a number, and the same as a string", body(41), body("41", 200), "idempotent", []],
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
  ["two jobs' status", at("/exports/7/status", 202), at("/exports/8/status", 202), "none", [["7", "8"]]],
  ["one job's status", at("/exports/7/status", 202), at("/exports/7/status", 202), "unobserved", []],
])("the ids of a write and its retry: %s", async (_name, first, second, guard, pairs) => {
  const key = newId();
  const { report } = await observed(async (on) => {
    for (const answer of [first, second]) await on("/orders").answeredBy(answer, key);
  });
  expect(report.routes).toMatchObject([{ guard, pairs }]);
  expect(report.groups).toMatchObject([{ list: guard === "idempotent" ? "harmless" : "retried" }]);
});

test("a retry that gets its cart's id again does not make its route idempotent", async () => {
  const key = newId();
  const api = { usually: ({ response }) => json(response, 200, { id: "cart_7" }) };
  const { report, journal } = await observed((on) => twice(() => on("/cart/items").post(key)), {}, api);
  expect(report).toMatchObject({ routes: [{ guard: "unobserved" }], groups: [{ list: "retried" }] });
  expect(caveatsOf(await inventory(journal)).join()).toContain("That proves nothing");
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
