import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { answers } from "../support/api.ts";
import { guarded } from "../support/gateway.ts";

const ORDER = { item: "tea" };
const jwt = (name) => `eyJhbGciOiJub25lIn0.${Buffer.from(name).toString("base64url")}.c2ln`;
const by = (headers, id) => ({ token: null, headers, id });
const SHARED = { "x-api-key": "shop" };

describe("when in doubt, two callers", () => {
  const users = (name, value = (user) => user, beside = {}) =>
    ["ann", "bob"].map((user) => ({ ...beside, [name]: value(user) }));
  const PAIRS = [
    ...["apikey", "x-goog-api-key", "private-token", "x-forwarded-user", "x-forwarded-client-cert"].map(
      (name) => [{}, ...users(name)],
    ),
    ...["x-acme-secret", "x-ms-client-principal-id", "ocp-apim-subscription-key", "x-session"].map((name) => [
      {},
      ...users(name, undefined, SHARED),
    ]),
    ...["x-hmac-access-key", "x-client-token", "mcp-api-key"].map((name) => [{}, ...users(name)]),
    [{}, ...users("x-acme", jwt)],
    [{}, ...users("cookie", (user) => `theme=dark; session=${user}`, SHARED)],
    [
      {},
      ...users("cookie", (user) => `i_like_tea=${user.repeat(8)}`, { authorization: "Basic c2hvcDpwdw==" }),
    ],
    [{}, ...users("cookie", (user) => `_ga=${user}`)],
    [{}, SHARED, { ...SHARED, cookie: "sid=bob" }],
    [{}, { ...SHARED, cookie: "sid=ann" }, SHARED],
    [{}, ...users("x-forwarded-for", (user) => `192.0.2.${user === "ann" ? 1 : 2}`, { apikey: "public" })],
    [{ caller: { cookies: ["session"] } }, ...users("authorization", (user) => `Bearer ${user}`)],
  ];

  test.each(PAIRS)("under %j, %j and %j each get their own answer", async (options, ann, bob) => {
    const { api, gate } = await guarded({ others: "allow", onDuplicate: "replay", ...options });
    const ids = [];
    for (const bodyOf of [(headers) => ({ isAnn: headers === ann }), () => ORDER])
      for (const headers of [ann, bob, ann, bob]) {
        const body = bodyOf(headers);
        ids.push((await gate.post("/orders", body, by(headers, body === ORDER ? undefined : "1"))).body.id);
      }
    expect(ids).toEqual([1, 2, 1, 2, 3, 4, 3, 4]);
    expect(api.writes).toHaveLength(4);
  });

  test("behind a shared key, a collision and a lookup tell nothing", async () => {
    const { gate } = await guarded();
    const [ann, bob] = users("cookie", (user) => `sid=${user}`, SHARED);
    const first = await gate.post("/orders", ORDER, by(ann, "1"));
    const second = await gate.post("/orders", ORDER, by(bob, "1"));
    expect([second.body.reason, second.body.id]).toEqual(["third_party_collision", undefined]);
    const path = `/.well-known/writegate/writes/${first.headers["content-key"]}`;
    const statuses = [ann, bob, SHARED].map(async (headers) => (await gate.get(path, by(headers))).status);
    expect(await Promise.all(statuses)).toEqual([200, 404, 404]);
  });

  test("a crowd behind one key, with one body, all get through", async () => {
    const { api, gate } = await guarded({ others: "allow" });
    const send = (user) => gate.post("/likes", ORDER, by({ ...SHARED, cookie: `sid=${user}` }));
    const all = () => Promise.all(Array.from({ length: 60 }, async (_, user) => (await send(user)).status));
    expect([...new Set(await all()), ...new Set(await all())]).toEqual([201, 409]);
    expect(api.writes).toHaveLength(60);
  });
});

