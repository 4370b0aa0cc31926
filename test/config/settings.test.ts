import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import Ajv from "ajv";
import { describe, expect, test } from "vitest";
import { loadSettings, variableWarnings } from "../../src/config/load.ts";
import { parseSettings } from "../../src/config/parse.ts";
import { routeOptions } from "../../src/config/route-options.ts";
import { Routes } from "../../src/config/routes.ts";
import { jsonSchema, settingsSchema } from "../../src/config/schema.ts";
import { ROOT } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";

const upstream = "http://127.0.0.1:3000";
const load = (text, flags = { upstream }, env = {}) => loadSettings(flags, env, scratch("gate.yaml", text));
const routeFor = (settings, method, target = "/") =>
  new Routes(parseSettings({ upstream, ...settings })).find(method, target);

test("the defaults", () => {
  expect(parseSettings({ upstream })).toMatchObject({
    listen: { host: "127.0.0.1", port: 8080 },
    store: "./writegate.db",
    lease: 10_000,
    onStoreDown: "refuse",
  });
  expect(routeFor({ defaults: { timeout: undefined } }, "POST")).toMatchObject({
    window: 300_000,
    unknownWindow: 3_600_000,
    retention: 86_400_000,
    unknownRetention: 2_592_000_000,
    timeout: 60_000,
    wait: 10_000,
    maxBody: 10_485_760,
    maxStoredResponse: 1_048_576,
  });
});

test.each([
  [{}, {}, "PUT", 0, 0],
  [{ window: "1s" }, {}, "DELETE", 1000, 3_600_000],
  [{ unknownWindow: "2s" }, { window: 0 }, "POST", 0, 0],
  [{}, { window: 0, unknownWindow: "2s" }, "POST", 0, 2000],
])(
  "defaults %j and route %j give a %s the windows %i and %i",
  (defaults, route, method, window, unknownWindow) => {
    expect(routeFor({ defaults, routes: [{ match: "* /*", ...route }] }, method)).toMatchObject({
      window,
      unknownWindow,
    });
  },
);

test.each([
  ["POST", "/agents/7/subscribe?x=1", "POST /agents/:agent/subscribe"],
  ["POST", "/%61gents/a%2Fb/subscribe/", "POST /agents/:agent/subscribe"],
  ["PUT", "/agents/7/subscribe", "* /agents/*"],
  ["POST", "/agents/7/subscribe/now", "* /agents/*"],
  ["POST", "/caf%c3%a9", "POST /café"],
  ["POST", "/cafe%CC%81", "POST /café"],
  ["POST", "/agentsmith", undefined],
  ["POST", "/", undefined],
])("%s %s takes the route %s", (method, target, name) => {
  const routes = [
    { match: " post   /agents/:agent/subscribe" },
    { match: "* /agents/*" },
    { match: "POST /café" },
  ];
  expect(routeFor({ routes }, method, target).name).toBe(name);
});

test("a tool's options lie over its route's, and a stored write finds them", () => {
  const tools = { refund: { retention: "1h", onDuplicate: "conflict" }, search: { window: 0 } };
  const routes = new Routes(
    parseSettings({
      upstream,
      defaults: { unknownWindow: "2s" },
      routes: [{ match: "POST /mcp", protocol: " MCP", wait: "1s", tools }],
    }),
  );
  const of = (action) => routes.of({ operation: "POST", resource: "/mcp?v=1", action });
  expect([of("refund"), of("search"), of("constructor")]).toMatchObject([
    { name: "POST /mcp", wait: 1000, retention: 3_600_000, onDuplicate: "conflict", unknownWindow: 2000 },
    { window: 0, unknownWindow: 0 },
    { wait: 1000, retention: 86_400_000, onDuplicate: "replay" },
  ]);
  expect(routes.all()).toContain(of("refund"));
  expect(["DELETE", "PUT"].map((method) => routes.find(method, "/mcp").protocol)).toEqual(["mcp", "http"]);
});

test("flags override variables, which override the file", () => {
  const env = {
    WRITEGATE_LISTEN: "[::1]:2",
    WRITEGATE_LEASE: "2s",
    WRITEGATE_OBSERVE: "1",
    WRITEGATE_STORE: "",
    WRITEGATE_CORS_ORIGINS: "https://a.example, https://b.example",
  };
  expect(
    load(
      "listen: 1\nlease: 1s\nmaxWaiters: 7\ncors: { credentials: true }",
      { upstream, listen: "0.0.0.0:3" },
      env,
    ),
  ).toMatchObject({
    listen: { host: "0.0.0.0", port: 3 },
    lease: 2000,
    maxWaiters: 7,
    observe: true,
    cors: { origins: ["https://a.example", "https://b.example"], credentials: true },
  });
  expect(variableWarnings({ ...env, WRITEGATE_LEASSE: "1s", WRITEGATE_SERVICE_HOST: "x" })).toEqual([
    "WRITEGATE_LEASSE is not a setting, and is ignored",
  ]);
});

