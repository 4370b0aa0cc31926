import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { asPage } from "../../src/tools/report/page.ts";
import { headlineOf } from "../../src/tools/report/report.ts";
import { hasChromium, pageWith } from "../browser/chromium.ts";
import { writegate } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";
import { busyDay, inventory, line } from "./journal.ts";

const MARKUP = `<img/src=x/onerror=document.title='run'>&amp;"</pre>`;
const STEERING = "\u001b[2J\u009b\u202e";
const JOURNAL = [
  "writegate listening on http://127.0.0.1:8080",
  line({ resource: `/${MARKUP}${STEERING}`, id: "a" }),
  line({
    resource: `/${MARKUP}${STEERING}`,
    at: 2000,
    verdict: "replayed",
    first_id: "a",
    id: MARKUP + STEERING,
  }),
].join("\n");

test("the terminal gets the attempts, a table and the settings, and no caller's control character", async () => {
  const [text, json] = await Promise.all([
    writegate(["report"], { input: gzipSync(JOURNAL) }),
    writegate(["report", "--json", "-"], { input: JOURNAL }),
  ]);
  expect(text).toMatchObject({ code: 0, stderr: "" });
  expect(text.stdout).toMatch(/^2 writes on 1 route, from 2026-03-02 09:00:00 .*\nSkipped 1 line/);
  expect(text.stdout).toMatch(/\nnone +1 +0 +0 +0 +2 +100% +1 +0 +0 +0 +2 s {2}POST \/<img/);
  expect(text.stdout).toMatch(
    /accepted +a +first attempt\n.* accepted +<img.*?\\u001b\[2J\\u009b\\u202e +same request id\n.*mode: enforce +#.*\n$/s,
  );
  expect(JSON.parse(json.stdout).routes[0].pairs).toEqual([["a", MARKUP + STEERING]]);
  expect((text.stdout + json.stdout).replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u202e]/u);
});

test.each([
  [["missing.jsonl"], 2, "cannot read the journal"],
  [["."], 2, "is a folder"],
  [["--json", "--html", "r.html"], 2, "not both"],
  [["--json", "--csv"], 2, "not both"],
  [[], 1, "The input is empty"],
  [["--html", "journal.gz"], 2, "would overwrite journal.gz"],
  [["--html", "no/r.html"], 2, "cannot write the page"],
  [["journal.gz"], 1, "journal.gz could not be read to its end"],
])("report %j exits with %i and says %s", async (args, code, message) => {
  const file = scratch("journal.gz", gzipSync(JOURNAL).subarray(0, 40));
  const result = await writegate(["report", ...args], { cwd: file.replace("journal.gz", "") });
  expect([result.code, result.stderr]).toEqual([code, expect.stringContaining(message)]);
});

test("the CSV has a line for each attempt, and a spreadsheet takes no cell for a formula or a number", async () => {
  const ids = ['=1+1,"a"', "@SUM(A1)", "9007199254740993", "007", "line\nbreak", "ord_7"];
  const input = ids.flatMap((id, n) => {
    const write = { request_id: `K${n}`, content_key: `${n}`, resource: `/orders/${n}/items` };
    return [line({ ...write, id }), line({ ...write, at: 2000, verdict: "replayed", id: "-1" })];
  });
  const { stdout } = await writegate(["report", "--csv"], { input: input.join("\n") });
  const [head, first, second, ...others] = stdout.trimEnd().split("\r\n");
  const write = '"1","retried","POST /orders/:id/items","/orders/0/items","K0","false"';
  expect([head, first, second]).toEqual([
    "group,list,route,path,request_id,minted,attempt,time,status,outcome,id,location,delivered,content,content_differs,why",
    `${write},"1","2026-03-02T09:00:00.000Z","201","applied","'=1+1,""a""","","","1","false",""`,
    `${write},"2","2026-03-02T09:00:02.000Z","201","applied","'-1","","","1","false","same request id"`,
  ]);
  expect(others.filter((_, at) => at % 2 === 0).map((cells) => cells.split('","')[10])).toEqual([
    "'@SUM(A1)",
    "'9007199254740993",
    "'007",
    "line\\u000abreak",
    "ord_7",
  ]);
});

