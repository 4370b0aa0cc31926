import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { describe, expect, inject, test } from "vitest";
import { toolCallKey } from "../../src/key/index.ts";
import { answers, held, json, resets } from "../support/api.ts";
import { open } from "../support/client.ts";
import { guarded, received } from "../support/gateway.ts";
import { hasRedis } from "../support/has-redis.ts";
import { linkTo } from "../support/link.ts";
import { scratch } from "../support/scratch.ts";
import { storedBytes } from "../support/stored.ts";

// What the SDKs never send, against a server that answers as the test says.

const DONE = { content: [{ type: "text", text: "done" }] };
const idIn = (body) => /"id":("[^"]*"|\d+)/.exec(body)?.[1] ?? 1;
const message = (body, member, value) =>
  `{"jsonrpc":"2.0","id":${idIn(body)},"${member}":${typeof value === "string" ? value : JSON.stringify(value)}}`;
const returns =
  (result, headers = {}) =>
  ({ response, body }) =>
    json(response, 200, message(body, "result", result), headers);
const fails =
  (code, status = 200, text = "no") =>
  ({ response, body }) =>
    json(response, status, message(body, "error", { code, message: text }));
const streams =
  (textOf, { next = (response) => response.end(), headers = {} } = {}) =>
  ({ response, body }) =>
    response
      .writeHead(200, { "Content-Type": "text/event-stream", ...headers })
      .write(textOf(body), () => next(response));
const lists = (...tools) => returns({ tools });

const callText = (name, args = "{}", id = "1", more = "") =>
  `{"jsonrpc":"2.0","id":${id},"method":"tools/call","params":{"name":"${name}","arguments":${args}${more}}}`;

async function start(options = {}, more = {}) {
  const routes = [{ match: "* /mcp", protocol: "mcp", preset: "strict", ...options }];
  const { api, gate } = await guarded({}, { routes, ...more }, { usually: returns(DONE) });
  const post = (body, extra = {}) => gate.post("/mcp", body, extra);
  const call = (name, args = '{"n":1}', extra = {}) => post(callText(name, args), extra);
  const list = (step, extra = {}) =>
    api.next(step) && post({ jsonrpc: "2.0", id: 1, method: "tools/list" }, extra);
  const passes = async (name, extra = {}) =>
    (await call(name, "{}", extra)).headers["content-key"] === undefined;
  return { api, gate, post, call, list, passes };
}

const verdictOf = ({ body: { result } }) =>
  result._meta?.["writegate/reason"] ?? (result._meta?.["writegate/replayed"] ? "replayed" : "forwarded");

test("the envelope and the session are no part of a call, and the session is never replayed", async () => {
  const { api, post } = await start();
  api.next(returns(DONE, { "Mcp-Session-Id": "first" }));
  const body = callText("pay", '{ "b": 1.0, "a": "é" }', "1", ',"_meta":{"progressToken":1}');
  const first = await post(body, { headers: { "mcp-session-id": "first" } });
  const retry = await post(`\ufeff${callText("pay", '{"a":"e\\u0301","b":1}', '"x"')}\r\n`, {
    headers: { "mcp-session-id": "second" },
  });
  expect([verdictOf(retry), retry.body.id, retry.headers["idempotent-replayed"]]).toEqual([
    "replayed",
    "x",
    "true",
  ]);
  expect([first.headers["mcp-session-id"], retry.headers["mcp-session-id"]]).toEqual(["first", undefined]);
  expect(api.writes.map((write) => String(write.body))).toEqual([body]);
});

test.each(["\r\r", "\n", ""])("a response counts where its stream ends in %j", async (ending) => {
  const { api, call } = await start();
  api.next(streams((body) => `data: ${message(body, "result", DONE)}${ending}`));
  expect((await call("pay")).text).toMatch(/^data: .*"text":"done".*\n\n$/);
  expect([verdictOf(await call("pay")), api.writes.length]).toEqual(["replayed", 1]);
});

