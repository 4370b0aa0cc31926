import { describe, expect, test } from "vitest";
import { answers, created, hangs, json, resets, startApi } from "../support/api.ts";
import { guarded, received } from "../support/gateway.ts";
import { serveWith } from "../support/process.ts";

const ORDER = { ref: "r1" };
const K1 = { id: "K1" };
const BY_ID = { get: "/orders?request_id={request_id}", idFrom: "/items/0/id", absent: "/items", after: 0 };
const NONE = answers(200, { items: [] });

/** A write that got a 500, on a route with this probe. Each read of the API gets `onProbe`. */
async function unknownWrite(
  probe,
  onProbe,
  { options = {}, path = "/shops/s1/orders", body = ORDER, request = K1 } = {},
) {
  const usually = (exchange) => (exchange.request.method === "GET" ? onProbe : created)(exchange);
  const rig = await guarded(
    {},
    { routes: [{ match: "POST /shops/:shop/orders", probe, ...options }] },
    { usually },
  );
  rig.api.next(answers(500));
  await rig.gate.post(path, body, request);
  return { ...rig, retry: (again = request, gate = rig.gate) => gate.post(path, body, again) };
}

describe("a probe that finds the write", () => {
  const found = answers(200, '{"items":[{"id":9007199254740993}]}');

  test("settles it, for this retry and later ones", async () => {
    const { api, retry } = await unknownWrite(BY_ID, found);
    const headers = { "x-tenant-id": undefined, "if-match": '"v1"', "x-custom": "kept" };
    for (const attempt of ["2", "3"]) {
      expect(await retry({ ...K1, headers })).toMatchObject({
        status: 200,
        text: '{"id":9007199254740993,"replayed":true}',
        headers: { "write-outcome": "applied", "idempotent-replayed": "true", "write-attempt": attempt },
      });
    }
    expect((await retry({})).body.reason).toBe("self_duplicate");
    expect(api.writes).toHaveLength(1);
    expect(api.reads).toMatchObject([
      { url: "/orders?request_id=K1", headers: { authorization: "Bearer alice", "x-custom": "kept" } },
    ]);
    expect(Object.keys(api.reads[0].headers).filter((name) => /^(content-|if-|idem)/.test(name))).toEqual([]);
  });

  test("uses the first attempt's minted id, and answers a retry by content with a 200", async () => {
    const { api, retry } = await unknownWrite(BY_ID, found, { request: {} });
    const minted = api.writes[0].headers["write-request-id"];
    expect(await retry()).toMatchObject({ status: 200, body: { replayed: true, request_id: minted } });
    expect(api.reads[0].url).toBe(`/orders?request_id=${minted}`);
  });

  test("is never made for another caller", async () => {
    const { api, retry } = await unknownWrite(BY_ID, found);
    expect([(await retry({ ...K1, token: "bob" })).body.reason, api.reads]).toEqual([
      "third_party_collision",
      [],
    ]);
  });

  test("settles the write of a gateway that was killed", async () => {
    const { api, gate, settings } = await guarded({ probe: BY_ID }, { lease: "2s" });
    const doomed = await serveWith(settings);
    api.next(hangs, found);
    const lost = doomed.post("/orders", ORDER, K1).catch(() => undefined);
    await received(api, 1);
    doomed.child.kill("SIGKILL");
    await lost;
    expect([(await gate.post("/orders", ORDER, K1)).status, api.writes.length]).toEqual([200, 1]);
  });
});

