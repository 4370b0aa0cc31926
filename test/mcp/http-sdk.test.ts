import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { acceptedContent, inputRequired } from "@modelcontextprotocol/server";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { toolCallKey } from "../../src/key/index.ts";
import { ROOT } from "../support/process.ts";
import { guardedShop, holdRefunds } from "./peers.ts";

const SESSIONS = { sessions: true };
const MODERN = { modern: true };
const ALREADY_DONE =
  /^This call did not run now\. This was already done \d+ s ago, and was not done again\. This is the result of that first call\.$/;
const reasonOf = (result) => result.isError && result._meta["writegate/reason"];
const committed = (shop, count = 1) => expect.poll(() => shop.refunds.length).toBe(count);

describe.each([
  ["2025-11-25 with sessions and streams", SESSIONS],
  ["2025-11-25 with sessions and JSON", { sessions: true, json: true }],
  ["2025-11-25 with streams", {}],
  ["2025-11-25 with JSON", { json: true }],
  ["2026-07-28 with streams", MODERN],
  ["2026-07-28 with JSON", { modern: true, json: true }],
])("%s", (_name, kind) => {
  test("a retry is replayed, a repeat on purpose runs, and refusals reach the model", async () => {
    const { shop, gate, connect } = await guardedShop(kind);
    const [agent, restarted, stranger] = await Promise.all([
      connect(),
      connect(),
      connect(gate, { token: "bob" }),
    ]);
    // From here on the client checks structuredContent against the tool's schema.
    await restarted.client.listTools();

    const first = await agent.call("refund", { order: 41 });
    const minted = first._meta["writegate/request_id"];
    expect(first._meta["writegate/replayed"]).toBeUndefined();
    // The schema has no room for the notice.
    const repeat = await restarted.call("refund", { order: 41 });
    expect([reasonOf(repeat), repeat.content[0].text]).toEqual([
      "self_duplicate",
      expect.stringContaining("returned: Refunded: re_1"),
    ]);
    const retry = await restarted.call("refund", { order: 41 }, { id: minted });
    expect(retry.content).toEqual([
      { type: "text", text: expect.stringMatching(ALREADY_DONE) },
      ...first.content,
    ]);
    expect(retry.structuredContent).toEqual({ id: "re_1" });
    expect(retry._meta).toMatchObject({ "writegate/replayed": true, "writegate/request_id": minted });
    const collision = await stranger.call("refund", { order: 41 });
    expect(reasonOf(collision)).toBe("third_party_collision");
    expect(JSON.stringify(collision)).not.toMatch(new RegExp(`re_1|${minted}`));
    expect(reasonOf(await restarted.call("refund", { order: 42 }, { id: minted }))).toBe("request_id_reused");
    expect((await agent.call("refund", { order: 41 }, { id: "again" })).structuredContent).toEqual({
      id: "re_2",
    });
    expect(shop.refunds).toHaveLength(2);

    const [line, , replayed] = await gate.journal(6);
    expect(line).toMatchObject({
      protocol: "mcp",
      operation: "refund",
      resource: "/mcp",
      request_id: minted,
      id: "re_1",
      outcome: "applied",
      content_key: toolCallKey({ resource: "/mcp", name: "refund", arguments: { order: 41 } }),
    });
    expect(replayed).toMatchObject({ operation: "refund", verdict: "replayed", attempt: 3 });
  });

  test("a call that its caller gives up runs to its end, and the retry gets the result", async () => {
    const { shop, connect } = await guardedShop(kind);
    const { call, client } = await connect();
    const hold = holdRefunds(shop);
    const giveUp = new AbortController();
    const first = call("refund", { order: 41 }, { signal: giveUp.signal });
    await committed(shop);
    giveUp.abort();
    await expect(first).rejects.toThrow();
    // By the end of a round trip, a cancellation would have reached the server.
    await client.listTools();

    const retry = call("refund", { order: 41 });
    hold.release();
    expect(await retry).toMatchObject({
      structuredContent: { id: "re_1" },
      _meta: { "writegate/replayed": true },
    });
    expect([shop.refunds.length, hold.aborted]).toEqual([1, false]);
  });

  test("a tool that commits and then fails is not run again", async () => {
    const { shop, connect } = await guardedShop(kind);
    const { call } = await connect();
    shop.after = () => Promise.reject(new Error("no receipt"));
    expect(await call("refund", { order: 41 })).toMatchObject({
      isError: true,
      content: [{ text: "no receipt" }],
    });
    const retry = await call("refund", { order: 41 });
    expect(reasonOf(retry)).toBe("outcome_unknown");
    expect(retry.content[0].text).toContain("Check whether it took effect before calling again");
    expect(shop.refunds).toHaveLength(1);
  });
});