test("calls that differ share no key, though they share a JSON-RPC id", async () => {
  const { api, call } = await start({ only: ["/n"] });
  const calls = [
    ["pay", '{"n":9007199254740992}'],
    ["pay", '{"n":9007199254740993}'],
    ["Pay", '{"n":9007199254740993}'],
    ["pa\u00ef", "{}"],
    ["pai\u0308", "{}"],
    ["pay", '{"n":5,"n":9}'],
    ["pay", '{"n":9}'],
    ["pay", '{"other":1}'],
    ["pay", '{"other":2}'],
  ];
  for (const [name, args] of calls) {
    const key = toolCallKey({ resource: "/mcp", name, arguments: args }, { only: ["/n"] });
    expect((await call(name, args)).headers["content-key"]).toBe(key);
  }
  expect(api.writes).toHaveLength(calls.length);
});

test("the key of a tool call is the one in the spec", () => {
  expect(toolCallKey({ resource: "/mcp", name: "refund", arguments: { order: 41 } })).toBe(
    "wg1:43539da6b09728b328a1e96b0fa44efae1a2355af0a5720e6ae585e15bee8608",
  );
});

test("64-bit numbers come back whole", async () => {
  const { api, post, gate } = await start();
  api.next(returns('{"content":[],"structuredContent":{"id":18446744073709551615}}'));
  for (const id of ["9007199254740993", "9007199254740995"]) {
    const { text } = await post(callText("pay", "{}", id));
    expect(text).toContain(`"id":${id},`);
    expect(text).toContain('"structuredContent":{"id":18446744073709551615');
  }
  await gate.journal(2);
  expect(gate.outputs.journal.text).toContain('"id":18446744073709551615');
});

test("a request id comes from the header or _meta, and belongs to its tool", async () => {
  const { api, post, call } = await start({ window: 0, requireRequestId: true });
  const withMeta = (id) => callText("pay", '{"n":1}', "2", `,"_meta":{"writegate/request_id":${id}}`);
  const verdicts = [
    await call("pay", '{"n":1}', { id: "K1" }),
    await post(withMeta('"K1"')),
    await call("ship", '{"n":1}', { id: "K1" }),
    await post(withMeta('"K1"'), { id: "K2" }),
    await post(withMeta("{}")),
    await call("pay"),
  ].map(verdictOf);
  expect(verdicts).toEqual([
    "forwarded",
    "replayed",
    "forwarded",
    "invalid_request_id",
    "invalid_request_id",
    "request_id_required",
  ]);
  expect(api.writes.map(({ headers }) => headers["write-request-id"])).toEqual(["K1", "K1"]);
});

const gzipped = ({ response, body }) =>
  json(response, 200, gzipSync(message(body, "result", DONE)), { "Content-Encoding": "gzip" });
const cutShort = ({ response }) =>
  response
    .writeHead(200, { "Content-Type": "application/json", "Content-Length": 99 })
    .write("{", () => response.destroy());

test.each([
  ["an unknown tool", fails(-32602, 200, "Unknown tool: pay"), "not-applied"],
  ["wrong arguments", fails(-32602, 400, "Invalid arguments for tool pay: n is missing"), "not-applied"],
  ["a request that was not read", answers(400, { id: null, error: { code: -32600 } }), "not-applied"],
  ["a host without sampling", fails(-32601, 200, "Method not found"), "unknown"],
  ["the same in a 404", fails(-32601, 404, "Method not found"), "unknown"],
  ["a Python host without sampling", fails(-32600, 200, "Sampling not supported"), "unknown"],
  ["a capability that the tool missed", fails(-32021, 400), "unknown"],
  ["another server's unknown tool", fails(-32602, 200, "Unknown tool: notify"), "unknown"],
  ["a session that has ended", fails(-32001, 404), "not-applied"],
  ["a 401", answers(401), "not-applied"],
  ["a request for input", returns({ resultType: "input_required", requestState: "s" }), "not-applied"],
  ["an internal error", fails(-32603), "unknown"],
  ["an internal error in a 400", fails(-32603, 400), "unknown"],
  ["an error of the server's own", fails(1234), "unknown"],
  ["a 500", fails(-32602, 500), "unknown"],
  ["a 202", answers(202, ""), "unknown"],
  ["a reset", resets, "unknown"],
  ["half an answer", cutShort, "unknown"],
  ["a stream without a response", streams(() => ": hello\n\n"), "unknown"],
  [
    "a stream that answers another request",
    streams(() => `data: ${message('"id":7', "result", DONE)}\n\n`),
    "unknown",
  ],
  ["a compressed answer", gzipped, "applied"],
  [
    "a compressed stream",
    streams((body) => gzipSync(`data: ${message(body, "result", DONE)}\n\n`), {
      headers: { "Content-Encoding": "gzip" },
    }),
    "applied",
  ],
  [
    "a stream with CRLF that stays open",
    streams((body) => `data: ${message(body, "result", DONE).replace(",", ",\r\ndata: ")}\r\n\r\n`, {
      next: () => undefined,
    }),
    "applied",
  ],
])("the outcome of %s", async (_name, step, outcome) => {
  const { api, gate, call } = await start();
  api.next(step);
  await call("pay");
  const retry = verdictOf(await call("pay"));
  const expected = {
    "not-applied": ["forwarded", 2],
    unknown: ["outcome_unknown", 1],
    applied: ["replayed", 1],
  };
  expect([retry, api.writes.length]).toEqual(expected[outcome]);
  expect((await gate.journal(2))[0].outcome).toBe(outcome);
});

