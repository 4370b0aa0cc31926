import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { JsonDocument } from "../../src/json/document.ts";
import { alikeForm } from "../../src/mcp/likeness.ts";
import { errorIn } from "../../src/mcp/response.ts";
import { parametersOf } from "../../src/mcp/schema.ts";
import { readsByName } from "../../src/mcp/tool-names.ts";
import { held, json, resets } from "../support/api.ts";
import { guarded, received } from "../support/gateway.ts";
import { textOf, verdictOf } from "./host.ts";

// The table in docs/tool-calls.md, through a gateway with no settings.

const inputSchema = {
  properties: {
    order: { type: "integer" },
    amount: { type: "number", default: 10 },
    sku: { anyOf: [{ type: "string" }, { type: "integer" }] },
    lines: { items: { properties: { count: { type: "integer", default: 1 } } } },
    sizes: { items: { default: 1 } },
    note: { type: "string" },
    reason: { type: "string" },
  },
};
const respond =
  (result) =>
  ({ response }) =>
    json(response, 200, { jsonrpc: "2.0", id: 1, result });
const says = (text, more = {}) => respond({ content: [{ type: "text", text }], ...more });
const failsWith = (text, more = {}) => says(text, { isError: true, ...more });

async function start(options = {}) {
  const { api, gate } = await guarded({ protocol: "mcp", ...options }, {}, { usually: says("done") });
  let sessions = 0;
  const post = (method, params, headers = {}) =>
    gate.post(
      "/mcp",
      { jsonrpc: "2.0", id: 1, method, params },
      { headers: { "mcp-session-id": `session-${++sessions}`, ...headers } },
    );
  api.next(respond({ tools: [{ name: "refund", inputSchema }] }));
  await post("tools/list", {});
  const send = (name, args = {}, headers = {}) => post("tools/call", { name, arguments: args }, headers);
  const call = async (...given) => (await send(...given)).body.result;
  const verdicts = async (...calls) => {
    const all = [];
    for (const each of calls) all.push(verdictOf(await call(...each)));
    return all;
  };
  const allow = (refusal) => call("writegate_allow", { ticket: refusal._meta["writegate/ticket"] });
  const cancel = (session) =>
    post("notifications/cancelled", { requestId: 1 }, { "mcp-session-id": session });
  return { api, gate, cancel, send, call, verdicts, allow };
}

const FIRST = ["refund", { order: 802, note: "the first parcel", reason: "late" }];
const ALIKE = ["refund", { order: "802", note: "the first parcel", reason: "delayed", amount: 10 }];
const SIMILAR = ["refund", { order: 802, note: "the second parcel", reason: "late" }];
const OTHER = ["refund", { order: 803 }];

describe("the earlier call", () => {
  test("is still running: an equal call is replayed, an alike one is refused, and a similar one runs", async () => {
    const { api, call } = await start();
    const answer = held(says("Refunded"));
    api.next(answer);
    const first = call(...FIRST);
    await received(api, 2);
    const waiting = [call(...FIRST), call(...ALIKE)];
    expect(verdictOf(await call(...SIMILAR))).toBe("ran");
    answer.release();
    const results = await Promise.all([first, ...waiting]);
    expect(results.map(verdictOf)).toEqual(["ran", "replayed", "self_duplicate"]);
    expect([textOf(results[2]), api.writes.length]).toEqual([expect.stringContaining("Refunded"), 3]);
  });

  test.each([
    ["ended without its result", resets, "no result", "outcome_unknown"],
    ["failed, and said to try again", failsWith("Busy. Try again."), "Busy", "outcome_unknown"],
    ["failed with a timeout", failsWith("The bank timed out"), "The bank", "outcome_unknown"],
    ["failed with another error", failsWith("No such order"), "No such order", "ran"],
    ["returned its result", says("Refunded"), "Refunded", "ran"],
  ])("%s", async (_name, ending, quoted, ofSimilar) => {
    const { api, call } = await start();
    api.next(ending);
    await call(...FIRST);
    for (const again of [await call(...FIRST), await call(...ALIKE)]) {
      expect([again.isError, textOf(again)]).toEqual([true, expect.stringContaining(quoted)]);
      expect(textOf(again)).toContain(again._meta["writegate/ticket"]);
    }
    const similar = await call(...SIMILAR);
    expect([verdictOf(similar), textOf(similar).includes(quoted)]).toEqual([ofSimilar, false]);
  });
});

