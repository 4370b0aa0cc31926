import { expect, test, vi } from "vitest";
import { Engine } from "../../src/engine/engine.ts";
import { guard } from "../../src/http/guard.ts";
import { HeaderList } from "../../src/http/message/header-list.ts";
import { Rest } from "../../src/http/rest/rest.ts";
import { Pseudonyms } from "../../src/journal/pseudonyms.ts";
import { MemoryStore } from "../../src/store/memory.ts";
import { quietRuntime, routeWith } from "../support/writes.ts";

/** The guard behind a transport with no socket. `head` gives the head of each answer of the API's. */
function withoutSockets(mode, head) {
  const lines = [];
  const store = new MemoryStore();
  const deps = {
    receipts: { of: () => undefined, receiptFor: () => undefined },
    protocols: { of: () => new Rest() },
    formerRoutes: { routesOf: () => [] },
    engine: new Engine(store, quietRuntime(), 10),
    journal: {
      isRead: true,
      gateway: "test",
      pseudonyms: new Pseudonyms(),
      add: (entry) => lines.push(entry),
    },
  };
  const send = vi.fn(() => {
    const chunks = [Buffer.from('{"id":7}')];
    return {
      startedAt: performance.now(),
      head: head(),
      state: "complete",
      abort: vi.fn(),
      next: async () => chunks.pop(),
    };
  });
  const post = async () => {
    const headers = new HeaderList(["Authorization", "Bearer ann", "Idempotency-Key", "K1"]);
    const reply = {
      send: vi.fn(),
      start: vi.fn(),
      flush: vi.fn(),
      write: vi.fn(),
      end: vi.fn(),
      onDelivered: vi.fn(),
      onClose: vi.fn(),
    };
    await guard(
      deps,
      { startedAt: 0, method: "POST", target: "/a", headers, route: routeWith({ mode }) },
      {
        reply,
        send,
        sendAsItComes: send,
        memory: { assignTo: () => undefined, take: () => true },
        readBody: async () => Buffer.from("{}"),
        upstreamHeaders: () => new HeaderList(),
      },
    );
    return String(reply.send.mock.lastCall?.[0].body);
  };
  return { post, send, lines, store };
}

test("a write and its retry need no socket", async () => {
  const head = async () => ({ status: 201, headers: new HeaderList(["Content-Type", "application/json"]) });
  const { post, send, lines } = withoutSockets("enforce", head);
  expect([await post(), await post()]).toEqual(['{"id":7}', '{"id":7,"replayed":true}']);
  expect([send.mock.calls.length, ...lines.map(({ verdict }) => verdict)]).toEqual([
    1,
    "forwarded",
    "replayed",
  ]);
});

test.each(["enforce", "observe"])(
  "under %s, an internal error has one line, and leaves its write unknown",
  async (mode) => {
    const { post, lines, store } = withoutSockets(mode, () => Promise.reject(new Error("bug")));
    await expect(post()).rejects.toThrow("bug");
    expect(lines).toMatchObject([
      { verdict: "internal_error", request_id: "K1", outcome: "unknown", layer: "gateway" },
    ]);
    expect((await store.countUnknown()).unknown).toBe(1);
  },
);