test("a path in a file is taken from that file's folder", () => {
  const file = scratch("gate.yaml", "store: data/w.db");
  expect(loadSettings({ upstream }, {}, file).store).toBe(join(dirname(file), "data/w.db"));
});

test.each([
  ["a BOM and CRLF", "\ufeffdefaults:\r\n  window: 90s\r\n  others: allow\r\n  maxBody: 2MiB\r\n"],
  ["letter case and spacing", "defaults: { window: 1.5 M, others: ' Allow', maxBody: 2048 kib }"],
  [
    "JSON with tabs",
    '{\n\t"$schema": "x",\n\t"defaults": {"window": "90000ms", "others": "allow", "maxBody": 2097152}\n}',
  ],
  ["no routes left", "routes:\n# - match: POST /a\ndefaults: { window: 90s, others: allow, maxBody: 2MiB }"],
])("a file with %s is read like any other", (_name, text) => {
  expect(load(text).defaults).toEqual({ window: 90_000, others: "allow", maxBody: 2_097_152 });
});

describe("a wrong setting is named, with its place and the fix", () => {
  test.each([
    [
      "routes:\n  - match: POST /a\n    window: 5",
      "gate.yaml:3: routes[0].window: use a duration with its unit",
    ],
    [
      "defaults:\n  onDuplicat: replay",
      "gate.yaml:2: defaults.onDuplicat: no such setting. Did you mean onDuplicate?",
    ],
    ["window: 5m", "gate.yaml:1: window: no such setting. Put it under defaults"],
    ["defaults:\r  others:\r", "gate.yaml:2: defaults.others: use collide or allow"],
    ["defaults: { others: merge }", "defaults.others: use collide or allow"],
    ["defaults: { ignore: [why] }", "defaults.ignore[0]: use a JSON pointer"],
    ["defaults: { ignore: /why }", "defaults.ignore: use a list"],
    ["defaults: { timeout: 30d }", "defaults.timeout: use at most 24h"],
    ["breaker: { pause: 1m }", "breaker.pause: use more than 0, and at most 30s"],
    ["defaults: { breaker: often }", "defaults.breaker: use true, false, or { after: 10, pause: 1s }"],
    [
      "defaults: { upstream: http://a.example }",
      "defaults.upstream: no such setting. Put it at the top level",
    ],
    [
      "routes: [{ match: POST /a, upstream: a.example }]",
      "routes[0].upstream: use the API's http or https URL",
    ],
    ["defaults: { caller: {} }", "defaults.caller: name a header or a cookie"],
    ["defaults: { notApplied: [42] }", "defaults.notApplied[0]: use a status"],
    ["routes: [{ window: 0 }]", "gate.yaml:1: routes[0].match: use a method and a path"],
    ["routes: [{ match: 'POST /a/{id}' }]", "write a parameter as :name"],
    ["routes:\n  - match: * /uploads/*", "in quotes"],
    [
      "routes: [{ match: POST /a, probe: { get: 'http://b.example/{request_id}' } }]",
      "probe.get: use a percent-encoded path on the API",
    ],
    ["defaults: { probe: { get: '//{request_id}' } }", "probe.get: use a percent-encoded path on the API"],
    ["defaults: { probe: { get: '/a/{id}' } }", "use only the placeholders"],
    ["defaults: { probe: { get: /a, absnt: 404 } }", "Did you mean absent?"],
    [
      "routes: [{ match: POST /a/:id, probe: { get: '/{params.ref}' } }]",
      "routes[0].probe.get: the route's match has no :ref",
    ],
    ["defaults: { protocol: grpc }", "defaults.protocol: use http or mcp or graphql"],
    [
      "routes:\n  - match: POST /mcp\n    tools: { a: {} }",
      "gate.yaml:3: routes[0].tools: set protocol: mcp",
    ],
    ["defaults: { tools: { a: {} } }", "defaults.tools: set protocol: mcp"],
    ["defaults: { protocol: mcp, tools: [search] }", "defaults.tools: use tools' names and their options"],
    [
      "defaults: { protocol: mcp, tools: { a: off } }",
      "defaults.tools.a: use options, such as { mode: off }",
    ],
    ["defaults: { protocol: mcp, tools: { a: { ignor: [] } } }", "Did you mean ignore?"],
    ["defaults: { protocol: mcp, tools: { a: { protocol: http } } }", "Put it in the route"],
    ["store: mysql://db", "store: use a file, or a postgres://, redis://"],
    ["store: redis:6379", "store: use a file, or a postgres://, redis://"],
    ["store: redis://a,b", "use redis+sentinel:// or redis+cluster://"],
    ["store: redis+sentinel://a,b", "name the master"],
    ["store: redis://a?replica=1", "use only these parameters"],
    ["listen: localhost", "listen: use HOST:PORT"],
    ["trustProxy: [proxy]", "trustProxy: use true, false, or"],
    ["lease: 1s\nlease: 2s", "gate.yaml:2: Map keys must be unique"],
    ["- a", "use names and values"],
    [Buffer.from("\ufefflease: 1s", "utf16le"), "Save it as UTF-8"],
  ])("%s", (text, message) => {
    expect(() => load(text)).toThrow(message);
  });

  test("in a variable or a flag, without repeating a credential", () => {
    expect(() => load("", { upstream }, { WRITEGATE_LEASE: "soon" })).toThrow(
      "WRITEGATE_LEASE: lease: use a duration",
    );
    expect(() => load("", { upstream: "localhost:3000" })).toThrow(
      "--upstream: upstream: use the API's http or https URL",
    );
    expect(() => load("", { upstream: "http://user:hunter2@127.0.0.1" })).toThrow(
      /^(?!.*hunter2).*leave out the credentials/,
    );
  });
});

