import { describe, expect, test } from "vitest";
import { hasChromium, pageWith } from "../browser/chromium.ts";
import { ADMIN, TOKEN } from "../support/admin.ts";
import { answers, resets } from "../support/api.ts";
import { guarded } from "../support/gateway.ts";

const MARKUP = "<img/src=x/onerror=alert()>";
const newPage = () => pageWith("writegate/key");

/** The console of a gateway whose API loses every answer, after these writes. */
async function withConsole(width, ids, defaults = {}) {
  const rig = await guarded({ breaker: false, ...defaults }, ADMIN, { usually: resets });
  const send = (id, path = `/${id.toLowerCase()}`) => rig.gate.post(path, { id }, { id });
  for (const id of ids) await send(id);
  const page = await newPage();
  page.on("dialog", (dialog) => dialog.accept());
  await page.setViewportSize({ width, height: 800 });
  await page.goto(`${rig.gate.admin.url}/#token=${TOKEN}`);
  const texts = (selector) => expect.poll(() => page.locator(selector).allTextContents());
  await texts("#writes li").toHaveLength(Math.min(ids.length, 10));
  const row = (id) => page.locator("#writes li", { hasText: id });
  const press = (where, name) => where.getByRole("button", { name, exact: true }).click();
  const fits = async () =>
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(width);
  return { ...rig, page, send, texts, row, press, fits };
}

const resultOf = (row) => expect.poll(() => row.locator(".result").allTextContents().then(String));