test("a replay says if another write has come since, and has its result in the first block too", async () => {
  const { api, call, cancel } = await start();
  const replayAfter = async (args, between) => {
    const answer = held(says("Switched on"));
    api.next(answer);
    const count = api.writes.length;
    const first = call("set", args, { "mcp-session-id": "s" });
    await received(api, count + 1);
    await call(between);
    await cancel("s");
    answer.release();
    await first;
    return (await call("set", args)).content[0].text;
  };
  const warning = "its effect may no longer hold";
  expect(await replayAfter({ a: "on" }, "switch_off")).toMatch(new RegExp(`"Switched on".*${warning}`));
  expect(await replayAfter({ b: "on" }, "get_switch")).not.toContain(warning);
});

describe("a call that has returned its result", () => {
  const set = (value) => ["set", { value }];

  test("runs again after a different write, in whatever session", async () => {
    const { verdicts } = await start();
    expect(await verdicts(set(7), set(8), set(7), set(7))).toEqual(["ran", "ran", "ran", "self_duplicate"]);
  });

  test("is still refused after reads, refused calls and other callers' writes", async () => {
    const { api, verdicts } = await start();
    api.next(failsWith("No"));
    await verdicts(OTHER, FIRST, ["get_order"], OTHER, [...set(1), { "x-user-id": "bob" }]);
    api.next(({ response }) => json(response, 401, {}));
    await verdicts(set(2)).catch(() => undefined);
    expect([await verdicts(FIRST), api.writes.length]).toEqual([["self_duplicate"], 6]);
  });

  test("runs again after a write by a tool that is switched off", async () => {
    const { verdicts } = await start({ tools: { shell: { mode: "off" }, search: { mode: "off" } } });
    expect(await verdicts(FIRST, ["search"], FIRST, ["shell"], FIRST)).toEqual([
      "ran",
      "ran",
      "self_duplicate",
      "ran",
      "ran",
    ]);
  });

  test("may be repeated freely after one ticket, unlike any other call", async () => {
    const { call, verdicts, allow } = await start();
    await call(...FIRST);
    await allow(await call(...FIRST));
    expect(await verdicts(FIRST, ALIKE, FIRST, OTHER, OTHER)).toEqual([
      "ran",
      "ran",
      "ran",
      "ran",
      "self_duplicate",
    ]);
  });

  test("can be polled if its name says that it reads, unless the settings name it", async () => {
    const { verdicts } = await start({ tools: { get_ticket: {} } });
    expect(await verdicts(...Array(5).fill(["get_status"]))).toEqual(Array(5).fill("ran"));
    expect(await verdicts(["get_ticket"], ["get_ticket"])).toEqual(["ran", "self_duplicate"]);
  });

  test("is another caller's if the host names its users", async () => {
    const { verdicts } = await start();
    const by = (user) => [...FIRST, { "x-user-id": user }];
    expect(await verdicts(by("ann"), by("bob"), by("ann"))).toEqual(["ran", "ran", "self_duplicate"]);
  });

  test.each([
    [{ preset: "transparent" }, ["ran", "ran", "ran", "ran", "ran"]],
    [{ window: 0 }, ["ran", "ran", "ran", "ran", "ran"]],
    [
      { preset: "strict", ignore: ["/reason"] },
      ["ran", "replayed", "self_duplicate", "ran", "self_duplicate"],
    ],
  ])("under %j", async (options, expected) => {
    const { verdicts } = await start(options);
    expect(await verdicts(FIRST, FIRST, ALIKE, OTHER, FIRST)).toEqual(expected);
  });
});

test.each([
  ["returned", says("Refunded"), "replayed"],
  ["failed", failsWith("No"), "outcome_unknown"],
])(
  "a ticket that a new call has used does not let a resumed call that %s run again",
  async (_name, ending, verdict) => {
    const { api, call, verdicts, allow } = await start({ newRequestId: "duplicate" });
    const named = (id, args = FIRST) => [...args, { "idempotency-key": id }];
    api.next(ending);
    await call(...named("call-1"));
    await allow(await call(...named("call-2")));
    expect(await verdicts(named("call-3"), named("call-4", OTHER), named("call-1"), named("call-2"))).toEqual(
      ["ran", "ran", verdict, verdict],
    );
  },
);