test.each([
  [
    "redis://cache",
    {
      topology: "single",
      nodes: [{ host: "cache", port: 6379 }],
      database: 0,
      prefix: "writegate:",
      replicas: undefined,
    },
  ],
  [
    "REDISS://gate:p%2F:w@rd@[::1]:7000/3?prefix=a+b:",
    {
      tls: true,
      nodes: [{ host: "::1", port: 7000 }],
      database: 3,
      prefix: "a+b:",
      login: { username: "gate", password: "p/:w@rd" },
    },
  ],
  [
    "redis+sentinel://:pw@a, b:1/main/2?sentinelPassword=s",
    {
      nodes: [{ port: 26379 }, { host: "b", port: 1 }],
      masterName: "main",
      database: 2,
      sentinelLogin: { password: "s" },
      shown: 'redis+sentinel://a, b:1/main/2, prefix "writegate:"',
    },
  ],
  ["rediss+cluster://a:1,b:2?replicas=1", { topology: "cluster", tls: true, replicas: 1 }],
])("the store %s", (store, expected) => {
  expect(parseSettings({ upstream, store }).store).toMatchObject(expected);
});

test("the published schema is current, and an editor can use it", async () => {
  await expect(`${JSON.stringify(jsonSchema(), null, 2)}\n`).toMatchFileSnapshot(
    `${ROOT}spec/settings.schema.json`,
  );
  const valid = new Ajv({ strict: false, validateFormats: false }).compile(jsonSchema());
  const route = { match: "POST /a", window: 0, caller: "shared", notApplied: [503, "/error"] };
  expect(valid({ upstream, listen: "127.0.0.1:80", routes: [route] })).toBe(true);
  for (const wrong of [{ windw: "5m" }, { others: "merge" }, { ignore: ["why"] }])
    expect(valid({ defaults: wrong })).toBe(false);
});

test.each([
  ["mcp", "mcp"],
  ["tool-calls", "mcp"],
  ["graphql", "graphql"],
])("the settings on the page %s are valid", (page, protocol) => {
  const blocks = [...readFileSync(`${ROOT}docs/${page}.md`, "utf8").matchAll(/```yaml\r?\n(.*?)```/gs)];
  expect(new Set(blocks.map(([, text]) => (load(text).routes[0] ?? load(text).defaults).protocol))).toEqual(
    new Set([protocol]),
  );
});

test("every setting is in the manual", () => {
  const manual = readFileSync(`${ROOT}docs/settings.md`, "utf8");
  const names = [...Object.keys(settingsSchema.shape), ...Object.keys(routeOptions.shape)];
  expect(names.filter((name) => !manual.includes(`\`${name}`))).toEqual([]);
});
