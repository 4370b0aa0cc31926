import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { contentKey } from "../../src/key/index.ts";
import { answers, held, json } from "../support/api.ts";
import { guarded, received, watchWaiters } from "../support/gateway.ts";

const BUS = { item: "bus", cents: 250 };

describe("a caller's own duplicate", () => {
  test("by request id is a replay", async () => {
    const { api, gate } = await guarded();
    api.next(answers(201, '{ "id": 9007199254740993 }\n', { Location: "/expenses/7", "X-Custom": "kept" }));
    const first = await gate.post("/expenses", BUS, { id: "K1" });
    const retry = await gate.post("/expenses", '{"cents":2.5e2,"item":"bus","note":null}', { id: '"K1"' });

    expect(api.writes).toHaveLength(1);
    expect(first.text).toBe('{ "id": 9007199254740993 }\n');
    expect(first.headers).toMatchObject({
      "content-key": contentKey({ operation: "POST", resource: "/expenses", body: BUS }),
      "idempotency-key": "K1",
      "write-attempt": "1",
      "write-outcome": "applied",
    });
    expect(first.headers["idempotent-replayed"]).toBeUndefined();
    expect(retry).toMatchObject({ status: 201, text: '{ "id": 9007199254740993,"replayed":true }\n' });
    expect(retry.headers).toMatchObject({
      location: "/expenses/7",
      "x-custom": "kept",
      "write-attempt": "2",
      "idempotent-replayed": "true",
    });
  });

  test("by content is a 409 with the original id", async () => {
    const { api, gate } = await guarded();
    api.next(answers(201, '{"id":9007199254740993}'));
    const first = await gate.post("/expenses", BUS, { id: "K1" });
    const again = await gate.post("/expenses", BUS);

    expect(api.writes).toHaveLength(1);
    expect(again.text).toContain('"id":9007199254740993');
    expect(again.body).toEqual({
      type: "urn:writegate:self_duplicate",
      title: "Duplicate write",
      status: 409,
      detail: expect.stringMatching(
        /^You made this write \d+ s ago. To repeat it on purpose, send a new Idempotency-Key. .*answeredWindow: 0/,
      ),
      reason: "self_duplicate",
      retryable: false,
      id: expect.any(Number),
      replayed: true,
      request_id: "K1",
      content_key: first.headers["content-key"],
      error: { type: "writegate_error", code: "self_duplicate", message: again.body.detail },
    });
    expect(again.headers).toMatchObject({
      "content-type": "application/problem+json",
      "x-should-retry": "false",
      "stripe-should-retry": "false",
      "idempotent-replayed": "true",
      "write-outcome": "applied",
    });
  });

  test.each([
    [{}, { data: { id: "d_1" } }, { Location: "/x/9" }, "d_1"],
    [{}, { id: null }, { Location: "https://api.example.com/x/a%20b/?v=1" }, "a b"],
    [{ idFrom: "/items/0/ref" }, { id: 1, items: [{ ref: { $oid: "5f" } }] }, {}, { $oid: "5f" }],
    [{}, { id: 4 }, { "Content-Type": "text/plain" }, 4],
    [{}, [], {}, undefined],
  ])("under %j, the answer %j with %j has the id %j", async (options, answer, headers, id) => {
    const { api, gate } = await guarded(options);
    api.next(answers(200, answer, headers));
    await gate.post("/x", BUS);
    const { body } = await gate.post("/x", BUS);
    expect([body.reason, body.id]).toEqual(["self_duplicate", id]);
  });

  test("matches for the window, which duplicates do not extend, while its id lasts longer", async () => {
    const { api, gate } = await guarded({ window: "400ms" });
    const sentAt = Date.now();
    await gate.post("/expenses", BUS, { id: "K1" });
    await expect.poll(async () => (await gate.post("/expenses", BUS)).status).toBe(201);
    // A slow machine can only make this longer, and the margin is for a store's clock.
    expect(Date.now() - sentAt).toBeGreaterThan(350);
    expect((await gate.post("/expenses", BUS, { id: "K1" })).body).toEqual({ id: 1, replayed: true });
    expect(api.writes).toHaveLength(2);
  });

  test("answers to its id only for the retention", async () => {
    const { gate } = await guarded({ retention: "50ms" });
    await gate.post("/expenses", BUS, { id: "K1" });
    await sleep(100);
    expect((await gate.post("/expenses", BUS)).body).toMatchObject({ reason: "self_duplicate", id: 1 });
    const reused = await gate.post("/expenses", { other: true }, { id: "K1" });
    expect([reused.body, reused.headers["write-attempt"]]).toEqual([{ id: 2 }, "1"]);
  });
});