test("a stream that breaks ends with a result that says so", async () => {
  const { api, call } = await start();
  const progress = 'id: 1\ndata: {"jsonrpc":"2.0","method":"notifications/progress"}\n\n';
  api.next(
    streams(() => `${progress}data: {"half`, { next: (response) => response.destroy() }),
    answers(405),
  );
  const { text } = await call("pay");
  expect(text.startsWith(progress)).toBe(true);
  const last = JSON.parse(text.slice(`${progress}data: `.length));
  expect([last.id, verdictOf({ body: last })]).toEqual([1, "upstream_lost"]);
  expect(api.reads.map(({ headers }) => headers["last-event-id"])).toEqual(["1"]);
});

test("past the route's timeout the model is told to call again, and a late stream settles the call", async () => {
  const { api, call } = await start({ timeout: "50ms" });
  const late = held(streams((body) => `data: ${message(body, "result", DONE)}\n\n`));
  api.next(late);
  const first = await call("pay");
  expect([first.status, verdictOf(first), first.body.result._meta["writegate/retryable"]]).toEqual([
    200,
    "upstream_timeout",
    true,
  ]);
  late.release();
  expect([verdictOf(await call("pay")), api.writes.length]).toEqual(["replayed", 1]);
});

test("a result that is too large to keep reaches its caller, and the retry is told that it is done", async () => {
  const { api, call } = await start();
  const large = { content: [{ type: "text", text: "x".repeat(5 * 2 ** 20) }] };
  api.next(streams((body) => `data: ${message(body, "result", large)}\n\n`));
  expect((await call("pay")).text.length).toBeGreaterThan(5 * 2 ** 20);
  const retry = await call("pay");
  expect([verdictOf(retry), retry.body.result._meta["writegate/replayed"], api.writes.length]).toEqual([
    "self_duplicate",
    true,
    1,
  ]);
});

test("a compressed call, and one under another media type, are the same call", async () => {
  const { api, post, call } = await start();
  await post(gzipSync(callText("pay", '{"n":1}')), { headers: { "content-encoding": "gzip" } });
  expect(verdictOf(await call("pay", '{"n":1}', { headers: { "content-type": "text/plain" } }))).toBe(
    "replayed",
  );
  expect(api.writes).toHaveLength(1);
});

test("a replay suits the revision of the retry, and never gives a task for a result", async () => {
  const { api, post, call } = await start();
  await call("pay");
  const modern = ',"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}';
  expect((await post(callText("pay", '{"n":1}', "2", modern))).body.result.resultType).toBe("complete");

  const working = returns({ taskId: "t1", status: "working" });
  api.next(returns({ task: { taskId: "t1" } }), working, working);
  const asTask = callText("export", '{"n":1}', "1", ',"task":{}');
  await post(asTask);
  expect((await post(asTask)).body.result).toEqual({
    task: { taskId: "t1" },
    _meta: expect.objectContaining({ "writegate/replayed": true }),
  });
  expect(verdictOf(await call("export"))).toBe("self_duplicate");
});

