import { expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { yamlOf } from "../../src/tools/routes/draft.ts";
import { draftFrom } from "../../src/tools/routes/from-openapi.ts";
import { OpenApi } from "../../src/tools/routes/openapi.ts";
import { answers } from "../support/api.ts";
import { guarded } from "../support/gateway.ts";
import { writegate } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";
import { loaded, uncommented } from "./load.ts";

const object = (properties, more) => ({ type: "object", properties, ...more });
const inJson = (schema) => ({ content: { "application/json; charset=utf-8": { schema } } });
const answering = (schema) => ({ responses: { 201: inJson(schema) } });
const header = (name, required) => ({ parameters: [{ in: "header", name, required }] });
const drafted = (document) =>
  yamlOf(
    draftFrom(new OpenApi(JSON.stringify({ openapi: "3.1.0", ...document })), undefined, () => undefined),
  );

const SHOP = {
  openapi: "3.0.3",
  info: { title: "Shop\nmode: off" },
  servers: [
    {
      url: "http://127.0.0.1:{port}/{version}/",
      variables: { port: { default: 1 }, version: { default: "v1" } },
    },
  ],
  paths: {
    "/orders/{order-id}": {
      get: {},
      post: { summary: "Change\u001b[2J\nan order", ...header("Idempotency-Key", true) },
    },
    "/orders/search": { post: {} },
    "/orders": { $ref: "#/components/pathItems/a~1b" },
    "/health": { get: {} },
  },
  components: {
    securitySchemes: { key: { type: "apiKey", in: "header", name: "Shop" } },
    pathItems: { "a/b": { post: answering({ $ref: "#/components/schemas/Order" }) } },
    schemas: {
      Order: {
        allOf: [
          { $ref: "#/components/schemas/Order" },
          { $ref: "base.yaml#/Base" },
          object({ customerId: {}, orderId: {} }),
        ],
      },
    },
  },
};

test("YAML and JSON give one draft, with a reason on each line, and a gateway obeys it", async () => {
  const [fromYaml, fromJson] = await Promise.all([
    writegate(["routes", scratch("api.yaml", `\ufeff${stringify(SHOP).replaceAll("\n", "\r\n")}`)]),
    writegate(["routes", "-"], { input: JSON.stringify(SHOP) }),
  ]);
  expect(fromYaml).toEqual(fromJson);
  expect([fromYaml.code, fromYaml.stderr]).toEqual([
    0,
    expect.stringMatching(/^warning: .*base\.yaml#\/Base\n$/),
  ]);
  expect(fromYaml.stdout.match(/^ +(?!.* # \S).*\S.*/gm)).toBe(null);
  expect(fromYaml.stdout).not.toContain("\u001b");
  const { upstream, ...draft } = parse(fromYaml.stdout);
  expect(upstream).toBe("http://127.0.0.1:1");
  expect(draft).toEqual({
    secrets: { names: ["Shop"] },
    routes: [
      { match: "POST /v1/orders", idFrom: "/orderId" },
      { match: "POST /v1/orders/search", window: 0 },
      { match: "POST /v1/orders/:order-id", requireRequestId: true },
    ],
  });

  const { gate } = await guarded({}, draft);
  const statuses = [];
  for (const path of ["/search", "/search", "/41", "", ""])
    statuses.push((await gate.post(`/v1/orders${path}`, { n: 1 })).status);
  expect(statuses).toEqual([201, 201, 400, 201, 409]);
});

// biome-ignore format: one case a row
test.each([
  ["/orders", {}, {}, {}],
  ["/orders", header("X-Request-Id", true), {}, {}],
  ["/orders", header("idempotency-key", false), {}, { onUnknown: "resend" }],
  ["/orders", header("PayPal-Request-Id", true), { requestIdFrom: { header: "PayPal-Request-Id" }, requireRequestId: true }, {}],
  ["/orders", { requestBody: inJson(object({ idempotency_key: {} })) }, { requestIdFrom: "/idempotency_key" }, {}],
  ["/orders", { requestBody: inJson(object({ clientToken: {} })) }, {}, { requestIdFrom: "/clientToken" }],
  ["/orders", answering(object({ id: {}, order_id: {} })), {}, {}],
  ["/orders", answering(object({ data: object({ id: {} }) })), {}, {}],
  ["/orders", answering(object({ customer: object({ id: {} }), order: object({ id: {} }) })), { idFrom: "/order/id" }, {}],
  ["/entries", answering(object({ entry_id: {} })), { idFrom: "/entry_id" }, {}],
  ["/keys", answering(object({ id: {}, client_secret: {} })), {}, {}],
  ["/jobs", answering(object({ id: {}, next_page_token: {} }, { additionalProperties: false })), { annotate: "headers" }, {}],
  ["/files", { requestBody: { content: { "multipart/form-data": {} } } }, {}, {}],
  ["/saved/search", answering({}), {}, {}],
  ["/reports", { operationId: "listReports" }, {}, { window: 0 }],
  ["/streams", { operationId: "listen" }, {}, {}],
  ["/servers/start", {}, {}, {}],
  ["/catalog/batch-retrieve", {}, { window: 0 }, {}],
  ["/inventory/batch-retrieve-counts", {}, { window: 0 }, {}],
  ["/catalog/search-catalog-items", { operationId: "SearchCatalogItems" }, {}, { window: 0 }],
  ["/sql/query", {}, { answeredWindow: 0 }, {}],
  ["/conversations.setTopic", {}, { answeredWindow: 0 }, {}],
  ["/set-pieces", {}, {}, {}],
  ["/Calls/{Sid}.json", { operationId: "UpdateCall" }, { answeredWindow: 0 }, {}],
  ["/queues/{name}", {}, {}, { answeredWindow: 0 }],
  ["/loyalty/accounts", answering(object({ errors: {}, loyalty_account: object({ id: {} }) })), { idFrom: "/loyalty_account/id" }, {}],
  ["/chat.postMessage", answering(object({ ok: {} })), { notApplied: [{ at: "/ok", is: false }] }, {}],
  ["/imports", answering(object({ success: {} })), {}, { notApplied: [{ at: "/success", is: false }] }],
  ["/notes", answering({ $ref: "#/info", ...object({ ok: {} }) }), { notApplied: [{ at: "/ok", is: false }] }, {}],
  ["/notes", answering({ oneOf: [object({ id: {} }), { anyOf: [object({ ok: {} })] }] }), { notApplied: [{ at: "/ok", is: false }] }, {}],
])("POST %s with %j", (path, post, firm, tentative) => {
  const yaml = drafted({ paths: { [path]: { post } } });
  const match = `POST ${path.replace(/\{(\w+)\}.*/, ":$1")}`;
  expect(parse(yaml).routes).toEqual([{ match, ...firm }]);
  expect(parse(uncommented(yaml)).routes).toEqual([{ match, ...firm, ...tentative }]);
  expect(loaded(uncommented(yaml)).routes).toHaveLength(1);
});

test.each([
  ["/reactions.add", "/reactions.remove"],
  ["/subscriptions/{id}/suspend", "/subscriptions/{subscription_id}/activate"],
  ["/cards/{id}/link-customer", "/cards/{id}/unlink-customer"],
])("%s and %s are opposites", (...paths) => {
  const yaml = drafted({ paths: Object.fromEntries(paths.map((path) => [path, { post: {} }])) });
  expect(parse(yaml).routes.map(({ window }) => window)).toEqual([0, 0]);
});

test("under a draft, an update by POST can be taken back, and a refusal in a 200 can be retried", async () => {
  const post = { responses: { 200: inJson(object({ ok: {} })) } };
  const { api, gate } = await guarded(
    {},
    parse(drafted({ paths: { "/chat.update": { post }, "/chat.send": { post } } })),
  );
  for (const text of ["A", "B", "A"]) await gate.post("/chat.update", { text });
  api.next(answers(200, { ok: false }));
  for (const _ of [1, 2, 3]) await gate.post("/chat.send", { text: "C" });
  expect(api.writes.map(({ body }) => JSON.parse(body).text).join("")).toBe("ABACC");
});

test("under a draft, callers differ by the API's key, and still by all else that tells them apart", async () => {
  const securitySchemes = { key: { type: "apiKey", in: "header", name: "Shop" } };
  const { gate } = await guarded({}, parse(drafted({ components: { securitySchemes } })));
  const reasons = [];
  for (const [shop, cookie] of [
    ["s1", "session=ann"],
    ["s1", "session=bob"],
    ["s2", "session=ann"],
    ["s1", "session=ann"],
  ])
    reasons.push((await gate.post("/orders", { n: 1 }, { headers: { shop, cookie } })).body.reason);
  expect(reasons).toEqual([undefined, "third_party_collision", "third_party_collision", "self_duplicate"]);
});

test("odd paths load, and a match that covers two operations keeps only what suits both", () => {
  const paths = [
    "/{a}/lock",
    "/{a}/unlock",
    "/jobs/{job}:search",
    "/jobs/{name}:run",
    "/my files/{name}.json",
    "/#Action=Send",
    "/*",
    "x-note",
  ];
  const yaml = drafted({ paths: Object.fromEntries(paths.map((path) => [path, { post: null }])) });
  expect(loaded(yaml).routes.map(({ match, window }) => [match.name, window])).toEqual([
    ["POST /", undefined],
    ["POST /jobs/:job", undefined],
    ["POST /my%20files/:name", undefined],
    ["POST /:a/lock", 0],
    ["POST /:a/unlock", 0],
  ]);
});

test("Swagger 2 is read too, and --base takes the place of its base path", async () => {
  const input = `swagger: 2.0
host: 127.0.0.1:1
basePath: /api
schemes: [http]
securityDefinitions: { key: { type: apiKey, in: header, name: x-api-key } }
parameters: { pet: { in: body, name: pet, schema: { required: [idempotencyKey], properties: { idempotencyKey: {} } } } }
paths:
  /pets:
    parameters: [{ $ref: "#/parameters/pet" }]
    post: { responses: { 200: { schema: { properties: { uuid: {} } } } } }
`;
  const options = { requestIdFrom: "/idempotencyKey", requireRequestId: true, idFrom: "/uuid" };
  for (const [flags, match] of [
    [[], "POST /api/pets"],
    [["--base", "/"], "POST /pets"],
  ]) {
    const { stdout } = await writegate(["routes", ...flags, "-"], { input });
    expect(parse(stdout)).toEqual({ upstream: "http://127.0.0.1:1", routes: [{ match, ...options }] });
  }
});

test.each([
  ["upstream: http://127.0.0.1:3000", "it is not OpenAPI 3 or Swagger 2"],
  ['{"openapi": "3.0.0",\n"paths": [}', "neither JSON nor YAML: .* at line 2"],
  [Buffer.from("\ufeffopenapi: 3.0.0", "utf16le"), "not UTF-8"],
])("a file that cannot be used is refused with its cause (%#)", async (input, cause) => {
  expect(await writegate(["routes", "-"], { input })).toEqual({
    code: 2,
    stdout: "",
    stderr: expect.stringMatching(cause),
  });
});