describe("a call that is dispatched many times at once", () => {
  test.each([
    [2, undefined],
    [50, undefined],
    [50, "K1"],
  ])("%i times with the id %s, at two gateways, is one write whose id all learn", async (count, id) => {
    const slowly = ({ response, id }) => setTimeout(() => json(response, 201, { id }), 100);
    const { api, gate, another } = await guarded({}, {}, { usually: slowly });
    const gates = [gate, await another()];
    const replies = await Promise.all(
      Array.from({ length: count }, (_, at) => gates[at % 2].post("/spawn", BUS, { id })),
    );

    expect(api.writes).toHaveLength(1);
    expect(replies.map(({ body }) => body.id)).toEqual(Array(count).fill(1));
    expect(replies.filter(({ body }) => body.replayed)).toHaveLength(count - 1);
    expect(new Set(replies.map(({ headers }) => headers["write-attempt"])).size).toBe(count);
  });

  test("is sent by one of the waiters if the first is refused", async () => {
    const { api, gate } = await guarded({}, { maxWaiters: 4 });
    const refusal = held(answers(429));
    api.next(refusal);
    const replies = Array.from({ length: 6 }, () => gate.post("/spawn", BUS, { id: "K1" }));
    // One is turned away, which shows that four are waiting.
    expect((await Promise.race(replies)).body.reason).toBe("overloaded");
    refusal.release();
    expect((await Promise.all(replies)).map(({ status }) => status).sort()).toEqual([
      201, 201, 201, 201, 429, 503,
    ]);
    expect(api.writes).toHaveLength(2);
  });

  test("is in progress past the wait", async () => {
    const { api, gate } = await guarded({ wait: "20ms" });
    const answer = held();
    api.next(answer);
    const first = gate.post("/spawn", BUS, { id: "K1" });
    await received(api, 1);

    const retry = await gate.post("/spawn", BUS, { id: "K1" });
    expect(retry).toMatchObject({
      status: 409,
      body: { reason: "in_progress", retryable: true },
      headers: { "retry-after": "1", "x-should-retry": "true" },
    });
    expect((await gate.post("/spawn", BUS, { token: "bob" })).body.reason).toBe("third_party_collision");
    expect((await gate.post("/spawn", { other: 1 }, { id: "K1" })).body.reason).toBe("request_id_reused");
    answer.release();
    await first;
    expect((await gate.post("/spawn", BUS, { id: "K1" })).body).toEqual({ id: 1, replayed: true });
  });
});

describe("a request id with other content", () => {
  test("is refused, with the first id", async () => {
    const { api, gate } = await guarded();
    await gate.post("/tasks", { title: "a" }, { id: "K1" });
    const reused = await gate.post("/tasks", { title: "a", due: "05-01" }, { id: "K1" });
    expect(reused).toMatchObject({
      status: 422,
      body: { reason: "request_id_reused", id: 1, retryable: false },
    });
    expect(api.writes).toHaveLength(1);
  });

  test("is another write on another resource or method", async () => {
    const { api, gate } = await guarded();
    await gate.post("/tasks", BUS, { id: "K1" });
    await gate.post("/notes", BUS, { id: "K1" });
    await gate.send("PUT", "/tasks", BUS, { id: "K1" });
    expect(api.writes).toHaveLength(3);
  });
});

describe("a write without an id", () => {
  test("gets one minted, and echoing it replays", async () => {
    const { api, gate } = await guarded();
    const first = await gate.post("/jobs", BUS);
    const id = first.headers["idempotency-key"];
    expect(first.body).toEqual({ id: 1, request_id: id });
    expect(api.writes[0].headers["write-request-id"]).toBe(id);
    expect(api.writes[0].headers["idempotency-key"]).toBeUndefined();

    expect((await gate.post("/jobs", BUS, { id })).body).toEqual({ id: 1, request_id: id, replayed: true });
    expect(api.writes).toHaveLength(1);
  });

  test("is a new job under window 0, and the journal shows it", async () => {
    const { api, gate } = await guarded({ window: 0 });
    const first = await gate.post("/jobs", BUS);
    await gate.post("/jobs", BUS);
    await gate.post("/jobs", BUS, { id: first.body.request_id });

    const [one, two, echo] = await gate.journal(3);
    expect(api.writes).toHaveLength(2);
    expect(two).toMatchObject({
      verdict: "forwarded",
      id: 2,
      attempt: 1,
      minted: true,
      content_key: one.content_key,
    });
    expect(two.request_id).not.toBe(one.request_id);
    expect(echo).toMatchObject({ verdict: "replayed", id: 1, attempt: 2, request_id: one.request_id });
  });

  test.each(["PUT", "DELETE"])("is a new job for %s by default", async (method) => {
    const { api, gate } = await guarded();
    await gate.send(method, "/locks/1", BUS);
    await gate.send(method, "/locks/1", BUS);
    expect(api.writes).toHaveLength(2);
  });
});

