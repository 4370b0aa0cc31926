import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { Buckets, REACH } from "../../src/tools/report/buckets.ts";
import { asJson } from "../../src/tools/report/json.ts";
import { reportOn } from "../../src/tools/report/report.ts";
import { MAX_ROWS, NOT_FOUND, OTHERS } from "../../src/tools/report/rows.ts";
import { inChunks, inventory, line, reported } from "./journal.ts";

const retry = (fields) => ({ at: 1500, verdict: "replayed", attempt: 2, first_id: 1, ...fields });
const fails = (status, outcome, layer = "upstream") => ({ status, outcome, layer, id: null });
const NO_IDS = { id: null, first_id: undefined };
const UNKNOWN = fails(500, "unknown");
const AFTER_UNKNOWN = { verdict: "outcome_unknown", first_id: undefined };
const ENFORCED = { mode: undefined, first_id: undefined };
/** The journal's first published fields. */
const PLAIN = { ...ENFORCED, minted: undefined };

describe.each([
  ["in order", (lines) => lines],
  ["backwards", (lines) => lines.toReversed()],
])("with the lines %s", (_name, arranged) => {
  // biome-ignore format: one case a row
  test.each([
    ["another id", [{}, retry({ id: 2 })], "none", { secondRecord: 1 }, [[1, 2]]],
    ["another id, with the first's line missing", [retry({ id: 2 })], "none", { secondRecord: 1 }, [[1, 2]]],
    ["the second record's id again", [{}, retry({ id: 2 }), retry({ id: 2, at: 3000 })], "none", { secondRecord: 1, sameId: 1 }, [[1, 2]]],
    ["another id for reworded content", [{}, retry({ id: 2, content_key: "wg1:b", first_id: undefined })], "none", { secondRecord: 1 }],
    ["a refusal, and a second record", [{}, retry(fails(409, "not-applied")), retry({ id: 2 })], "none", { refused: 1, secondRecord: 1 }, [[1, 2]]],
    ["a refusal", [{}, retry(fails(422, "not-applied"))], "incidental", { refused: 1 }],
    ["the same id", [{}, retry()], "unobserved", { sameId: 1 }],
    ["the same id, with a 200 after its 201", [{}, retry({ status: 200 })], "idempotent", { sameId: 1 }],
    ["success without an id", [NO_IDS, retry(NO_IDS)], "none", { acceptedWithoutId: 1 }],
    ["the same for a PUT", [{ ...NO_IDS, operation: "PUT" }, retry({ ...NO_IDS, operation: "PUT" })], "idempotent", { sameId: 1 }],
    ["a rate limit", [{}, retry(fails(429, "not-applied"))], "unobserved", { inconclusive: 1 }],
    ["a 500", [{}, retry(UNKNOWN)], "unobserved", { inconclusive: 1 }],
    ["no connection", [{}, retry(fails(502, "not-applied", "network"))], "unobserved", { inconclusive: 1 }],
    ["success after an unknown", [UNKNOWN, retry(AFTER_UNKNOWN)], "unobserved", { inconclusive: 1 }],
    ["two ids after an unknown", [UNKNOWN, retry(AFTER_UNKNOWN), retry({ ...AFTER_UNKNOWN, id: 2, at: 3000 })], "none", { inconclusive: 1, secondRecord: 1 }, [[1, 2]]],
    ["the gateway's replay", [ENFORCED, retry(ENFORCED)], "unobserved", { stopped: 1 }],
    ["a retry while the store is down", [ENFORCED, { at: 9, mode: "unguarded", id: 2 }], "none", { secondRecord: 1 }, [[1, 2]]],
    ["a resend of an unknown write", [UNKNOWN, { at: 9, attempt: 2 }], "unobserved", { inconclusive: 1 }],
    ["a retry after a refusal", [fails(422, "not-applied"), { at: 9 }], "unobserved", {}],
    ["one request id in two tenants", [{}, { at: 9, id: 2 }], "unobserved", {}],
    ["plain lines with another id", [PLAIN, retry({ ...PLAIN, id: 2 })], "none", { secondRecord: 1 }, [[1, 2]]],
    ["plain lines with a refusal", [PLAIN, retry({ ...PLAIN, ...fails(409, "not-applied") })], "incidental", { refused: 1 }],
    ["plain lines with the same id", [PLAIN, retry({ ...PLAIN, verdict: "self_duplicate", request_id: "K2" })], "unobserved", { sameId: 1 }],
    ["plain lines with the gateway's 409", [PLAIN, retry({ ...PLAIN, verdict: "self_duplicate", status: 409, layer: "gateway" })], "unobserved", { stopped: 1 }],
  ])("%s", async (_case, lines, guard, fates, pairs = []) => {
    const [route] = (await reported(arranged(lines.map(line)))).routes;
    const counted = Object.entries(route.fates).filter(([, count]) => count > 0);
    expect([route.guard, Object.fromEntries(counted), route.pairs]).toEqual([guard, fates, pairs]);
    expect(route.duplicates).toBe(counted.reduce((sum, [, count]) => sum + count, 0));
  });

  test("gaps run from one attempt's start to the next one's", async () => {
    const lines = [
      { at: 30_000, ms: 30_000 },
      retry({ at: 1005, ms: 5 }),
      retry({ at: 3000 }),
      retry({ at: 11_234 }),
    ];
    const [{ gapsMs }] = (await reported(arranged(lines.map(line)))).routes;
    expect(gapsMs).toEqual({ count: 3, min: 1000, median: 2000, p95: 8200, max: 8234 });
  });
});

