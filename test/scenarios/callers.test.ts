import { describe, expect, test } from "vitest";
import { answers } from "../support/api.ts";
import { guarded } from "../support/gateway.ts";

const SEAT = { seat: "14C" };
const anonymous = (headers = {}) => ({ token: null, headers });

test("only the first caller sees its id, response and request id", async () => {
  const { api, gate } = await guarded();
  api.next(answers(201, { id: "booking_secret" }, { Location: "/bookings/booking_secret" }));
  await gate.post("/bookings", SEAT, { id: "alices-id" });

  for (const token of ["bob", null]) {
    for (const id of ["alices-id", "other", undefined]) {
      const { status, body, headers, text } = await gate.post("/bookings", SEAT, { token, id });
      expect([status, body.reason, body.request_id, body.replayed]).toEqual([
        409,
        "third_party_collision",
        id,
        undefined,
      ]);
      expect([headers["idempotency-key"], headers["write-attempt"], headers["write-outcome"]]).toEqual([
        id,
        undefined,
        undefined,
      ]);
      expect(text + JSON.stringify(headers)).not.toContain("secret");
    }
  }
  expect(api.writes).toHaveLength(1);
});

test("one request id is two writes for two callers", async () => {
  const { gate } = await guarded();
  await gate.post("/bookings", SEAT, { id: "K1" });
  expect((await gate.post("/bookings", { seat: "2A" }, { token: "bob", id: "K1" })).body).toEqual({ id: 2 });
});

test.each([
  [{ others: "allow" }, SEAT],
  [{}, ""],
  [{}, ' { "a": null } '],
])("under %j, two callers may send %j, and each is guarded against itself", async (options, body) => {
  const { api, gate } = await guarded(options);
  const ids = [];
  for (const token of ["alice", "bob", "alice", "bob"])
    ids.push((await gate.post("/likes", body, { token })).body.id);
  expect(ids).toEqual([1, 2, 1, 2]);
  expect(api.writes).toHaveLength(2);
});

describe("who counts as the same caller", () => {
  const named = { caller: { headers: ["X-User"], cookies: ["session"] } };
  test.each([
    [
      {},
      {},
      { authorization: "Bearer a", cookie: "t=1" },
      { authorization: "bearer  a", cookie: "t=2" },
      true,
    ],
    [{}, {}, { authorization: "Bearer a" }, { authorization: "Bearer A" }, false],
    [{}, {}, { authorization: "a", "x-api-key": "1" }, { authorization: "a", "x-api-key": "2" }, false],
    [{}, {}, { authorization: ["a", "b"] }, { authorization: "a" }, false],
    [{}, {}, { "api-key": "1" }, { "x-auth-token": "1" }, false],
    [{}, {}, { authorization: "", cookie: "s=1" }, { authorization: "", cookie: "s=2" }, false],
    [{}, {}, {}, {}, true],
    [{}, {}, { "x-forwarded-for": "192.0.2.1" }, { "x-forwarded-for": "192.0.2.2" }, false],
    [
      {},
      { trustProxy: "loopback" },
      { "x-forwarded-for": "192.0.2.8, 192.0.2.1" },
      { "x-forwarded-for": "192.0.2.1" },
      true,
    ],
    [{}, { trustProxy: true }, { "x-forwarded-for": "192.0.2.1" }, { "x-forwarded-for": "192.0.2.2" }, false],
    [named, {}, { "x-user": "1", authorization: "old" }, { "x-user": "1", authorization: "new" }, true],
    [named, {}, { cookie: "t=1; session=a" }, { cookie: "session=a; t=2" }, true],
    [named, {}, { cookie: "session=a" }, { cookie: "session=b" }, false],
    [{ caller: "shared" }, {}, { authorization: "a" }, {}, true],
  ])("under %j and %j, %j and %j: %s", async (options, settings, first, second, same) => {
    const { gate } = await guarded(options, settings);
    await gate.post("/bookings", SEAT, anonymous(first));
    expect((await gate.post("/bookings", SEAT, anonymous(second))).body.reason).toBe(
      same ? "self_duplicate" : "third_party_collision",
    );
  });
});

test.each(["conflict", "replay"])("an anonymous %s is not told the first request id", async (onDuplicate) => {
  const echoing = ({ request, response }) =>
    answers(201, { id: 1 }, { "Write-Request-Id": request.headers["write-request-id"] })({ response });
  const { gate } = await guarded({ onDuplicate }, {}, { usually: echoing });
  const { request_id: id } = (await gate.post("/bookings", SEAT, anonymous())).body;
  const again = await gate.post("/bookings", SEAT, anonymous());

  expect(again.body).toMatchObject({ id: 1, replayed: true });
  expect(again.text + JSON.stringify(again.headers)).not.toContain(id);
  expect((await gate.post("/bookings", SEAT, { token: null, id })).body.request_id).toBe(id);
  expect(gate.outputs.log.text.match(/without credentials/g)).toHaveLength(1);
});

test.each([
  [{}, {}, "stripe-account"],
  [{ tenantHeaders: ["X-Shop"] }, {}, "x-shop"],
  [{}, { preserveHost: true }, "host"],
])("under %j and %j, tenants by %s share nothing", async (options, settings, header) => {
  const { gate } = await guarded(options, settings);
  const ids = [];
  for (const tenant of ["a", "b", "a"])
    ids.push((await gate.post("/bookings", SEAT, { id: "K1", headers: { [header]: tenant } })).body.id);
  expect(ids).toEqual([1, 2, 1]);
});

describe("request ids", () => {
  test.each([
    [{ "x-idempotency-key": "K 1" }, "K 1"],
    [{ "idempotency-key": '"a\\"b"', "x-idempotency-key": 'a"b' }, 'a"b'],
    [{ "idempotency-key": '" padded "' }, '" padded "'],
    [{ "idempotency-key": "x".repeat(255) }, "x".repeat(255)],
  ])("%j is handed back in a form that replays", async (headers, id) => {
    const { gate } = await guarded();
    expect((await gate.post("/bookings", SEAT, { headers })).headers["idempotency-key"]).toBe(id);
    expect((await gate.post("/bookings", SEAT, { id })).body).toEqual({ id: 1, replayed: true });
  });

  test("can come from the body, exactly, and then stay out of the key", async () => {
    const { api, gate } = await guarded({ requestIdFrom: "/event/id" });
    const send = (id) => gate.post("/hooks", `{"event":{"id":${id}},"n":1}`);
    const [first, second, retry] = [
      await send("9007199254740992"),
      await send("9007199254740993"),
      await send('"9007199254740993"'),
    ];
    expect(second.headers).toMatchObject({
      "idempotency-key": "9007199254740993",
      "content-key": first.headers["content-key"],
    });
    expect(retry.body).toEqual({ id: 2, replayed: true });
    expect((await send("[]")).body.reason).toBe("invalid_request_id");
    expect(api.writes).toHaveLength(2);
  });
});