describe("a repeat on purpose", () => {
  test("is forwarded under a new id, and becomes the caller's latest", async () => {
    const { api, gate } = await guarded();
    await gate.post("/expenses", BUS, { id: "K1" });
    await gate.post("/expenses", BUS, { id: "K2" });
    expect((await gate.post("/expenses", BUS)).body).toMatchObject({ id: 2, request_id: "K2" });
    expect(api.writes).toHaveLength(2);
  });

  test("is forwarded however many come at once", async () => {
    const { api, gate } = await guarded();
    const replies = await Promise.all(
      Array.from({ length: 30 }, (_, at) => gate.post("/expenses", BUS, { id: `K${at}` })),
    );
    expect(replies.map(({ status }) => status)).toEqual(Array(30).fill(201));
    expect(api.writes).toHaveLength(30);
  });

  test("leaves the earlier match standing if it is refused", async () => {
    const { api, gate } = await guarded();
    await gate.post("/expenses", BUS, { id: "K1" });
    api.next(answers(422));
    await gate.post("/expenses", BUS, { id: "K2" });
    expect((await gate.post("/expenses", BUS)).body).toMatchObject({ reason: "self_duplicate", id: 1 });
  });
});

describe("newRequestId: duplicate", () => {
  test("makes one write of two ids at once, and both then stand for it", async () => {
    const { api, gate, another } = await guarded({ newRequestId: "duplicate" });
    const other = await another();
    const [answer, isWaiting] = [held(), watchWaiters()];
    api.next(answer);
    const first = gate.post("/pay", BUS, { id: "K1" });
    await received(api, 1);
    const second = other.post("/pay", BUS, { id: "K2" });
    await isWaiting();
    answer.release();
    expect([(await first).status, (await second).body]).toMatchObject([
      201,
      { reason: "self_duplicate", id: 1 },
    ]);
    for (const id of ["K1", "K2"]) {
      expect((await gate.post("/pay", BUS, { id })).body).toEqual({ id: 1, replayed: true });
      expect((await gate.post("/pay", { other: 1 }, { id })).body).toMatchObject({
        reason: "request_id_reused",
        id: 1,
      });
    }
    expect(api.writes).toHaveLength(1);
  });

  test("yields to Write-Repeat, whose own retry is still a replay", async () => {
    const { api, gate } = await guarded({ newRequestId: "duplicate" });
    const repeat = { id: "K2", headers: { "write-repeat": "TRUE" } };
    await gate.post("/pay", BUS, { id: "K1" });
    expect((await gate.post("/pay", BUS, repeat)).body).toEqual({ id: 2 });
    expect((await gate.post("/pay", BUS, repeat)).body).toEqual({ id: 2, replayed: true });
    expect(api.writes).toHaveLength(2);
  });
});

test.each([
  ["a query", ["/entries?dry=1", BUS], ["/entries", BUS]],
  ["2^53 + 1", ["/a", '{"acct":9007199254740992}'], ["/a", '{"acct":9007199254740993}']],
  ["a repeated name", ["/a", '{"n":5,"n":9}'], ["/a", '{"n":9}']],
  ["an infinite number", ["/a", '{"n":1e999}'], ["/a", '{"n":null}']],
  ["lone surrogates", ["/a", '"\\ud801"'], ["/a", '"\\ud802"'], ["/a", '"\\ufffd"']],
  [
    "__proto__",
    ["/a", '{"z":1,"__proto__":{"r":1}}'],
    ["/a", '{"z":1,"__proto__":{"r":2}}'],
    ["/a", '{"z":1}'],
  ],
  ["odd targets", ["//items", BUS], ["/items", BUS], ["/q/a%2Fb", BUS], ["/q/a/b", BUS]],
  // Fastify itself refuses such a target.
  ...(process.env.TEST_FRAMEWORK === "fastify"
    ? []
    : [["a broken escape", ["/q/../%zz", BUS], ["/%zz", BUS]]]),
])("writes that differ by %s all arrive, unchanged", async (_name, ...writes) => {
  const { api, gate } = await guarded();
  const headers = { "x-request-id": "one-trace", "idempotency-key": "" };
  const keys = new Set();
  for (const [path, body] of writes)
    keys.add((await gate.post(path, body, { headers })).headers["content-key"]);
  const sent = writes.map(([path, body]) => [path, typeof body === "string" ? body : JSON.stringify(body)]);
  expect(api.writes.map(({ url, body }) => [url, body.toString()])).toEqual(sent);
  expect(keys.size).toBe(writes.length);
});

test("through a run of retries each is counted once, and a new write among them is sent", async () => {
  const { api, gate } = await guarded();
  const attempts = [];
  for (const id of [..."AAAAAAAABAAB"])
    attempts.push((await gate.post("/a", { id }, { id })).headers["write-attempt"]);
  expect([attempts.join(), api.writes.length]).toEqual(["1,2,3,4,5,6,7,8,1,9,10,2", 2]);
});