test("a call that a probe has found is a valid result, also for a tool with an output schema", async () => {
  const { api, call, list } = await start({ probe: { get: "/refunds?order={body/n}" } });
  await list(lists({ name: "typed", outputSchema: { type: "object" } }));
  const settled = async (name) => {
    api.next(resets, answers(200, { id: "re_1" }));
    await call(name);
    return (await call(name)).body.result;
  };
  const said = {
    content: [{ text: expect.stringContaining('already done (id "re_1")') }],
    _meta: { "writegate/replayed": true, "writegate/id": "re_1" },
  };
  const [plain, typed] = [await settled("plain"), await settled("typed")];
  expect([plain, typed]).toMatchObject([said, said]);
  // Only an error may come without structuredContent.
  expect([plain.isError, typed.isError]).toEqual([undefined, true]);
  expect(api.reads.map(({ url }) => url)).toEqual(["/refunds?order=1", "/refunds?order=1"]);
});

test("what a server could read in another way is refused, and what is no call passes", async () => {
  const { api, post, list } = await start();
  await list(lists({ name: "read", annotations: { readOnlyHint: true } }));
  const refused = [
    ['{"id":1,"method":"tools/call","method":"ping","params":{"name":"pay"}}', "invalid_request"],
    ['{"id":1,"Method":"tools/call","params":{"name":"pay"}}', "invalid_request"],
    ['{"id":1,"method":"tools/call","params":{"name":"pay","n\\u0061me":"read"}}', "invalid_request"],
    ['{"id":1,"method":"tools/call","params":{"name":"pay","argumentſ":{"n":2}}}', "invalid_request"],
    ['{"method":"tools/call","params":{"name":"pay"}}', "invalid_request"],
    ['{"id":1,"method":"tools/call","params":["pay"]}', "invalid_request"],
    [`[${callText("read")},${callText("pay")}]`, "invalid_request"],
    [callText("pay", '{"n":NaN}'), "invalid_json"],
    [Buffer.from(callText("pay", '{"n":"é"}'), "latin1"), "invalid_json"],
    [callText("pay", "[".repeat(600) + "]".repeat(600)), "body_too_deep"],
  ];
  for (const [body, reason] of refused) {
    const { status, body: answer } = await post(body);
    expect([status, answer.error.data["writegate/reason"]], String(body)).toEqual([400, reason]);
  }
  expect(api.writes).toHaveLength(1);

  const passed = [
    '{"id":1,"method":"ping"}',
    '{"id":1,"result":{}}',
    '{"method":"notifications/cancelled","params":{"requestId":1}}',
    `[${callText("read")}]`,
    "[]",
    "7",
  ];
  for (const body of [...passed, ...passed])
    expect((await post(body, { id: "K1" })).headers["content-key"]).toBeUndefined();
  expect(api.writes).toHaveLength(1 + 2 * passed.length);
});

describe("hints", () => {
  const marked = { name: "sql", annotations: { readOnlyHint: true } };
  const unmarked = { name: "sql", annotations: { readOnlyHint: "true", destructiveHint: false } };

  test("add up over pages, and hold within a tenant", async () => {
    const { list, passes } = await start();
    expect(await passes("sql")).toBe(false);
    await list(lists(marked));
    await list(
      streams((body) => `data: ${message(body, "result", { tools: [{ ...marked, name: "next" }] })}\n\n`),
    );
    expect([await passes("sql"), await passes("next"), await passes("SQL")]).toEqual([true, true, false]);
    expect(await passes("sql", { headers: { "x-tenant-id": "other" } })).toBe(false);
  });

  test("that anyone has seen missing hold only for callers who have seen them since", async () => {
    const { list, passes } = await start();
    const forBoth = async () => [await passes("sql"), await passes("sql", { token: "admin" })];
    await list(lists(marked));
    await list(lists(unmarked), { token: "admin" });
    expect(await forBoth()).toEqual([false, false]);
    await list(lists(marked));
    expect(await forBoth()).toEqual([true, false]);
    await list(lists(unmarked));
    expect(await forBoth()).toEqual([false, false]);
  });
});