describe("one caller stays one", () => {
  test.each([
    [{ cookie: "sid=ann; _ga=1" }, { cookie: "_gid=7; sid=ann; _ga=2" }],
    [{ cookie: "sid=ann" }, { cookie: "sid=ann; AWSALB=abcdefghijklmnopqrstuvwxyz; XSRF-TOKEN=2" }],
    [{}, { cookie: "AWSALB=1" }],
    ...[
      "stripe-signature",
      "x-csrf-token",
      "x-request-id",
      "user-agent",
      "x-stripe-client-user-agent",
      "traceparent",
    ].map((name) => ["1", "2"].map((value) => ({ ...SHARED, [name]: value.repeat(40) }))),
    [
      { ...SHARED, dpop: jwt("one") },
      { ...SHARED, dpop: jwt("two") },
    ],
  ])("through %j and %j", async (first, retry) => {
    const { api, gate } = await guarded({ others: "allow" });
    await gate.post("/orders", ORDER, by(first, "1"));
    expect((await gate.post("/orders", ORDER, by(retry, "1"))).body).toEqual({ id: 1, replayed: true });
    expect((await gate.post("/orders", ORDER, by(retry))).body.reason).toBe("self_duplicate");
    expect(api.writes).toHaveLength(1);
  });

  test("a header that holds the request id names no caller", async () => {
    const { gate } = await guarded({ requestIdFrom: { header: "X-Job-Key" } });
    await gate.post("/orders", ORDER, { headers: { "x-job-key": "1" } });
    expect((await gate.post("/orders", ORDER, { headers: { "x-job-key": "2" } })).body).toEqual({ id: 2 });
  });
});

describe.each(["collide", "allow"])("an AWS signature, under others: %s", (others) => {
  const signed = (signature, more = {}, keyId = "AKIDANN") =>
    by({
      authorization: `AWS4-HMAC-SHA256 Credential=${keyId}/20260101/eu-west-1/s3/aws4_request, SignedHeaders=host, Signature=${signature}`,
      ...more,
    });

  test("gets its replay by request id, and by content a refusal that tells nothing", async () => {
    const { api, gate } = await guarded({ others, onDuplicate: "replay" });
    const invocation = { "amz-sdk-invocation-id": randomUUID() };
    api.next(answers(201, { id: "secret_1" }));
    const first = await gate.post("/orders", ORDER, signed("aa", invocation));
    expect((await gate.post("/orders", ORDER, signed("bb", invocation))).body).toEqual({
      id: "secret_1",
      replayed: true,
    });

    const forged = await gate.post("/orders", ORDER, signed("cc"));
    const lookup = await gate.get(
      `/.well-known/writegate/writes/${first.headers["content-key"]}`,
      signed("cc"),
    );
    expect([forged.body.reason, lookup.status]).toEqual(["third_party_collision", 400]);
    expect(JSON.stringify([forged, lookup])).not.toMatch(
      new RegExp(`secret_1|${invocation["amz-sdk-invocation-id"]}`),
    );
    expect((await gate.post("/orders", {}, signed("aa", invocation, "AKIDBOB"))).body).toEqual({ id: 2 });
  });
});