test("no refusal or replay holds anything of a call whose arguments were not alike", async () => {
  // What makes the action is drawn apart from how it is spelled, so the test knows which calls are alike.
  const anyCall = fc.record({
    nth: fc.constantFrom(1, 1, 1, 2),
    note: fc.constantFrom("secret of ann", "secret of bob", "secret of cy"),
    reason: fc.constantFrom(undefined, "late", "it came late"),
    quoted: fc.boolean(),
    requestId: fc.constantFrom(undefined, undefined, undefined, "K1"),
    ending: fc.constantFrom("result", "error", "try again", "reset"),
    usesTicket: fc.boolean(),
  });
  const gateways = [];
  for (const options of [{}, { preset: "strict" }, { newRequestId: "duplicate" }])
    gateways.push(await start({ ...options, breaker: false }));
  const seen = new Set();
  let runs = 0;
  const property = fc.asyncProperty(fc.array(anyCall, { minLength: 4, maxLength: 8 }), async (calls) => {
    const { api, send } = gateways[++runs % gateways.length];
    const ran = [];
    for (const [at, { nth, note, reason, quoted, requestId, ending, usesTicket }] of calls.entries()) {
      const order = 10 * runs + nth;
      const [action, mark] = [`${order} ${note}`, `mark-${runs}-${at}-`];
      const withId = { structuredContent: { id: mark } };
      const endings = { error: failsWith(mark), "try again": failsWith(`${mark} Try again.`), reset: resets };
      const before = api.writes.length;
      api.next(endings[ending] ?? says(mark, withId));
      const headers = { "x-user-id": `team-${runs}`, ...(requestId && { "idempotency-key": requestId }) };
      const answer = await send("refund", { order: quoted ? String(order) : order, note, reason }, headers);
      api.forgetScript();
      if (api.writes.length > before) {
        const minted = requestId ? [] : [api.writes.at(-1).headers["write-request-id"]];
        ran.push({ action, secrets: [mark, answer.headers["content-key"], ...minted], note });
        continue;
      }
      const told = JSON.stringify(answer.headers) + answer.text;
      const others = ran.filter((each) => each.action !== action);
      for (const { secrets, note } of others)
        for (const secret of [...secrets, note]) expect(told).not.toContain(secret);
      if (others.length === ran.length) expect(told).not.toMatch(/already done|replayed|self_duplicate/);
      const { result } = answer.body;
      seen.add(`${verdictOf(result)} of ${others.length === ran.length ? "another" : "its own"}`);
      const ticket = result._meta["writegate/ticket"];
      if (usesTicket && ticket) await send("writegate_allow", { ticket }, { "x-user-id": `team-${runs}` });
    }
  });
  await fc.assert(property, { seed: 30, numRuns: 90 });
  expect([...seen]).toEqual(
    expect.arrayContaining([
      "outcome_unknown of another",
      "request_id_reused of another",
      "outcome_unknown of its own",
      "self_duplicate of its own",
      "replayed of its own",
    ]),
  );
});

test.each([
  [{ order: 1 }, { order: "1", amount: "10.0", Rationale: "why not" }, true],
  [{ lines: [{}] }, { lines: [{ count: "1" }] }, true],
  [{ order: 1 }, { order: "01" }, false],
  [{ sku: 1 }, { sku: "1" }, false],
  [{ sizes: [] }, { sizes: [1] }, false],
  [{ order: 1, note: "a b" }, { order: 1, note: "c d" }, false],
  [{ lines: [{ reason: "a" }] }, { lines: [{ reason: "b" }] }, false],
  [{ reasoning: "one thought" }, { reasoning: "another thought" }, false],
])("%j and %j are alike: %s", (one, other, expected) => {
  const [a, b] = [one, other].map((args) => alikeForm(JSON.stringify(args), parametersOf(inputSchema)));
  expect(a === b).toBe(expected);
});

test("a call that adds the explanation which its tool requires is a correction", () => {
  const parameters = parametersOf({ ...inputSchema, required: ["reason"] });
  expect(alikeForm('{"order":1}', parameters)).not.toBe(alikeForm('{"order":1,"reason":"late"}', parameters));
});

test("a name says that a tool reads only if it can mean nothing else", () => {
  const reading =
    "get_status list_updates searchIssues check_stock wait_for job_status job_progress status github.get_issue get_post";
  const writing =
    "set_status log_progress postStatus get_or_create_user check_out deposit_check create_list todo_list_add getaway";
  expect(`${reading} ${writing}`.split(" ").filter(readsByName)).toEqual(reading.split(" "));
});

test("an error invites a retry if it says to try again, or tells of a timeout", () => {
  const inviting = [
    "Please TRY AGAIN",
    "Try your request again",
    "Rate limited, retry in 3 s",
    "Request timed out",
    "table lock timeout",
    "httpx.ReadTimeout",
    "connect ETIMEDOUT",
    "504 Gateway Time-out",
    "DEADLINE_EXCEEDED",
    "Service temporarily unavailable",
    `${"a long trace ".repeat(500)}TimeoutError`,
  ];
  const definite = [
    'near "SELEC": syntax error',
    "no such table: retry_queue",
    "no such column: retry",
    'column "t.timeout" does not exist',
    "no column timeout_ms",
    "",
  ];
  const invites = (text) => {
    const response = JSON.stringify({ result: { content: [{ type: "text", text }], isError: true } });
    return !errorIn(new JsonDocument(response), { secrets: { names: [] } }).definite;
  };
  expect([...inviting, ...definite].filter(invites)).toEqual(inviting);
});
