import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { answers, hangs, held, resets, startApi } from "../support/api.ts";
import { abandon, guarded, watchWaiters } from "../support/gateway.ts";
import { run } from "../support/process.ts";

const REFUND = { order: 41, why: "pay rent" };

test("the API commits and then says try again: one record, and two on purpose", async () => {
  const { api, gate } = await guarded();
  api.next(answers(503, { error: "try again" }, { "Retry-After": "1" }));
  const first = await gate.post("/refunds", REFUND, { id: "K1" });
  expect(first).toMatchObject({
    status: 503,
    text: '{"error":"try again"}',
    headers: { "write-outcome": "unknown" },
  });

  for (const id of ["K1", undefined]) {
    const retry = await gate.post("/refunds", REFUND, { id });
    expect(retry).toMatchObject({
      status: 409,
      body: { reason: "outcome_unknown", retryable: false, request_id: "K1" },
      headers: { "write-outcome": "unknown" },
    });
  }
  expect((await gate.post("/refunds", REFUND, { token: "bob" })).body.reason).toBe("third_party_collision");
  expect(api.writes).toHaveLength(1);
  expect((await gate.post("/refunds", REFUND, { id: "K2" })).status).toBe(201);
  expect(api.writes).toHaveLength(2);
});

test.each([
  ...[200, 202, 204, 302, 303].map((status) => [status, "applied"]),
  ...[301, 307, 308, 400, 401, 409, 422, 429].map((status) => [status, "not-applied"]),
  ...[300, 408, 499, 500, 502, 504].map((status) => [status, "unknown"]),
])("a %i is %s", async (status, outcome) => {
  const { api, gate } = await guarded();
  api.next(answers(status, ""));
  expect(await gate.post("/refunds", REFUND, { id: "K1" })).toMatchObject({
    status,
    headers: { "write-outcome": outcome },
  });
  const retry = await gate.post("/refunds", REFUND, { id: "K1" });
  expect(retry.status).toBe({ applied: status, "not-applied": 201, unknown: 409 }[outcome]);
  expect(api.writes).toHaveLength(outcome === "not-applied" ? 2 : 1);
});

test.each([
  [503, {}, "not-applied"],
  [200, { error: "no funds" }, "not-applied"],
  [200, { error: null }, "applied"],
  [500, { error: "oops" }, "unknown"],
])("under notApplied, a %i with %j is %s", async (status, body, outcome) => {
  const { api, gate } = await guarded({ notApplied: [503, "/error"] });
  api.next(answers(status, body));
  expect((await gate.post("/refunds", REFUND)).headers["write-outcome"]).toBe(outcome);
  await gate.post("/refunds", REFUND);
  expect(api.writes).toHaveLength(outcome === "not-applied" ? 2 : 1);
});

test("a reset after the commit is unknown, and is never resent", async () => {
  const { api, gate } = await guarded();
  await gate.post("/warm-up", {});
  api.next(resets);
  const first = await gate.post("/refunds", REFUND);
  expect(first).toMatchObject({
    status: 502,
    body: { reason: "upstream_lost", retryable: false },
    headers: { "write-outcome": "unknown" },
  });
  expect((await gate.post("/refunds", REFUND)).body).toMatchObject({
    reason: "outcome_unknown",
    request_id: first.body.request_id,
  });
  expect(api.writes).toHaveLength(2);
});

// A handler is always there.
test.skipIf(process.env.TEST_FRAMEWORK)("an API that cannot be reached has applied nothing", async () => {
  const { api, gate } = await guarded();
  api.stop();
  const first = await gate.post("/refunds", REFUND, { id: "K1" });
  expect(first).toMatchObject({
    status: 502,
    body: { reason: "upstream_unreachable", retryable: true },
    headers: { "write-outcome": "not-applied" },
  });
  expect(first.text).not.toContain(String(api.port));
  const back = await startApi({ port: api.port });
  expect((await gate.post("/refunds", REFUND, { id: "K1" })).status).toBe(201);
  expect(back.writes).toHaveLength(1);
});

test("an unknown write matches by content for unknownWindow, and by id for longer", async () => {
  const { api, gate } = await guarded({ unknownWindow: "50ms" });
  api.next(answers(500));
  await gate.post("/refunds", REFUND, { id: "K1" });
  await sleep(100);
  expect((await gate.post("/refunds", REFUND, { id: "K1" })).body.reason).toBe("outcome_unknown");
  expect((await gate.post("/refunds", REFUND)).status).toBe(201);
});

describe("a slow API", () => {
  test.each([
    [201, { id: 1, replayed: true }, 1],
    [422, { id: 2 }, 2],
  ])("times out, stays in flight, and is settled by its late %i", async (status, expected, writes) => {
    const { api, gate, another } = await guarded({ timeout: "500ms", wait: "20ms" });
    const late = held(answers(status, { id: 1 }));
    api.next(late);
    const first = await gate.post("/refunds", REFUND, { id: "K1" });
    expect(first).toMatchObject({
      status: 504,
      body: { reason: "upstream_timeout", retryable: true },
      headers: { "write-outcome": "unknown" },
    });
    expect((await gate.post("/refunds", REFUND, { id: "K1" })).body.reason).toBe("in_progress");

    late.release();
    const patient = await another({ defaults: {} });
    expect((await patient.post("/refunds", REFUND, { id: "K1" })).body).toEqual(expected);
    expect(api.writes).toHaveLength(writes);
  });

  test("is not retryable without an id under window 0, where a retry would be a new job", async () => {
    const { gate } = await guarded({ timeout: "500ms", window: 0 }, {}, { usually: hangs });
    const { body, headers } = await gate.post("/refunds", REFUND);
    expect(body).toMatchObject({
      reason: "upstream_timeout",
      retryable: false,
      request_id: headers["idempotency-key"],
    });
  });
});

