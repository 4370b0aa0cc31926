import { randomUUID } from "node:crypto";
import { describe, expect, inject, test } from "vitest";
import { hasChromium, pageWith } from "../browser/chromium.ts";
import { ADMIN, TOKEN } from "../support/admin.ts";
import { answers, held, resets } from "../support/api.ts";
import { guarded } from "../support/gateway.ts";

const postgresUrl = inject("postgresUrl");

/** The page's width, and whether the writes go through a second gateway on one Postgres. */
const SETUPS = [
  ["a phone", 360, false],
  ...(postgresUrl ? [["a desktop, with two gateways on Postgres", 1280, true]] : []),
];

describe.runIf(hasChromium).each(SETUPS)("on %s", (_name, width, onPostgres) => {
  /** The API loses every answer unless it is told otherwise. */
  async function start(defaults = {}) {
    const store = onPostgres ? { store: `${postgresUrl}?schema=${randomUUID()}` } : {};
    const { api, gate, another } = await guarded(
      { breaker: false, ...defaults },
      { ...ADMIN, ...store },
      { usually: resets },
    );
    const other = onPostgres ? await another() : gate;
    const page = await pageWith("writegate/key");
    const questions = [];
    page.on("dialog", (dialog) => questions.push(dialog.message()) && dialog.accept());
    await page.setViewportSize({ width, height: 800 });
    return {
      api,
      gate,
      other,
      page,
      questions,
      open: () => page.goto(`${gate.admin.url}/#token=${TOKEN}`),
      send: (id, path = "/refunds", to = other) => to.post(path, { id }, { id }),
      texts: (selector) => expect.poll(() => page.locator(selector).allTextContents()),
      press: (name) => page.getByRole("button", { name, exact: true }).click(),
      unknown: async () =>
        (await other.admin.list({ outcome: "unknown" })).map((write) => write.request_id).sort(),
    };
  }

  test("an incident over five routes is readable, and stays one when the route of its oldest write is settled", async () => {
    const { page, open, send, texts, press } = await start();
    for (const name of ["first", "refunds", "payouts", "orders", "subscriptions-with-a-long-name"])
      for (const n of [1, 2]) await send(`${name}-${n}`, `/${name}`);
    await open();
    await texts("#incidents strong").toEqual(["10 writes"]);

    for (const each of [360, 600, 830, 1000, 1280, width]) {
      await page.setViewportSize({ width: each, height: 800 });
      const boxes = await page.locator("#incidents :is(button, select)").evaluateAll((all) =>
        all.map((control) => ({
          ...control.getBoundingClientRect().toJSON(),
          isCut: control.scrollWidth > control.clientWidth,
        })),
      );
      const overlap = (a, b) =>
        a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
      expect([boxes.length, await page.evaluate(() => document.documentElement.scrollWidth)]).toEqual([
        4,
        each,
      ]);
      expect(
        boxes.filter(
          (box) => box.isCut || box.left < 0 || box.right > each || boxes.some((b) => overlap(box, b)),
        ),
      ).toEqual([]);
    }

    await page.getByLabel("Routes to settle").selectOption("POST /first");
    await press("None applied");
    await texts("#incidents strong").toEqual(["8 writes"]);
    await texts("#incidents .result").toEqual(["Recorded 2 writes as not applied."]);
    await page.getByLabel("Routes to settle").selectOption("");
    await press("None applied");
    await texts("#incidents .result").toEqual(["Recorded 8 writes as not applied. Dismiss"]);
    await texts("#incidents button:visible").toEqual(["Dismiss"]);
  });

  test("a ruling settles the writes that were confirmed: one of two routes that differ in case, or all but the timeouts", async () => {
    const { api, page, open, send, texts, press, questions, unknown } = await start();
    for (const id of ["a1", "a2"]) await send(id, "/payouts");
    for (const id of ["B1", "B2"]) await send(id, "/Payouts");
    api.next(answers(504), answers(503));
    for (const id of ["slow", "down"]) await send(id);
    await open();
    await page.getByLabel("Routes to settle").selectOption("POST /payouts");
    await press("None applied");
    await texts("#incidents strong").toEqual(["4 writes"]);
    expect(await unknown()).toEqual(["B1", "B2", "down", "slow"]);

    await page.getByLabel("Routes to settle").selectOption("");
    await page.getByLabel("upstream: status 504").uncheck();
    await press("Show them");
    await texts("#writes li").toHaveLength(3);
    await press("None applied");
    await texts("#incidents .result").toEqual([expect.stringContaining("Recorded 3 writes")]);
    expect(await unknown()).toEqual(["slow"]);
    expect(questions.map((text) => text.split(" as ")[0])).toEqual(["Record 2 writes", "Record 3 writes"]);
    expect(questions[1]).not.toContain("504");
  });

  test("a search has the exact match first, and finds a write that becomes unknown while it is open", async () => {
    const { page, open, send, texts } = await start();
    for (const id of ["w-7", ...Array.from({ length: 10 }, (_, n) => `w-7${n}`)]) await send(id);
    await open();
    await page.getByLabel("Find a write").fill("w-7");
    await texts("#writes-note").toEqual([expect.stringContaining("More writes match")]);
    await texts("#writes li:nth-child(-n + 2) .faint code").toEqual(["w-7", "w-79"]);

    await page.getByLabel("Find a write").fill("later");
    await texts("#writes-note").toEqual([expect.stringContaining("Found no")]);
    await send("later-1");
    await texts("#writes .faint code").toEqual(["later-1"]);
    await texts("#writes-note").toEqual([""]);
  });

  test("thirty writes that time out count as unknown once no late answer settles them", async () => {
    const { api, gate, open, send, texts } = await start({ timeout: "2s" });
    const [fails, succeeds] = [held(resets), held()];
    api.next(...Array(30).fill(fails), succeeds);
    // A console counts the requests of its own gateway.
    await Promise.all(Array.from({ length: 31 }, (_, n) => send(`K${n}`, "/refunds", gate)));
    await open();
    const counts = "#totals .total:first-of-type, #totals .unknown, #totals .timeout";
    await texts(counts).toEqual(["31", "0 became unknown", "31 timed out", "0", "0"]);
    for (const answer of [fails, succeeds]) answer.release();
    await texts(counts).toEqual(["31", "30 became unknown", "1 timed out", "0", "0"]);
    await texts("#routes td:is(:nth-child(3), :nth-child(6))").toEqual(["31", "30"]);
    expect(await gate.journal(31)).toHaveLength(31);
    expect(Object.keys(await gate.admin.metrics()).join()).not.toContain("became_unknown");
  });

  test("adding the id keeps the status and the body of a ruling, and two forms are compared by their fields", async () => {
    const { other, page, open, send, texts, press } = await start();
    await send("K1");
    await other.admin.resolve((await other.admin.list())[0], {
      outcome: "applied",
      status: 201,
      body: { state: "paid" },
    });
    await open();
    await page.getByLabel("Find a write").fill("K1");
    await page.getByLabel("The API's id").fill("7");
    await press("Add the id");
    await texts("#writes .result.good").toHaveLength(1);
    expect(await send("K1")).toMatchObject({ status: 201, body: { state: "paid" } });
    expect(await other.admin.list()).toMatchObject([{ id: 7 }]);

    await page.getByLabel("Content type").fill("application/x-www-form-urlencoded");
    await page.getByLabel("Body A").fill("item=tea&count=2");
    await page.getByLabel("Body B").fill("count=2&item=tea");
    await texts("#comparison p").toEqual([
      expect.stringMatching(/^Equal keys The forms have the same fields/),
    ]);
  });
});

test.runIf(hasChromium)("a link may bring a token with escapes, or without them", async () => {
  const token = 'a+b/c="<d>"&50%';
  const { gate } = await guarded({}, { admin: { ...ADMIN.admin, token } });
  const page = await pageWith("writegate/key");
  for (const spelling of [encodeURIComponent(token), token]) {
    await page.goto(`${gate.admin.url}/#token=${spelling}`);
    await expect.poll(() => page.textContent("#health")).toBe("ready");
    await page.evaluate(() => sessionStorage.clear());
    await page.goto("about:blank");
  }
});