describe.each([
  ["strict", {}],
  ["strict, past its window", { window: "1ms" }],
  ["transparent", { preset: "transparent" }],
  ["others: allow", { others: "allow" }],
  ["window: 0", { window: 0 }],
])("under %s, a retry whose credentials have changed", (_name, options) => {
  const byAddress = (last) => ({ token: null, headers: { "x-forwarded-for": `192.0.2.${last}` } });
  const byBalancer = (name) => ({ token: null, headers: { "x-amzn-oidc-data": jwt(name) } });

  test.each([
    ["a refreshed token, with an empty body", {}, randomUUID(), { token: "old" }, { token: "new" }],
    ["a refreshed token, with a short id", ORDER, "order-1a2b3c", { token: "old" }, { token: "new" }],
    ["another address", ORDER, "7", byAddress(1), byAddress(2)],
    ["a balancer's new assertion", {}, "7", byBalancer("one"), byBalancer("two")],
  ])("is not sent: %s", async (_case, body, id, first, retry) => {
    const { api, gate } = await guarded(options);
    api.next(answers(201, { id: "re_41" }));
    await gate.post("/orders/7/refund", body, { id, ...first });
    await sleep(5);
    const refusal = await gate.post("/orders/7/refund", body, { id, ...retry });
    expect([refusal.status, refusal.body.reason, api.writes.length]).toEqual([
      409,
      "third_party_collision",
      1,
    ]);
    expect(refusal.body.detail).toMatch(/setting to allow this: caller/);
    expect(refusal.text).not.toContain("re_41");
  });

  test("is not sent under the id that the gateway minted", async () => {
    const { api, gate } = await guarded(options);
    api.next(answers(502));
    const id = (await gate.post("/orders", {}, { token: "old" })).headers["idempotency-key"];
    expect((await gate.post("/orders", {}, { token: "new", id })).body.reason).toBe("third_party_collision");
  });

  test("is sent if the first was refused, or its content differs", async () => {
    const { api, gate } = await guarded(options);
    api.next(answers(401));
    const statuses = [];
    for (const [token, body] of [
      ["old", ORDER],
      ["new", ORDER],
      ["bob", {}],
    ])
      statuses.push((await gate.post("/orders", body, { token, id: "K1" })).status);
    expect(statuses).toEqual([401, 201, 201]);
  });

  test("is sent once if both come at once", async () => {
    const { api, gate, another } = await guarded(options);
    const gates = [gate, await another()];
    await Promise.all(
      gates.map((each, at) => each.send("PUT", "/orders/1", {}, { token: `t${at}`, id: "K1" })),
    );
    expect(api.writes).toHaveLength(1);
  });
});

test("an unknown write stops a retry with other credentials for as long as its id is remembered", async () => {
  const { api, gate } = await guarded({ window: 0, retention: "1ms" });
  api.next(answers(502));
  for (const path of ["/unknown", "/applied"]) await gate.post(path, {}, { token: "old", id: "K1" });
  await sleep(10);
  const retry = async (path) => (await gate.post(path, {}, { token: "new", id: "K1" })).status;
  expect([await retry("/unknown"), await retry("/applied")]).toEqual([409, 201]);
});

describe("where a caller rule finds its value", () => {
  const RULE = { caller: { headers: ["X-User"] }, others: "allow" };
  const as = (user, id) => ({ id, headers: { "x-user": user } });

  test.each([
    ["ann", "bob", "x".repeat(19), 201],
    ["ann", "bob", "x".repeat(20), 409],
    ["ann", undefined, "1", 409],
    [undefined, "ann", "1", 409],
  ])("after %s, %s with the id %s gets %i", async (first, second, id, status) => {
    const { gate } = await guarded(RULE);
    await gate.post("/orders", ORDER, as(first, id));
    expect((await gate.post("/orders", ORDER, as(second, id))).status).toBe(status);
  });

  test("a crowd with one short id and one body all get through", async () => {
    const { api, gate } = await guarded(RULE);
    // They take turns at one record, and on a busy machine the last are told to try again.
    const like = async (user) =>
      (await gate.post("/likes", {}, as(`u${user}`, "1"))).body.reason === "overloaded" && like(user);
    await Promise.all(Array.from({ length: 40 }, (_, user) => like(user)));
    expect(api.writes).toHaveLength(40);
  });
});

test("a retry with other credentials is stopped by its request id after the content's window too", async () => {
  const { api, gate } = await guarded({ window: "20ms" });
  await gate.post("/refunds", { order: 41 }, { id: "K1", token: "first" });
  await sleep(40);
  const { body } = await gate.post("/refunds", { order: 41 }, { id: "K1", token: "refreshed" });
  expect([body.reason, api.writes.length]).toEqual(["third_party_collision", 1]);
});