describe("the connection dies after the commit, and the retry comes from another process", () => {
  const script = `
    const [url, body, id] = process.argv.slice(1);
    const headers = { authorization: "Bearer alice", "content-type": "application/json", "idempotency-key": id };
    fetch(url, { method: "POST", headers, body }).then((answer) => answer.text()).then(console.log);`;

  describe.each([
    ["the same body", {}, "", "pay rent"],
    ["the same body and id", {}, "K1", "pay rent"],
    ["reworded, under ignore", { ignore: ["/why"] }, "", "rent payment"],
    ["reworded, under onMismatch: replay", { onMismatch: "replay" }, "K1", "rent payment"],
  ])("%s", (_name, options, id, why) => {
    const retry = ({ url }) =>
      run(process.execPath, ["-e", script, `${url}/refunds`, JSON.stringify({ ...REFUND, why }), id]);

    test("waits while the first is in flight, and gets its answer", async () => {
      const { api, gate } = await guarded(options);
      const isWaiting = watchWaiters();
      const retries = [];
      await abandon(api, gate, "/refunds", REFUND, { id }, () => retries.push(retry(gate)) && isWaiting());
      expect(JSON.parse((await retries[0]).stdout)).toMatchObject({ id: 1, replayed: true });
      expect(api.writes).toHaveLength(1);
    });

    test("gets the answer that was stored after the first had left", async () => {
      const { api, gate } = await guarded(options);
      await abandon(api, gate, "/refunds", REFUND, { id });
      await gate.journal(1);
      expect(JSON.parse((await retry(gate)).stdout)).toMatchObject({ id: 1, replayed: true });
      expect(api.writes).toHaveLength(1);
    });
  });
});

describe("onUnknown: resend", () => {
  test("sends one of many retries, with the first attempt's id", async () => {
    const { api, gate } = await guarded({ onUnknown: "resend" });
    api.next(resets);
    const first = await gate.post("/refunds", REFUND);
    expect(first.body).toMatchObject({ reason: "upstream_lost", retryable: true });
    const retries = await Promise.all(Array.from({ length: 10 }, () => gate.post("/refunds", REFUND)));

    const id = first.body.request_id;
    expect(retries.map(({ body }) => [body.id, body.request_id])).toEqual(Array(10).fill([2, id]));
    expect(
      api.writes.map(({ headers }) => [headers["idempotency-key"], headers["write-request-id"]]),
    ).toEqual([
      [id, id],
      [id, id],
    ]);
  });

  test("replaces an id that was minted for the attempt", async () => {
    const { api, gate } = await guarded({ onUnknown: "resend", newRequestId: "duplicate" });
    api.next(answers(500));
    await gate.post("/refunds", REFUND, { id: "K1" });
    expect((await gate.post("/refunds", REFUND, { id: "K2" })).headers["write-attempt"]).toBe("2");
    expect(api.writes[1].headers["idempotency-key"]).toBe("K1");
    expect((await gate.post("/refunds", REFUND, { id: "K2" })).body).toEqual({ id: 2, replayed: true });
  });

  test("leaves the write unknown if the resend is refused", async () => {
    const { api, gate, another } = await guarded({ onUnknown: "resend" });
    api.next(answers(500), answers(429));
    await gate.post("/refunds", REFUND, { id: "K1" });
    expect(await gate.post("/refunds", REFUND, { id: "K1" })).toMatchObject({
      status: 429,
      headers: { "write-outcome": "unknown" },
    });
    const holding = await another({ defaults: {} });
    expect((await holding.post("/refunds", REFUND)).body.reason).toBe("outcome_unknown");
  });
});

test.each([
  ['"abc"', undefined],
  ['"abc"', "abc"],
  ["abc", '"abc"'],
])("the request id %s is resent as it was spelled, for a retry with %s", async (first, retry) => {
  const { api, gate } = await guarded({ onUnknown: "resend" });
  api.next(answers(500), answers(500));
  for (const id of [first, retry, retry]) await gate.post("/refunds", REFUND, { id });
  expect(api.writes.map(({ headers }) => headers["idempotency-key"])).toEqual([first, first, first]);
});

test.each([
  [{}, 400, {}, "not-applied"],
  [{ mayBeApplied: [400] }, 400, {}, "unknown"],
  [{ mayBeApplied: [400] }, 422, {}, "not-applied"],
  [{ mayBeApplied: [400], notApplied: [400] }, 400, {}, "unknown"],
  [{ mayBeApplied: ["/stored"] }, 400, { stored: 1 }, "unknown"],
  [{ mayBeApplied: ["/stored"] }, 400, { stored: null }, "not-applied"],
])("under %j, an import that answers %i %j is %s", async (options, status, body, outcome) => {
  const { api, gate } = await guarded(options, {}, { usually: answers(status, body) });
  const post = () => gate.post("/imports", { items: [1, "bad"] }, { id: "K1" });
  expect(await post()).toMatchObject({ status, headers: { "write-outcome": outcome } });
  await post();
  expect(api.writes).toHaveLength(outcome === "unknown" ? 1 : 2);
});