describe.each([
  ["2025-11-25", SESSIONS],
  ["2026-07-28", MODERN],
])("%s", (_name, kind) => {
  test("progress reaches the first caller while the tool runs", async () => {
    const { shop, connect } = await guardedShop(kind);
    const { call } = await connect();
    const hold = holdRefunds(shop, ({ progress }) => progress(1));
    const result = await call("refund", { order: 41 }, { onprogress: hold.release });
    expect(result.structuredContent).toEqual({ id: "re_1" });
  });

  test("marked tools pass, also at another gateway and after a restart, and the others are logged once", async () => {
    const { gate, another, connect } = await guardedShop(kind);
    const counts = async ({ call }, name) =>
      [await call(name), await call(name)].map(({ content }) => content.at(-1).text);
    await (await connect()).client.listTools();
    await (await connect()).client.listTools();
    expect(gate.outputs.log.text.match(/warning: these tools.*/g)).toEqual([
      expect.stringMatching(/POST \/mcp .* guarded: refund, search\. .* tools: \{ NAME: \{ mode: off \} \}/),
    ]);

    expect(await counts(await connect(await another()), "balance")).toEqual(["1", "2"]);
    await gate.close();
    const later = await connect(await another(), { token: "refreshed" });
    expect(await counts(later, "set_limit")).toEqual(["3", "4"]);
    expect(await counts(later, "search")).toEqual(["5", "5"]);
  });
});

test("tools overrides hints, and takes route options", async () => {
  const tools = {
    search: { mode: "off" },
    set_limit: {},
    refund: { ignore: ["/reason"], notApplied: ["/result/isError"] },
  };
  const { shop, gate, connect } = await guardedShop(SESSIONS, { tools });
  const { call, client } = await connect();
  await client.listTools();
  for (const name of ["search", "search", "set_limit", "set_limit"]) await call(name);
  expect(shop.reads).toBe(3);
  expect(gate.outputs.log.text).not.toContain("these tools");

  shop.after = () => Promise.reject(new Error("rolled back"));
  await call("refund", { order: 41, reason: "late" });
  shop.after = () => ({ content: [], structuredContent: { id: "re_2" }, isError: false });
  await call("refund", { order: 41, reason: "late" });
  expect((await call("refund", { order: 41, reason: "it came late" }))._meta["writegate/replayed"]).toBe(
    true,
  );
  expect(shop.refunds).toHaveLength(2);
});

test("the README's agent times out, calls again, and is told that it is done", async () => {
  const { shop, connect } = await guardedShop(SESSIONS);
  const { call } = await connect();
  const hold = holdRefunds(shop);
  await expect(call("refund", { order: 41 }, { timeout: 50 })).rejects.toThrow("Request timed out");
  await committed(shop);
  hold.release();
  const { content } = await call("refund", { order: 41 });
  const said = content.map(({ text }) => text.replace(/\d+ s ago/, "2 s ago"));
  expect(said).toEqual([expect.stringMatching(ALREADY_DONE), "Refunded: re_1"]);
  expect(shop.refunds).toHaveLength(1);
  for (const page of ["README.md", "docs/mcp.md"])
    for (const line of said) expect(readFileSync(ROOT + page, "utf8").replace(/\n\s+/g, " ")).toContain(line);
});

test("a cancellation that reaches another gateway does not stop the call either", async () => {
  const { shop, gate, another, connect } = await guardedShop(SESSIONS);
  const other = await another();
  const cancellations = [];
  const balanced = async (url, init) => {
    if (!init.body?.includes("notifications/cancelled")) return fetch(url, init);
    const response = await fetch(`${other.url}/mcp`, init);
    cancellations.push(response.headers.get("write-cancellation"));
    return response;
  };
  const { call } = await connect(gate, { fetch: balanced });
  const hold = holdRefunds(shop);
  const giveUp = new AbortController();
  const first = call("refund", { order: 41 }, { signal: giveUp.signal }).catch(() => undefined);
  await committed(shop);
  giveUp.abort();
  await first;
  await expect.poll(() => cancellations).toEqual(["ignored"]);
  hold.release();
  expect((await call("refund", { order: 41 })).structuredContent).toEqual({ id: "re_1" });
  expect([shop.refunds.length, hold.aborted]).toEqual([1, false]);
});