describe("a probe that shows the write absent", () => {
  test.each([
    ["/items", NONE],
    [404, answers(404)],
  ])("by %s lets one of many retries through, at two gateways", async (absent, onProbe) => {
    const { api, gate, another, retry } = await unknownWrite({ ...BY_ID, absent }, onProbe);
    const gates = [gate, await another()];
    const replies = await Promise.all(
      Array.from({ length: 20 }, (_, at) => retry(at % 4 < 2 ? K1 : {}, gates[at % 2])),
    );
    expect(replies.map(({ body }) => body.id)).toEqual(Array(20).fill(2));
    expect(api.writes.map(({ headers }) => headers["write-request-id"])).toEqual(["K1", "K1"]);
  });

  test.each([
    [K1, "K1"],
    [{}, undefined],
  ])("sends a retry without an id as the first attempt went (%j)", async (request, sent) => {
    const { api, retry } = await unknownWrite(BY_ID, NONE, { request });
    await retry({});
    expect(api.writes.map(({ headers }) => headers["idempotency-key"])).toEqual([sent, sent]);
  });

  test("does not count before `after`, and says when to come back", async () => {
    const { api, retry } = await unknownWrite({ ...BY_ID, after: undefined }, NONE, {
      options: { timeout: "1h" },
    });
    const { body, headers } = await retry();
    expect([body.reason, body.retryable, api.writes.length]).toEqual(["outcome_unknown", true, 1]);
    expect(Number(headers["retry-after"])).toBeGreaterThan(3000);
  });

  test.each([
    ["forwarded", [], { id: 2 }],
    ["found after all", [{ id: 1 }], { id: 1, replayed: true }],
  ])("is asked again once `after` has passed, and the write is %s", async (_name, later, expected) => {
    const slowCommit = ({ response, id }) => json(response, 200, { items: id === 1 ? [] : later });
    const { api, retry } = await unknownWrite({ ...BY_ID, after: "1500ms" }, slowCommit);
    expect([(await retry()).body, api.reads.length]).toEqual([expected, 2]);
  });
});

test.each([
  ["an error", BY_ID, answers(500, { items: [] })],
  ["a refusal that has an id", BY_ID, answers(403, { items: [{ id: 1 }] })],
  ["a 404 that was not named", BY_ID, answers(404)],
  ["no list", BY_ID, answers(200, { items: null })],
  ["a list that is not empty", BY_ID, answers(200, { items: [{}] })],
  ["a reset", BY_ID, resets],
  ["silence", BY_ID, hangs],
  ["an empty list, where absence is not configured", { ...BY_ID, absent: undefined }, NONE],
])("a probe that gets %s leaves the write unknown", async (_name, probe, onProbe) => {
  const { api, retry } = await unknownWrite(probe, onProbe, { options: { timeout: "1s" } });
  expect([(await retry()).body, api.writes.length]).toMatchObject([
    { reason: "outcome_unknown", retryable: true },
    1,
  ]);
});

test("a probe follows no redirect", async () => {
  const other = await startApi();
  const { retry } = await unknownWrite(BY_ID, answers(302, {}, { Location: other.url }));
  expect([(await retry()).body.reason, other.reads]).toEqual(["outcome_unknown", []]);
});

test("a lost answer is retryable where a probe can settle it", async () => {
  const { gate } = await guarded({ probe: BY_ID }, {}, { usually: resets });
  expect((await gate.post("/orders", ORDER)).body).toMatchObject({
    reason: "upstream_lost",
    retryable: true,
  });
});

describe("a caller's text in the template", () => {
  const probe = {
    get: "/shops/{params.shop}/refs/{body/ref}?n={body/n}&id={request_id}&key={content_key}",
    absent: 404,
    after: 0,
  };

  test("stays text", async () => {
    const body = '{"ref":"a/b?c=d&e#é\\r\\n{request_id}","n":9007199254740993}';
    const { api, retry } = await unknownWrite(probe, answers(200, { id: 1 }), {
      path: "/shops/x%2Fy/orders",
      body,
      request: { id: "K&1" },
    });
    const key = encodeURIComponent((await retry()).headers["content-key"]);
    expect(api.reads[0].url).toBe(
      `/shops/x%2Fy/refs/a%2Fb%3Fc%3Dd%26e%23%C3%A9%0D%0A%7Brequest_id%7D?n=9007199254740993&id=K%261&key=${key}`,
    );
  });

  test.each(['".."', '"../admin"', '"\\ud800"', '""', "null", "[1]"])(
    "is not sent if it is %s",
    async (ref) => {
      const { api, retry } = await unknownWrite(probe, answers(404), { body: `{"ref":${ref},"n":1}` });
      expect([(await retry()).body.reason, api.reads, api.writes.length]).toEqual(["outcome_unknown", [], 1]);
    },
  );

  test.each([
    [{ ignore: ["/ref"] }, "other"],
    [{ onMismatch: "replay" }, "other"],
    [{}, "e\u0301"],
  ])("under %j must be what the first attempt sent, not %s", async (options, ref) => {
    const { api, gate } = await unknownWrite(probe, answers(404), { options, body: { ref: "é", n: 1 } });
    const { body } = await gate.post("/shops/s1/orders", { ref, n: 1 }, K1);
    expect([body.reason, body.retryable, api.writes.length]).toEqual(["outcome_unknown", false, 1]);
  });
});