test.runIf(hasRedis)(
  "while the store is down, marked tools pass and other calls are told to try again",
  async () => {
    const url = new URL(inject("redisUrls").redis);
    const link = await linkTo(Number(url.port));
    const { api, call, list } = await start(
      {},
      { store: `redis://127.0.0.1:${link.port}?prefix=${randomUUID()}:` },
    );
    await list(lists({ name: "read", annotations: { readOnlyHint: true } }));
    link.out = () => undefined;
    const [, refused] = await Promise.all([call("read"), call("pay")]);
    link.heal();
    expect([verdictOf(refused), refused.body.result._meta["writegate/retryable"]]).toEqual([
      "store_unavailable",
      true,
    ]);
    expect(api.writes.slice(1).map(({ body }) => JSON.parse(body).params.name)).toEqual(["read"]);
  },
);

test.runIf(hasRedis)("a round whose state cannot be noted is not handed to the caller", async () => {
  const link = await linkTo(Number(new URL(inject("redisUrls").redis).port));
  const { api, call } = await start({}, { store: `redis://127.0.0.1:${link.port}?prefix=${randomUUID()}:` });
  api.next((exchange) => {
    link.out = () => undefined;
    returns({ resultType: "input_required", requestState: "s1" })(exchange);
  });
  const answer = await call("pay");
  link.heal();
  expect([verdictOf(answer), answer.body.result.requestState]).toEqual(["store_unavailable", undefined]);
});

test.each([[{ host: "evil.example" }], [{ origin: "https://evil.example" }]])(
  "a local server sees %j, and its refusal is not answered from the store",
  async (headers) => {
    const { api, call } = await start();
    const checks = (exchange) =>
      (/evil/.test(exchange.request.headers.host + exchange.request.headers.origin)
        ? answers(403)
        : returns(DONE))(exchange);
    api.next(checks, checks, checks);
    const page = { token: null, headers };
    const statuses = [
      await call("pay", "{}", page),
      await call("pay", "{}", { token: null }),
      await call("pay", "{}", page),
    ];
    expect(statuses.map(({ status }) => status)).toEqual([403, 200, 403]);
  },
);

test("a caller that keeps up gets any number of large events", async () => {
  const { api, gate } = await start();
  const event = `data: ${JSON.stringify({ jsonrpc: "2.0", method: "note", params: "x".repeat(100_000) })}\n\n`;
  let received = 0;
  api.next(async ({ response, body }) => {
    response.writeHead(200, { "Content-Type": "text/event-stream" });
    for (let sent = 1; sent <= 400; sent++) {
      response.write(event);
      if (sent % 40 === 0) await expect.poll(() => received).toBeGreaterThanOrEqual(sent * event.length);
    }
    response.end(`data: ${message(body, "result", DONE)}\n\n`);
  });
  const [response] = await once(open(gate.url, "POST", "/mcp").end(callText("pay")), "response");
  let last = "";
  for await (const chunk of response) {
    received += chunk.length;
    last = String(chunk);
  }
  expect(last).toContain('"text":"done"');
});

test("without sessions, one caller's call does not swallow another's cancellation", async () => {
  const { api, call, post } = await start();
  const answer = held(returns(DONE));
  api.next(answer);
  const running = call("pay");
  await received(api, 1);
  const cancel = async (token) =>
    (await post({ jsonrpc: "2.0", method: "notifications/cancelled", params: { requestId: 1 } }, { token }))
      .headers["write-cancellation"];
  expect([await cancel("bob"), await cancel("alice"), api.writes.length]).toEqual([undefined, "ignored", 2]);
  answer.release();
  await running;
});

test("a call that fails because its input was declined runs again, even under its request id", async () => {
  const { api, post } = await start();
  api.next(returns({ ...DONE, isError: true }), returns({ ...DONE, isError: true }));
  const answering = (action) =>
    post(callText("wipe", "{}", "1", `,"inputResponses":{"sure":{"action":"${action}"}}`), { id: "K1" });
  const verdicts = [
    await answering("decline"),
    await answering("decline"),
    await answering("accept"),
    await answering("accept"),
  ];
  expect([verdicts.map(verdictOf), api.writes.length]).toEqual([
    ["forwarded", "forwarded", "forwarded", "replayed"],
    3,
  ]);
});

test("behind a trusted proxy, a local server still gets its own Host", async () => {
  const { api, call } = await start({}, { trustProxy: "loopback" });
  await call("pay", "{}", { headers: { host: "mcp.example" } });
  expect(api.writes[0].headers.host).toBe(new URL(api.url).host);
});