test("ids keep their digits, whatever else the line holds", async () => {
  const text = line(retry({ first_id: "FIRST", id: "SECOND" }))
    .replace("{", '{"arguments":{"id":"NEAR"},')
    .replace('"FIRST"', "9007199254740992")
    .replace('"SECOND"', "9007199254740993");
  for (const near of ["7", "9007199254740992.5"]) {
    const json = asJson(await inventory(text.replace('"NEAR"', near)));
    expect(json).toContain('"pairs":[[9007199254740992,9007199254740993]]');
  }
});

test("each tool and mutation has its row, and operators' lines are no writes", async () => {
  const call = (operation, more) =>
    line({ protocol: "mcp", resource: "/mcp", route: "POST /mcp", operation, ...more });
  const report = await reported([
    call("create_issue"),
    call("create_issue", retry({ id: 2 })),
    call("send_mail"),
    call("POST", { verdict: "body_too_large" }),
    line({ protocol: "graphql", resource: "/graphql", operation: "addStar" }),
    call("send_mail", { verdict: "resolved" }),
    line({ verdict: "forgotten" }),
  ]);
  expect(report).toMatchObject({ resolved: 1, forgotten: 1, skipped: 0 });
  expect(report.routes).toMatchObject([
    {
      route: "POST /mcp create_issue",
      match: "POST /mcp",
      protocol: "mcp",
      operation: "create_issue",
      guard: "none",
    },
    { route: "POST /graphql addStar", writes: 1 },
    { route: "POST /mcp", writes: 1 },
    { route: "POST /mcp send_mail", writes: 1 },
  ]);
});

test.each([
  ["mcp", "replayed", 200, "incidental", 0],
  ["graphql", "self_duplicate", 200, "incidental", 0],
  ["mcp", "replayed", 500, "unobserved", 1],
  ["mcp", "outcome_unknown", 200, "unobserved", 1],
])(
  "under %s, an error for a duplicate (%s, %i) shows the guard %s",
  async (protocol, verdict, status, guard, unknowns) => {
    const failure = { protocol, operation: "spawn", status, outcome: "unknown", layer: "upstream", id: null };
    const first = verdict === "outcome_unknown" ? failure : { protocol, operation: "spawn" };
    const { routes } = await reported([line(first), line({ ...failure, verdict, attempt: 2, at: 5 })]);
    expect(routes).toMatchObject([{ duplicates: 1, guard, unknowns }]);
  },
);

describe("paths", () => {
  const namesFor = async (resources) =>
    (await reported(resources.map((resource) => line({ resource })))).routes.map(({ route, writes }) => [
      route,
      writes,
    ]);

  test.each([
    "41",
    "2026-01-31",
    "re_1",
    "agent-7",
    "A1042",
    "0b6f3a1e-93c2-4d0e-8c55-1f0c7e2a9b11",
    "01ARZ3NDEKTSV4RRFFQ69G5FAV",
    "cus_NffrFeUfNVzHib",
    "ann%40example.com",
  ])("%s is an id", async (id) => {
    expect(await namesFor([`/v1/things/${id}/pay/?dry=1`])).toEqual([["POST /v1/things/:id/pay", 1]]);
  });

  test.each([
    "",
    "v2beta1",
    "oauth2",
    "s3",
    "2fa",
    "sha256",
    "search-v2",
    "chat.postMessage",
    "payment_intents",
    "401k",
    "1099-misc",
  ])("%j is a name", async (name) => expect(await namesFor([`/${name}`])).toEqual([[`POST /${name}`, 1]]));

  const names = Array.from({ length: 300 }, (_, n) =>
    String(n).replace(/\d/g, (digit) => "ghijklmnop"[digit]),
  );

  test.each([
    ["/jobs/1:run", "/jobs/:id:run"],
    ["/Calls/CA1042.json", "/Calls/:id.json"],
    [encodeURI("/заказы/41/оплатить-заказ-целиком"), "/заказы/:id/оплатить-заказ-целиком"],
  ])("%s is %s", async (path, shape) => expect(await namesFor([path])).toEqual([[`POST ${shape}`, 1]]));

  test.each([(name) => `/api/${name}.create`, (name) => `/${name}`, (name) => `/v1/methods/${name}`])(
    "an API's own names stay apart, however many there are (%#)",
    async (pathOf) => expect(await namesFor(names.map(pathOf))).toHaveLength(300),
  );

  test("a scanner's paths share a row, and take no real route with them", async () => {
    const strays = Array.from(
      { length: 6000 },
      (_, n) => `/shops/${names[n % 300]}-${names[Math.floor(n / 300)]}`,
    );
    const { routes } = await reported([
      ...strays.map((resource) => line({ resource, ...fails(404, "not-applied") })),
      line({ resource: "/shops/refunds" }),
    ]);
    expect(routes.map(({ route, writes }) => [route, writes])).toEqual([
      [NOT_FOUND, 6000],
      ["POST /shops/refunds", 1],
    ]);
  });

  test("a crowd of names is folded, but for one that stands out", async () => {
    const paths = [...names, ...Array(20).fill("me")].map((name) => `/users/${name}/follow`);
    expect(await namesFor(paths)).toEqual([
      ["POST /users/:id/follow", 300],
      ["POST /users/me/follow", 20],
    ]);
  });

  test("rows are bounded, no write goes uncounted, and a configured route always has room", async () => {
    const tools = Array.from({ length: MAX_ROWS + 7 }, (_, n) =>
      line({ protocol: "mcp", operation: `t${n}` }),
    );
    const { routes } = await reported([
      ...tools,
      line({ resource: "/a".repeat(99) }),
      line({ route: "* /late/*" }),
    ]);
    expect(routes).toHaveLength(MAX_ROWS + 2);
    expect(routes.slice(0, 2)).toMatchObject([{ route: OTHERS, writes: 8 }, { route: "* /late/*" }]);
  });
});

