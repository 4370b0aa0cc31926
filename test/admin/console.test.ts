import { describe, expect, test } from "vitest";
import { hasChromium, pageWith } from "../browser/chromium.ts";
import { ADMIN, TOKEN } from "../support/admin.ts";
import { answers, resets } from "../support/api.ts";
import { guarded } from "../support/gateway.ts";

const MARKUP = "<img/src=x/onerror=alert()>";
const newPage = () => pageWith("writegate/key");

describe.runIf(hasChromium)("in Chromium", () => {
  test("an operator signs in, reads the counts, settles writes and compares bodies", async () => {
    const { api, gate } = await guarded({}, ADMIN);
    api.next(resets, answers(500), answers(201, { id: MARKUP }));
    const send = (path, id) => gate.post(path, { n: 1 }, { id });
    for (const [path, id] of [["/a", "K1"], [`/${MARKUP}`, MARKUP], ["/c", "K3"], ["/c"], ["/c"]])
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

    await texts("#totals dd").toEqual(["1", "0", "2", "0", "2", "0"]);
    expect(await page.locator(".bar > .duplicate").first().isVisible()).toBe(true);
    await texts("#routes td:first-child").toEqual(["POST /c", "POST /a", `POST /${MARKUP}`]);
    await texts("#writes li").toEqual([
      expect.stringContaining(MARKUP),
      expect.stringContaining("network: ECONNRESET"),
    ]);

    // What is being typed, and the focus, outlast the arrival of another write.
    const first = page.locator("#writes li", { hasText: "K1" });
    await first.getByRole("textbox").fill("90071992");
    api.next(resets);
    await send("/d", "K4");
    await texts("#writes li").toHaveLength(3);
    await page.keyboard.type("54740993");
    page.once("dialog", (dialog) => dialog.accept());
    await page.keyboard.press("Enter");
    await texts("#writes li").toHaveLength(2);
    expect((await send("/a", "K1")).text).toContain('"id":9007199254740993');

    const notApplied = (hasText) => page.locator("#writes li", { hasText }).getByText("Not applied").click();
    page.once("dialog", (dialog) => dialog.dismiss());
    await notApplied("K4");
    page.once("dialog", (dialog) => dialog.accept());
    await notApplied(MARKUP);
    await texts("#writes li").toEqual([expect.stringContaining("K4")]);
    expect([(await send(`/${MARKUP}`, MARKUP)).status, (await send("/d", "K4")).status]).toEqual([201, 409]);

    for (const [find, shown] of [
      ["K1", "id 9007199254740993"],
      ["K3", MARKUP],
    ]) {
      await page.getByLabel("Find a write").fill(find);
      await page.keyboard.press("Enter");
      await texts("#writes li").toEqual([expect.stringContaining(shown)]);
    }

    await texts("#comparison p").toEqual([expect.stringMatching(/^Equal keys .*null/)]);
    await page.getByLabel("Body B").fill(JSON.stringify({ order: MARKUP, cents: 500 }));
    await texts("#comparison td").toEqual(["/order", "41", `"${MARKUP}"`]);
    expect([await page.locator("main img").count(), faults]).toEqual([0, []]);
  });

  test("a link brings the token, the queue has pages, and a gateway that is gone shows", async () => {
    const { gate } = await guarded({}, ADMIN, { usually: resets });
    for (let row = 0; row < 12; row++) await gate.post("/rows", { row });
    const page = await newPage();
    await page.setViewportSize({ width: 380, height: 800 });
    await page.goto(`${gate.admin.url}/#token=${TOKEN}`);
    const rows = () => page.locator("#writes li").count();

    await expect.poll(() => page.title()).toBe("(12) writegate");
    expect([page.url(), await rows()]).toEqual([`${gate.admin.url}/`, 10]);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(380);
    await page.getByRole("button", { name: "Older" }).click();
    await expect.poll(rows).toBe(2);

    await gate.close();
    await page.getByLabel("1 hour").check();
    await expect.poll(() => page.textContent("#health")).toBe("The gateway does not answer.");
  });
});