describe.runIf(hasChromium)("in Chromium", () => {
  test("an operator signs in, reads the counts, settles writes and compares bodies", async () => {
    const { api, gate } = await guarded({}, ADMIN);
    api.next(resets, answers(500), answers(201, { id: MARKUP }));
    const send = (path, id) => gate.post(path, { n: 1 }, { id });
    for (const [path, id] of [
      ["/a", "K1"],
      ["/a", "K1"],
      [`/${MARKUP}`, MARKUP],
      ["/c", "K3"],
      ["/c"],
      ["/c"],
    ])
      await send(path, id);

    const page = await newPage();
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("request", (request) => request.url().startsWith(gate.admin.url) || faults.push(request.url()));
    page.on("console", (message) => /401/.test(message.text()) || faults.push(message.text()));
    const texts = (selector) => expect.poll(() => page.locator(selector).allTextContents());

    const response = await page.goto(gate.admin.url);
    expect(response.headers()["content-security-policy"]).toMatch(/^default-src 'none'; script-src 'self';/);
    await page.getByLabel("admin token").fill("wrong ✓");
    await page.keyboard.press("Enter");
    await texts("#sign-in-fault").toEqual(["The gateway refused that token."]);
    await page.getByLabel("admin token").fill(TOKEN);
    await page.keyboard.press("Enter");

    await texts("#totals dt, #totals .total").toEqual(["Sent", "3", "Replayed", "0", "Refused", "3"]);
    await texts("#totals .unknown, #totals .held").toEqual(["2 became unknown", "1 held retry"]);
    await texts("#unknown-count").toEqual([expect.stringMatching(/^2 unsettled/)]);
    expect(await page.locator(".bar > .duplicate").first().isVisible()).toBe(true);
    await texts("#routes td:first-child").toEqual(["POST /c", "POST /a", `POST /${MARKUP}`]);
    await texts("#writes li").toEqual([
      expect.stringContaining(MARKUP),
      expect.stringContaining("network: ECONNRESET"),
    ]);

    const row = (hasText) => page.locator("#writes li", { hasText });
    page.once("dialog", (dialog) => dialog.dismiss());
    await row("K1").getByText("Not applied").click();
    page.once("dialog", (dialog) => dialog.accept());
    await row(MARKUP).getByText("Not applied").click();
    await resultOf(row(MARKUP)).toContain("Recorded as not applied.");
    expect([(await send(`/${MARKUP}`, MARKUP)).status, (await send("/a", "K1")).status]).toEqual([201, 409]);
    await row(MARKUP).getByText("Dismiss").click();
    await texts("#writes li").toHaveLength(1);

    await page.getByLabel("Find a write").fill("K3");
    await texts("#writes li").toEqual([expect.stringContaining(`id "${MARKUP}"`)]);

    await texts("#comparison p").toEqual([expect.stringMatching(/^Equal keys .*null/)]);
    await page.getByLabel("Body B").fill(JSON.stringify({ order: MARKUP, cents: 500 }));
    await texts("#comparison td").toEqual(["/order", "41", `"${MARKUP}"`]);
    expect([await page.locator("main img").count(), faults]).toEqual([0, []]);
  });

  test("a link brings the token, the queue has pages, and time before the start is not shown as quiet", async () => {
    const ids = Array.from({ length: 12 }, (_, n) => `K${n}`);
    const { gate, another, page, texts, press, fits } = await withConsole(390, ids);
    expect([page.url(), await page.title()]).toEqual([`${gate.admin.url}/`, "(12) writegate"]);
    await fits();
    await press(page, "Older");
    await texts("#writes li").toHaveLength(2);

    await page.goto(`${(await another()).admin.url}/#token=${TOKEN}`);
    await page.getByLabel("24 hours").check();
    await texts(".axis span").toEqual(["24 h ago", "none since the start", "now"]);
    await texts("#uncounted").toEqual([expect.stringContaining("Earlier requests are not counted")]);
  });

  test("an answer that is lost is looked into, and red messages go when the gateway is back", async () => {
    const { gate, page, texts, row, press } = await withConsole(390, ["K1", "K2", "K3"]);
    await page.route("**/resolve", (route) => route.fetch().then(() => route.abort("timedout")));
    await row("K1").getByRole("textbox").fill("7");
    await press(row("K1"), "Applied");
    await resultOf(row("K1")).toContain("Recorded as applied, with the id 7.");
    await press(row("K2"), "Not applied");
    await resultOf(row("K2")).toContain("Recorded as not applied.");

    await page.route("**/api/**", (route) => route.abort("connectionrefused"));
    await row("K3").getByRole("textbox").fill("9");
    await press(row("K3"), "Applied");
    await page.getByLabel("Body B").fill("{}");
    await resultOf(row("K3")).toContain("may have been recorded");
    await texts("#health, #writes-note, #comparison p").toEqual(
      Array(3).fill("The gateway does not answer."),
    );

    await page.unrouteAll();
    await resultOf(row("K3")).toContain("nothing is recorded so far");
    await texts("#comparison strong").toEqual(["Different keys"]);
    await texts("#health, #writes-note").toEqual(["ready", ""]);
    await press(row("K3"), "Applied");
    await resultOf(row("K3")).toContain("with the id 9");
    expect(await gate.admin.list()).toMatchObject([{ id: 9 }, { id: 7 }]);
  });

  test("Enter in an empty field records nothing, and an id can be added and corrected", async () => {
    const { page, send, row, press, texts } = await withConsole(390, ["Refund-41", "Refund-52"]);
    await row("Refund-41").getByRole("textbox").press("Enter");
    await resultOf(row("Refund-41")).toContain("Type the API's id first");
    expect((await send("Refund-41")).body.reason).toBe("outcome_unknown");
    await press(row("Refund-41"), "Applied");
    await resultOf(row("Refund-41")).toContain("with no id");

    await page.getByLabel("Find a write").pressSequentially(" refund-4");
    await texts("#writes li").toEqual([expect.stringContaining("applied, no id")]);
    for (const [shown, id, name] of [
      ["applied, no id", "7", "Add the id"],
      ["applied, id 7", "8", "Correct the id"],
    ]) {
      await row(shown).getByRole("textbox").fill(id);
      await press(row(shown), name);
      await resultOf(row(shown)).toContain(`with the id ${id}`);
    }
    expect((await send("Refund-41")).body.id).toBe(8);
  });

  describe.each([390, 1120])("at %i px", (width) => {
    test("rows stay still while an id is typed, however many writes arrive", async () => {
      const { page, send, row, press, texts } = await withConsole(width, ["K1"]);
      const field = row("K1").getByRole("textbox");
      await field.fill("90071992");
      const before = await field.boundingBox();
      for (let n = 0; n < 12; n++) await send(`New${n}`, "/rows");
      await expect.poll(() => page.title()).toBe("(13) writegate");
      await page.getByRole("button", { name: "Show new writes" }).waitFor();
      expect(await field.boundingBox()).toEqual(before);

      await page.keyboard.type("54740993");
      await press(page, "Show new writes");
      await texts("#writes li").toHaveLength(11);
      await field.press("Enter");
      await resultOf(row("K1")).toContain("with the id 9007199254740993");
      expect((await send("K1")).text).toContain('"id":9007199254740993');
    });

    test("a ruling on an attempt that has been resent is refused, beside its row", async () => {
      const { gate, send, row, press, texts, fits } = await withConsole(width, ["K1"], {
        onUnknown: "resend",
      });
      await row("K1").getByRole("textbox").fill("x");
      await send("K1");
      await press(row("K1"), "Not applied");
      await texts("#writes .result").toEqual([
        "",
        expect.stringMatching(/^Not recorded. This write was last sent/),
      ]);
      expect(await gate.admin.list({ outcome: "unknown" })).toHaveLength(1);
      await fits();
      await press(row("K1"), "Not applied");
      await texts("#writes .result.good").toHaveLength(1);
    });

    test("an incident is reviewed, and one decision settles it", async () => {
      const { api, gate, page, send, texts, press, fits } = await withConsole(width, ["K1"]);
      for (let n = 0; n < 3; n++) {
        api.next(answers(503));
        await send(`Lost${n}`, `/${MARKUP}`);
      }
      await texts("#incidents li").toEqual([
        expect.stringContaining(
          `POST /${MARKUP} (3), POST /k1 (1)upstream: status 503 (3), network: ECONNRESET (1)`,
        ),
      ]);
      await page.getByLabel("Routes to settle").selectOption({ index: 1 });
      await press(page, "Show them");
      await texts("#writes li").toEqual(Array(3).fill(expect.stringContaining("Lost")));
      await fits();
      await press(page, "None applied");
      await resultOf(page.locator("#incidents li").last()).toContain("Recorded 3 writes as not applied.");
      expect(await gate.admin.list()).toMatchObject([{ request_id: "K1" }]);
    });

    test("a difference shows in a long string, in spaces and in line breaks", async () => {
      const { page, texts, fits } = await withConsole(width, []);
      const compare = async (...bodies) => {
        await page.getByLabel("Body A").fill(bodies[0]);
        await page.getByLabel("Body B").fill(bodies[1]);
      };
      const long = (middle) => JSON.stringify({ note: `${"x".repeat(3000)}${middle}${"y".repeat(3000)}` });
      await compare(long("1"), long("2"));
      const excerpt = (middle) => `…${"x".repeat(16)}${middle}${"y".repeat(16)}…`;
      await texts("#comparison td").toEqual(["/note", excerpt("1"), excerpt("2")]);
      await fits();
      await compare('["a b"]', '["a  \u00a0b"]');
      await texts("#comparison mark").toEqual(["", "·\\u{a0}"]);

      await page.getByLabel("Content type").fill("text/plain");
      await compare("a\nb", "");
      await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
      await page.evaluate(() => navigator.clipboard.writeText("a\r\nb"));
      await page.getByLabel("Body B").press("ControlOrMeta+V");
      await texts("#comparison td").toEqual(["(the body)", '"a\\nb"', '"a\\r\\nb"']);
      await compare("c\r\nd", "c\nd");
      await texts("#comparison td").toEqual(["(the body)", '"c\\r\\nd"', '"c\\nd"']);
    });
  });
});