describe("input", () => {
  const LINES = [line({ resource: "/café" }), line(retry({ resource: "/café", id: 2 }))];
  const FOUND = [{ route: "POST /café", writes: 2, pairs: [[1, 2]] }];

  test.each([
    ["a BOM, CRLF and blank lines", `\ufeff${LINES.join("\r\n\r\n")}\r\n`, 0],
    ["UTF-16", Buffer.from(`\ufeff${LINES.join("\r\n")}`, "utf16le"), 0],
    ["UTF-16 without a BOM, gzipped", gzipSync(Buffer.from(LINES.join("\n"), "utf16le")), 0],
    ["big-endian UTF-16", Buffer.from(`\ufeff${LINES.join("\n")}`, "utf16le").swap16(), 0],
    ["no last line break", LINES.join("\n"), 0],
    ["a container's name before each line", LINES.map((text) => `gateway-1  | ${text}`), 0],
    ["two gzip members", Buffer.concat(LINES.map((text) => gzipSync(`${text}\n`))), 0],
    [
      "other lines",
      ["listening on", "null", '{"level":30}', line({ time: "soon" }), line().slice(0, 99), ...LINES],
      5,
    ],
    ["an enormous line", [`{"a":"${"x".repeat(3e6)}"}`, ...LINES], 1],
    [
      "enormous arguments",
      [LINES[0], line(retry({ resource: "/café", id: 2, arguments: "x".repeat(3e6) }))],
      0,
    ],
  ])("%s", async (_name, journal, skipped) => {
    expect(await reported(journal)).toMatchObject({ routes: FOUND, skipped, lines: 2 + skipped, faults: [] });
  });

  test("a file and its gzipped copy count once, also if the file has grown since", async () => {
    const report = await reported(LINES, gzipSync(LINES[0]));
    expect(report).toMatchObject({ routes: FOUND, copies: 1 });
  });

  test("chunks may end anywhere", async () => {
    const text = Buffer.from(LINES.join("\n"));
    const check = async (size, bytes) => {
      const report = await reportOn([{ name: "j", bytes: inChunks(bytes, size) }]);
      expect(JSON.parse(asJson(report)).routes).toMatchObject(FOUND);
    };
    const sizes = fc.integer({ min: 1, max: text.length });
    const property = fc.asyncProperty(
      sizes,
      fc.constantFrom(text, gzipSync(text), Buffer.from(String(text), "utf16le")),
      check,
    );
    await fc.assert(property, { seed: 1, numRuns: 50, examples: [[1, gzipSync(text)]] });
  });

  test("gzip that breaks off keeps what came before, and says so", async () => {
    const report = await reported(gzipSync(`${LINES.join("\n")}\n`).subarray(0, -4));
    expect(report).toMatchObject({
      routes: FOUND,
      faults: [expect.stringContaining("j0 could not be read")],
    });
  });

  test("journals are read side by side, so that a retry meets its first in a long one", async () => {
    const others = Array.from({ length: REACH * 1.2 }, (_, n) =>
      line({ at: 5000 + n, request_id: null, content_key: null }),
    );
    const { routes } = await reported([line(), ...others], [line(retry({ id: 2, first_id: undefined }))]);
    expect(routes).toMatchObject([{ pairs: [[1, 2]], gapsMs: { max: 1500 } }]);
  });
});

test("attempts are held for their reach, and no longer, even those of one busy write", () => {
  const sizes = [];
  const buckets = new Buckets((bucket) => sizes.push(bucket.length));
  for (let n = 0; n < 3 * REACH; n++) buckets.add({}, ["w", "c"]);
  expect(sizes).toEqual([REACH, REACH]);
});
