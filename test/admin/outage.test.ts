import { randomUUID } from "node:crypto";
import { describe, expect, inject, test } from "vitest";
import { hasChromium, pageWith } from "../browser/chromium.ts";
import { ADMIN, TOKEN } from "../support/admin.ts";
import { answers, hangs, resets } from "../support/api.ts";
import { guarded } from "../support/gateway.ts";
import { writegate } from "../support/process.ts";

const STORES = {
  SQLite: {},
  Redis: inject("redisUrls") && { store: `${inject("redisUrls").redis}?prefix=NAME:` },
  Postgres: inject("postgresUrl") && { store: `${inject("postgresUrl")}?schema=NAME` },
};

async function consoleOf({ admin }) {
  const page = await pageWith("writegate/key");
  page.on("dialog", (dialog) => dialog.accept());
  await page.goto(`${admin.url}/#token=${TOKEN}`);
  return {
    page,
    text: (selector) => expect.poll(() => page.locator(selector).allTextContents().then(String)),
  };
}

describe.runIf(hasChromium).each(Object.keys(STORES).filter((name) => STORES[name]))(
  "the console on %s",
  (name) => {
    /** The writes go through `other`, which on SQLite is the gateway itself. */
    async function start(defaults, usually) {
      const store = STORES[name].store ? { store: STORES[name].store.replace("NAME", randomUUID()) } : {};
      const rig = await guarded(defaults, { ...ADMIN, ...store }, { usually });
      return { ...rig, other: name === "SQLite" ? rig.gate : await rig.another() };
    }

    test("shows an open breaker, and the writes that it refused", async () => {
      const { gate } = await start({}, answers(503));
      const { text } = await consoleOf(gate);
      await text("#health").toBe("ready");
      let n = 0;
      await expect
        .poll(async () => (await gate.post("/orders", { n: n++ })).body.reason)
        .toBe("upstream_unavailable");
      await text("#health.fault").toBe("refusing writes");
      await text("#trouble").toMatch(/The breaker for http:\/\/127\S+ is open/);
      await text("#totals .unsent, #totals .other").toBe("1 while the API was down,0 other");
    });

    test("shows the writes that a hanging API has not answered", async () => {
      const { gate, other } = await start({ timeout: "300ms", breaker: false }, hangs);
      const all = await Promise.all(
        Array.from({ length: 12 }, (_, n) => other.post("/orders", { n }, { id: `K${n}` })),
      );
      expect(new Set(all.map(({ status }) => status))).toEqual(new Set([504]));
      const { page, text } = await consoleOf(gate);
      await text("#health.fault").toBe("the API is slow");
      await text("#trouble").toMatch(
        /^12 writes timed out and may still be applied.*POST \/orders K\d+ sent .*(UTC|GMT|[A-Z]{3})/,
      );
      await text("#writes-note").toContain("may still be answered");
      expect(await page.textContent("#totals .unknown")).toBe("0 became unknown");
    });

    test("has a mixed outage as one incident, which keeps the focus, and is settled by route or in one decision", async () => {
      const faults = [answers(502), answers(503), resets];
      const { gate, other } = await start({ breaker: false }, (exchange) =>
        faults[exchange.id % 3](exchange),
      );
      const paths = ["/refunds", "/refunds", "/mail", "/shops/shop-ab/orders", "/shops/shop-cd/orders"];
      let sent = 0;
      const fail = async () => {
        for (const path of paths) await [gate, other][sent % 2].post(path, { n: sent }, { id: `K${sent++}` });
      };
      await fail();
      const { page, text } = await consoleOf(gate);
      const button = (label) => page.locator("#incidents").getByRole("button", { name: label });
      await text("#incidents strong").toBe("5 writes");
      await button("None applied").focus();
      await fail();
      await text("#incidents strong").toBe("10 writes");
      expect(await page.evaluate(() => document.activeElement.textContent)).toBe("None applied");

      await page.locator("#writes li", { hasText: "K9" }).getByLabel("The API's id").fill("half typed");
      await page.getByLabel("Routes to settle").selectOption("POST /mail");
      await button("All applied").click();
      await text("#incidents strong").toBe("8 writes");
      await page.getByLabel("Routes to settle").selectOption("");
      await button("None applied").click();
      await text("#incidents .result").toContain("Recorded 8 writes as not applied");
      await expect.poll(() => page.locator("#writes fieldset:visible").count()).toBe(0);
      expect((await other.admin.list()).map(({ outcome, resource }) => `${outcome} ${resource}`)).toEqual(
        Array(2).fill("applied /mail"),
      );
    });

    test("follows a write that it has found, when that is settled elsewhere", async () => {
      const { gate, other } = await start({}, resets);
      await other.post("/refunds", { n: 1 }, { id: "K1" });
      await other.post("/refunds", { n: 1 }, { id: "K1" });
      const { page, text } = await consoleOf(other);
      await text("#totals .held").toBe("1 held retry");
      await page.getByLabel("Find a write").fill("K1");
      await text("#writes-title").toBe("Writes found");
      await text("#writes .outcome").toContain("network");
      await gate.admin.resolve((await gate.admin.list())[0], { outcome: "applied", id: 7 });
      await text("#writes .outcome").toBe("applied, id 7");
    });
  },
);

test("an operator gives the status and the body that retries get", async () => {
  const { api, gate } = await guarded({}, ADMIN, { usually: resets });
  const send = (id) => gate.post("/refunds", { id }, { id });
  const resolve = (...args) =>
    writegate(["writes", "resolve", ...args, "--admin", gate.admin.url], {
      env: { WRITEGATE_ADMIN_TOKEN: TOKEN },
    });
  for (const id of ["K1", "K2"]) await send(id);
  expect(
    (await resolve("K1", "--applied", "--status", "201", "--body", '{"id":9007199254740993,"to":"é"}')).code,
  ).toBe(0);
  const { status, text } = await send("K1");
  expect([status, text]).toEqual([201, '{"id":9007199254740993,"to":"é","replayed":true}']);
  expect((await gate.admin.list({ find: "K1" }))[0].id_json).toBe("9007199254740993");
  for (const [args, message] of [
    [["--applied", "--status", "500"], "from 200 to 299"],
    [["--applied", "--body", "{id:1}"], "use JSON"],
    [["--applied", "--body", '{"access_token":"abc"}'], "needs storeKey"],
    [["--not-applied", "--status", "200"], "go with --applied"],
  ])
    expect((await resolve("K2", ...args)).stderr).toContain(message);
  expect([(await send("K2")).body.reason, api.writes.length]).toEqual(["outcome_unknown", 2]);
});

test("a refusal's line names the write that it met, which its caller is not told", async () => {
  const { gate } = await guarded();
  await gate.post("/refunds", { n: 1 }, { id: "ann-1", token: "ann" });
  const { text } = await gate.post(
    "/refunds",
    { n: 1 },
    { id: "bob-1", token: "bob", headers: { "x-request-id": "lb-7" } },
  );
  await gate.post("/refunds", { n: 2 }, { id: "ann-1", token: "ann" });
  expect(text).not.toContain("ann-1");
  expect(
    (await gate.journal(3)).map(({ verdict, met, x_request_id }) => [verdict, met, x_request_id]),
  ).toEqual([
    ["forwarded", undefined, undefined],
    ["third_party_collision", "ann-1", "lb-7"],
    ["request_id_reused", "ann-1", undefined],
  ]);
});