test.each([
  ["2025-11-25", SESSIONS],
  ["2026-07-28", MODERN],
])("in %s a call that is not guarded can still be cancelled", async (_name, kind) => {
  const { shop, connect } = await guardedShop(kind, { tools: { refund: { mode: "off" } } });
  const { call } = await connect();
  const signals = [];
  const hold = holdRefunds(shop, ({ signal }) => signals.push(signal));
  const giveUp = new AbortController();
  const first = call("refund", { order: 41 }, { signal: giveUp.signal }).catch(() => undefined);
  await committed(shop);
  giveUp.abort();
  await first;
  await expect.poll(() => signals[0].aborted).toBe(true);
  hold.release();
});

test("a session ends only after its calls have", async () => {
  const { shop, gate, connect } = await guardedShop(SESSIONS);
  const [leaving, next] = await Promise.all([connect(), connect()]);
  const hold = holdRefunds(shop);
  const first = leaving.call("refund", { order: 41 }).catch(() => undefined);
  await committed(shop);
  const ending = leaving.transport.terminateSession();
  await next.client.listTools();
  expect(shop.methods).not.toContain("DELETE");
  hold.release();
  await Promise.all([first, ending]);
  expect(shop.methods).toContain("DELETE");
  expect((await next.call("refund", { order: 41 })).structuredContent).toEqual({ id: "re_1" });
  expect((await gate.journal(2)).map(({ verdict }) => verdict)).toEqual(["forwarded", "replayed"]);
});

function newEventStore() {
  const events = [];
  return {
    storeEvent: async (stream, message) => String(events.push({ stream, message })),
    async replayEventsAfter(id, { send }) {
      const { stream } = events[id - 1];
      for (const [at, event] of events.entries())
        if (at >= id && event.stream === stream) await send(String(at + 1), event.message);
      return stream;
    },
  };
}

test("a caller whose connection is cut resumes its stream, and has been answered", async () => {
  const { shop, gate, connect } = await guardedShop(
    { sessions: true, eventStore: newEventStore() },
    { preset: "transparent" },
  );
  const resumed = [];
  const cut = new AbortController();
  const { call } = await connect(gate, {
    async fetch(url, init) {
      const isFirstCall = String(init.body).includes("tools/call") && !cut.signal.aborted;
      const response = await fetch(url, isFirstCall ? { ...init, signal: cut.signal } : init);
      if (new Headers(init.headers).has("last-event-id")) resumed.push(response.status);
      return response;
    },
  });
  const hold = holdRefunds(shop, ({ progress }) => progress(1));
  const first = call("refund", { order: 41 }, { onprogress: () => cut.abort() });
  await expect.poll(() => resumed).toEqual([200]);
  hold.release();
  expect((await first).structuredContent).toEqual({ id: "re_1" });
  shop.after = undefined;
  expect((await call("refund", { order: 41 })).structuredContent).toEqual({ id: "re_2" });
  expect(await gate.journal(2)).toMatchObject([
    { verdict: "forwarded", outcome: "applied" },
    { verdict: "forwarded" },
  ]);
});

describe.each([
  ["2025-11-25 with streams", SESSIONS],
  ["2025-11-25 with JSON", { sessions: true, json: true }],
  ["2026-07-28", MODERN],
])("%s, with options for agents", (_name, kind) => {
  test("onCancel: stop stops the tool, and the ticket lets it run again", async () => {
    const { shop, connect } = await guardedShop(kind, { onCancel: "stop", modelMayRepeat: true });
    const { client, call } = await connect();
    expect((await client.listTools()).tools.at(-1).name).toBe("writegate_allow");
    const stop = new AbortController();
    const signal = await new Promise((resolve) => {
      shop.after = (context) => resolve(context.signal) ?? new Promise(() => undefined);
      call("refund", { order: 41 }, { signal: stop.signal }).catch(() => undefined);
    });
    stop.abort();
    await expect.poll(() => signal.aborted).toBe(true);
    shop.after = undefined;
    const held = await call("refund", { order: 41 });
    expect([reasonOf(held), shop.refunds.length]).toEqual(["outcome_unknown", 1]);
    await call("writegate_allow", { ticket: held._meta["writegate/ticket"] });
    expect((await call("refund", { order: 41 })).structuredContent).toEqual({ id: "re_2" });
  });

  test("a probe can call a tool", async () => {
    const probe = { tool: "find", arguments: { order: "{body/order}", region: "Zürich" } };
    const region = z.string().meta({ "x-mcp-header": "Region" });
    const { shop, connect } = await guardedShop(kind, { tools: { refund: { probe } } });
    const find = ({ order }) => ({ content: [], structuredContent: { id: `for ${order + 1}` } });
    shop.more = (server) =>
      server.registerTool("find", { inputSchema: z.object({ order: z.number(), region }) }, find);
    shop.after = () => Promise.reject(new Error("no receipt"));
    const { call, client } = await connect();
    await client.listTools();
    await call("refund", { order: 41 });
    expect([(await call("refund", { order: 41 }))._meta["writegate/id"], shop.refunds.length]).toEqual([
      "for 42",
      1,
    ]);
  });
});