test.each([
  ["other lines", ["listening on"], "No writes to report on"],
  ["a store that was down", [line({ verdict: "store_unavailable" })], "Not every write could be checked"],
  ["a body that was too large", [line({ content_key: null })], "Not every write could be checked"],
  ["a file that breaks off", gzipSync(`${line()}\n`).subarray(0, -4), "Not every write could be checked"],
  ["a new id", [line(), line({ at: 9, request_id: "K2" })], "1 separate write may be a retry"],
  ["a quiet day", [line()], "No sign of a retry in 1 write"],
])("the headline says how far the report could look: %s", async (_name, journal, headline) => {
  expect(headlineOf(await inventory(journal))).toBe(headline);
});

test.runIf(hasChromium)(
  "the page has a chart, loads nothing, fits a phone, and shows callers' text as text",
  async () => {
    const file = scratch("report.html");
    expect((await writegate(["report", "--html", file], { input: JOURNAL })).code).toBe(0);
    const page = await pageWith("writegate/key");
    const requests = [];
    page.on("request", (request) => requests.push(request.url()));
    await page.setViewportSize({ width: 375, height: 700 });
    await page.setContent(readFileSync(file, "utf8"));

    expect(await page.textContent("h1")).toBe("1 retried write may have been stored more than once");
    for (const part of ["#routes", "#retried tbody", "#settings"])
      expect(await page.locator(part).first().textContent()).toContain(
        "<img/src=x/onerror=document.title='run'>&amp;",
      );
    expect([await page.locator("img, script").count(), await page.title(), requests]).toEqual([
      0,
      "writegate report",
      [],
    ]);
    for (const bar of [".bars.writes i", ".bars.duplicates i"])
      expect((await page.locator(bar).first().boundingBox()).height).toBeGreaterThan(8);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(375);

    await page.setContent(asPage(await inventory("")));
    expect(await page.textContent("header")).toMatch(/No writes to report on.*The input is empty/s);
  },
);

/** One retry after a lost answer, and thirty after an answer. */
const thirtyOne = () =>
  Array.from({ length: 31 }, (_, n) => {
    const write = { request_id: `K${n}`, content_key: `${n}`, arrived_at: 1 };
    return [
      line({ ...write, id: 2 * n, answered_at: n === 0 ? null : 2 }),
      line({ ...write, id: 2 * n + 1, at: 900, verdict: "replayed", arrived_at: 900, answered_at: 901 }),
    ];
  }).flat();

test.runIf(hasChromium).each([
  ["thirty-one retries", thirtyOne],
  ["a busy day", busyDay],
])("every number on the page of %s adds up from its lists", async (_name, journal) => {
  const page = await pageWith("writegate/key");
  await page.setContent(asPage(await inventory(journal())));
  const numbers = async (selector) =>
    (await page.locator(selector).allTextContents()).map((text) =>
      Number.parseInt(text.replaceAll(",", ""), 10),
    );
  const sumOf = async (column) =>
    (await numbers(`#routes td[data-label="${column}"]`)).reduce((sum, count) => sum + count, 0);
  const tiles = await numbers(".tiles b");
  expect(tiles[0]).toBeGreaterThanOrEqual(31);
  expect(await numbers("h1")).toEqual([tiles[0]]);
  for (const [at, list] of ["retried", "unsure", "lookalike", "harmless"].entries())
    expect([await page.locator(`#${list} tbody`).count(), await sumOf(list)]).toEqual([tiles[at], tiles[at]]);
  expect(await numbers("header h1 + p")).toEqual([await sumOf("writes")]);
  const retries = "section:not(#lookalike) .groups tbody";
  expect(await sumOf("duplicates")).toBe(
    (await page.locator(`${retries} tr`).count()) - 2 * (await page.locator(retries).count()),
  );
});

test.runIf(hasChromium)(
  "on a busy day's page, what needs action comes first, and ids stay whole at any width",
  async () => {
    const page = await pageWith("writegate/key");
    await page.setContent(asPage(await inventory(busyDay())));
    expect(await page.locator("section").first().textContent()).toContain("after a lost answer");
    expect(await page.locator("#routes tbody tr").count()).toBe(300);
    for (const width of [1280, 1160, 800, 390, 360]) {
      await page.setViewportSize({ width, height: 800 });
      expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(width);
      expect((await page.locator("#unsure").boundingBox()).y).toBeLessThan(2000);
      expect(await page.locator("#routes tbody tr:visible").count()).toBe(20);
      const lines = await page
        .locator("#retried .id:visible")
        .evaluateAll((all) => all.map((id) => id.getClientRects().length));
      expect(new Set(lines)).toEqual(new Set([1]));
    }
  },
);