test("calls that arrive together at two gateways run once, and a host can look the call up", async () => {
  const { api, gate, another } = await guarded(
    { protocol: "mcp", preset: "strict" },
    {},
    { usually: returns(DONE) },
  );
  const gates = [gate, await another()];
  const results = await Promise.all(
    [0, 1, 2, 3].map((id) => gates[id % 2].post("/mcp", callText("pay", '{"n":1}', String(id)))),
  );
  expect(results.map(({ body }) => body.id)).toEqual([0, 1, 2, 3]);
  expect([results.map(verdictOf).sort(), api.writes.length]).toEqual([
    ["forwarded", "replayed", "replayed", "replayed"],
    1,
  ]);
  const key = toolCallKey({ resource: "/mcp", name: "pay", arguments: { n: 1 } });
  expect((await gate.get(`/.well-known/writegate/writes/${key}`)).body.outcome).toBe("applied");
});

describe("modes", () => {
  test("observe changes and refuses nothing, and journals what it would do", async () => {
    const { api, gate, post, call } = await start({ mode: "observe", maxBody: 200 });
    const events = (body) => `:hi\r\ndata:${message(body, "result", DONE)}\r\n\r\n`;
    api.next(streams(events));
    expect((await call("pay")).text).toBe(events(""));
    await gate.journal(1);
    expect((await call("pay")).text).toBe(message("", "result", DONE));
    await gate.journal(2);
    for (const body of ["{", callText("pay", `"${"x".repeat(300)}"`)])
      expect((await post(body)).status).toBe(200);
    await received(api, 4);
    expect((await gate.journal(4)).map(({ verdict }) => verdict)).toEqual([
      "forwarded",
      "replayed",
      "invalid_json",
      "body_too_large",
    ]);
  });

  test("a tool can be enforced or observed on a route that is off, and have its own limit", async () => {
    const tools = {
      pay: { mode: "enforce", maxBody: 400 },
      ship: { mode: "observe" },
      tip: { mode: "enforce" },
    };
    const { api, gate, call } = await start({ mode: "off", maxBody: 200, tools });
    const long = `"${"x".repeat(200)}"`;
    const verdicts = [];
    for (const [name, args] of [["pay", long], ["pay", long], ["tip", long], ["ship"], ["other"], ["other"]])
      verdicts.push(verdictOf(await call(name, args)));
    expect(verdicts).toEqual([
      "forwarded",
      "replayed",
      "body_too_large",
      "forwarded",
      "forwarded",
      "forwarded",
    ]);
    expect([api.writes.length, (await gate.journal(4))[3].mode]).toEqual([4, "observe"]);
  });
});

test("the journal bounds a tool's name, and shows the arguments without their envelope", async () => {
  const { gate, call } = await start({}, { journal: { arguments: true } });
  for (const last of ["a", "b"]) await call("x".repeat(500) + last, '{"n":1}', { id: "K1" });
  const lines = await gate.journal(2);
  expect(lines.map(({ operation, verdict }) => [operation.length, verdict])).toEqual([
    [128, "forwarded"],
    [128, "forwarded"],
  ]);
  expect(lines[0].arguments).toEqual({ n: 1 });
});