test("a stream that the server closes early is resumed by the gateway", async () => {
  const { shop, gate, connect } = await guardedShop({ sessions: true, eventStore: newEventStore() });
  const { call } = await connect();
  shop.after = ({ closeSSEStream }) => void closeSSEStream();
  expect((await call("refund", { order: 41 })).structuredContent).toEqual({ id: "re_1" });
  expect(await gate.journal(1)).toMatchObject([{ outcome: "applied", id: "re_1" }]);
});

test("an error about a tool's output is no proof that the tool never ran", async () => {
  const { shop, connect } = await guardedShop(SESSIONS);
  const { call } = await connect();
  shop.after = () => ({ content: "not a list", structuredContent: { id: "re_1" } });
  await expect(call("refund", { order: 41 })).rejects.toMatchObject({ code: -32602 });
  expect(reasonOf(await call("refund", { order: 41 }))).toBe("outcome_unknown");
  expect(shop.refunds).toHaveLength(1);
});

describe("a tool that asks for input", () => {
  /** Asks for an amount, and then for a confirmation. The amount travels in a state that is never the same twice. */
  async function donations(json) {
    const { shop, gate, connect } = await guardedShop({ modern: true, json });
    const ask = (name, type, state) =>
      inputRequired({
        inputRequests: {
          [name]: inputRequired.elicit({
            message: name,
            requestedSchema: { type: "object", properties: { value: { type } } },
          }),
        },
        requestState: JSON.stringify({ nonce: randomUUID(), ...state }),
      });
    shop.more = (server) =>
      server.registerTool("donate", { inputSchema: z.object({}) }, (_args, { mcpReq }) => {
        const given = (name) => acceptedContent(mcpReq.inputResponses, name)?.value;
        if (given("amount")) return ask("sure", "boolean", { amount: given("amount") });
        if (!given("sure")) return ask("amount", "number", {});
        shop.refunds.push(JSON.parse(mcpReq.requestState()).amount);
        return { content: [{ type: "text", text: `Gave ${shop.refunds.at(-1)}` }] };
      });
    const { call, client } = await connect();
    const donate = (amount, id = undefined) => {
      client.setRequestHandler("elicitation/create", ({ params }) => ({
        action: "accept",
        content: { value: params.message === "sure" || amount },
      }));
      return call("donate", {}, { id });
    };
    return { given: shop.refunds, gate, donate };
  }

  test.each([true, false])(
    "is one write for the same answers, and another for others (JSON: %s)",
    async (json) => {
      const { given, gate, donate } = await donations(json);
      await donate(5);
      expect((await donate(5))._meta["writegate/replayed"]).toBe(true);
      await donate(7);
      expect(given).toEqual([5, 7]);

      const lines = await gate.journal(9);
      expect(lines.slice(0, 3).map(({ outcome }) => outcome)).toEqual([
        "not-applied",
        "not-applied",
        "applied",
      ]);
      const inputResponses = [
        { amount: { action: "accept", content: { value: 5 } } },
        { sure: { action: "accept", content: { value: true } } },
      ];
      expect(lines[2].content_key).toBe(toolCallKey({ resource: "/mcp", name: "donate", inputResponses }));
    },
  );

  test("is replayed by request id, without asking again", async () => {
    const { given, gate, donate } = await donations(true);
    await donate(5, "K1");
    expect(await donate(5, "K1")).toMatchObject({
      content: [{}, { text: "Gave 5" }],
      _meta: { "writegate/replayed": true },
    });
    expect([given, (await gate.journal(4))[3].verdict]).toEqual([[5], "replayed"]);
  });
});
