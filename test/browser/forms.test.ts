import { chromium } from "playwright-core";
import { describe, expect, onTestFinished, test } from "vitest";
import { json } from "../support/api.ts";
import { guarded } from "../support/gateway.ts";
import { executablePath, hasChromium } from "./chromium.ts";

const MARKUP = `<img src=x onerror="document.title='ran'"></b><script>document.title='ran'</script>`;
const FORM = `<!doctype html><form method="post" action="/orders"><input name="title"><button>Order</button></form>`;

/** A shop that names each order after what was typed, and a person in front of its form. */
async function shopWith({ cookie }) {
  const usually = ({ request, response, body }) => {
    const title = new URLSearchParams(String(body)).get("title");
    const headers = { "Content-Type": "text/html", ...(cookie && { "Set-Cookie": "session=ann" }) };
    if (request.method === "POST") json(response, 303, { id: title }, { Location: "/thanks" });
    else response.writeHead(200, headers).end(request.url === "/" ? FORM : "<h1>Thank you</h1>");
  };
  const rig = await guarded({}, {}, { usually });
  const browser = await chromium.launch({ executablePath });
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  // A request for the icon would take a step of the API's script.
  await page.route("**/favicon.ico", (route) => route.abort());
  await page.goto(rig.gate.url);
  const submit = async (title) => {
    await page.fill("input", title);
    const [response] = await Promise.all([page.waitForNavigation(), page.click("button")]);
    return { status: response.status(), text: await page.innerText("body") };
  };
  return { ...rig, page, submit };
}

describe.runIf(hasChromium)("a form in Chromium", () => {
  test("that is submitted again gets a page, in which the person's text stays text", async () => {
    const { api, page, submit } = await shopWith({ cookie: true });
    expect(await submit(MARKUP)).toEqual({ status: 200, text: "Thank you" });
    await page.goBack();
    const { status, text } = await submit(MARKUP);
    expect([status, await page.title(), await page.innerText("b"), api.writes.length]).toEqual([
      409,
      "This has already been submitted",
      MARKUP,
      1,
    ]);
    expect(await page.locator("img, script").count()).toBe(0);
    expect(text).not.toMatch(/Idempotency|setting|[{}]/);
  });

  test("that a guest submits again gets a page without the first one's reference", async () => {
    const { api, page, submit } = await shopWith({ cookie: false });
    await submit("red-bicycle");
    await page.goBack();
    const { status, text } = await submit("red-bicycle");
    expect([status, text.includes("red-bicycle"), api.writes.length]).toEqual([409, false, 1]);
    expect(text).toContain("If that was you");
  });

  test("gets a page when the API is down, as a link does, while the page's script gets JSON", async () => {
    const { api, gate, page, submit } = await shopWith({ cookie: true });
    const post = () => fetch("/orders", { method: "POST", body: "title=a" }).then((answer) => answer.text());
    await page.evaluate(post);
    expect(JSON.parse(await page.evaluate(post)).reason).toBe("self_duplicate");
    api.stop();
    await expect.poll(async () => (await gate.get("/")).body?.reason).toBe("upstream_unreachable");
    expect(await submit("b")).toEqual({
      status: 502,
      text: expect.stringContaining("Nothing was submitted"),
    });
    expect([(await page.goto(gate.url)).status(), await page.title()]).toEqual([
      502,
      "The site is not available right now",
    ]);
  });
});