describe("with no preset", () => {
  const FAILED = returns({ content: [{ type: "text", text: "Try again" }], isError: true });
  const inputSchema = {
    $defs: { Size: { enum: ["extra large", "extra small"] } },
    required: ["title"],
    properties: {
      title: { type: "string" },
      size: { anyOf: [{ $ref: "#/$defs/Size" }, { type: "null" }] },
      at: { type: "string", format: "date-time" },
      options: { default: {}, properties: { draft: { default: false } } },
      lines: { items: { properties: { count: { default: 1 } } } },
    },
  };
  const FIRST =
    '{"title":"a b","id":9007199254740993,"size":"extra large","lines":[{"sku":"x","note":"a b"}]}';
  const changed = (old, text) => FIRST.replace(old, text);

  test("a failed call holds those that differ only in free text and defaults", async () => {
    const { api, call, list } = await start({ preset: undefined });
    await list(lists({ name: "pay", inputSchema }));
    api.next(FAILED);
    await call("pay", FIRST);
    const differing = async (args) =>
      /differs from it only in (.*)\./.exec((await call("pay", args)).body.result.content[0].text)?.[1];
    for (const [args, names] of [
      [changed('"a b"', '"c d"'), '"title"'],
      [changed(',"note":"a b"', ',"count":1.0'), '"lines"'],
      [changed("{", '{"options":{"draft":false},"why":"no reason",'), '"options", "why"'],
      [changed("993", "992"), undefined],
      [changed("large", "small"), undefined],
      [changed("{", '{"at":"2026-01-01 10:00:00Z",'), undefined],
      [changed("{", '{"options":{"draft":true},'), undefined],
      [changed('"title":"a b",', ""), undefined],
      [changed('"x"', '"y"'), undefined],
    ])
      expect(await differing(args), args).toBe(names);
    expect(api.writes).toHaveLength(8);
    for (const other of [{ token: "bob" }, { id: "K1" }])
      expect(verdictOf(await call("pay", changed('"a b"', '"c d"'), other))).toBe("forwarded");
  });

  test("a wrong guess costs one ticket, which leaves the failed call held, and the store has no arguments", async () => {
    const store = scratch("store.db");
    const { api, call } = await start({ preset: undefined }, { store });
    const say = (text) => call("say", JSON.stringify({ to: "ops", text }));
    api.next(FAILED);
    await say("the first message");
    const ticket = (await say("the second message")).body.result._meta["writegate/ticket"];
    await call("writegate_allow", JSON.stringify({ ticket }));
    const verdicts = [
      await say("the second message"),
      await say("the third message"),
      await say("the first message"),
    ];
    expect(verdicts.map(verdictOf)).toEqual(["forwarded", "forwarded", "outcome_unknown"]);
    expect(storedBytes(store)).not.toMatch(/first message|"ops"/);
  });

  test("a result that never reached its host outlasts window, until it has", async () => {
    const { api, gate, call } = await start({ preset: "transparent", window: "1ms", timeout: "50ms" });
    const late = held(returns(DONE));
    api.next(late);
    await call("pay");
    late.release();
    await expect.poll(() => gate.outputs.log.text).toContain("late answer");
    await sleep(5);
    const [retry, repeat] = [await call("pay"), await call("pay")];
    expect([verdictOf(retry), verdictOf(repeat), api.writes.length]).toEqual(["replayed", "forwarded", 2]);
    expect(retry.body.result.content[0].text).toContain(retry.body.result._meta["writegate/ticket"]);
  });

  test("a sample in other words is similar, and another answer of the user's is not", async () => {
    const { api, post } = await start({ preset: undefined });
    const round = (text, amount) => {
      const sample = { role: "assistant", model: "m", content: { type: "text", text } };
      const inputs = { sample, ask: { action: "accept", content: { amount } } };
      return post(callText("pay", "{}", "1", `,"inputResponses":${JSON.stringify(inputs)}`));
    };
    api.next(resets);
    await round("Yes", 5);
    expect([await round("Sure", 5), await round("Sure", 7)].map(verdictOf)).toEqual([
      "outcome_unknown",
      "forwarded",
    ]);
  });

  test.each([
    [{ status: "completed", result: DONE }, "self_duplicate"],
    [{ status: "working" }, "replayed"],
    [{ status: "completed", result: { ...DONE, isError: true } }, "outcome_unknown"],
    [{ status: "failed", error: { code: -32603, message: "no" } }, "outcome_unknown"],
    [{ status: "cancelled" }, "outcome_unknown"],
  ])("in 2026-07-28, after a poll of its task shows %j, an equal call is %s", async (state, verdict) => {
    const { api, post } = await start({ preset: undefined });
    const call = () =>
      post(callText("pay", "{}", "1", ',"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}'));
    const polled = returns({ resultType: "complete", taskId: "t1", ...state });
    api.next(returns({ resultType: "task", taskId: "t1", status: "working" }), polled, polled);
    await call();
    await post({ jsonrpc: "2.0", id: 2, method: "tasks/get", params: { taskId: "t1" } });
    expect(verdictOf(await call())).toBe(verdict);
  });
});
