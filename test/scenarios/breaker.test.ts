import { expect, test } from "vitest";
import { ADMIN } from "../support/admin.ts";
import { answers, hangs, resets } from "../support/api.ts";
import { guarded } from "../support/gateway.ts";

/** So long a pause that only a read closes it. */
const breaker = { after: 2, pause: "30s" };
const down = answers(502);

async function fail(api, gate, steps, path = "/orders") {
  api.next(...steps);
  for (const n of steps.keys()) await gate.post(path, { failing: n }, { id: `F${n}` });
}

test("an open breaker refuses new writes unsent, replays old ones, and is closed by a read", async () => {
  const { api, gate } = await guarded({ breaker }, ADMIN);
  const metric = async () => (await gate.admin.metrics())[`writegate_breaker_open{upstream="${api.url}"}`];
  await gate.post("/orders", { n: 0 }, { id: "K0" });
  expect(await metric()).toBe(0);
  await fail(api, gate, [down, resets]);

  expect(await gate.post("/orders", { n: 1 }, { id: "K1" })).toMatchObject({
    status: 503,
    headers: { "write-outcome": "not-applied", "retry-after": expect.stringMatching(/^\d\d$/) },
    body: { reason: "upstream_unavailable", retryable: true },
  });
  expect((await gate.post("/orders", { n: 0 }, { id: "K0" })).body).toEqual({ id: 1, replayed: true });
  expect((await gate.post("/orders", { failing: 0 }, { id: "F0" })).body.reason).toBe("outcome_unknown");
  expect([api.writes.length, (await gate.admin.list()).length, await metric()]).toEqual([3, 3, 1]);
  expect((await gate.journal(6))[3]).toMatchObject({
    verdict: "upstream_unavailable",
    outcome: "not-applied",
  });

  api.next(answers(404));
  await gate.get("/orders");
  expect(await metric()).toBe(1);
  await gate.get("/orders");
  expect([(await gate.post("/orders", { n: 1 }, { id: "K1" })).status, await metric()]).toEqual([201, 0]);
  expect(gate.outputs.log.text.match(/the breaker is \w+/g)).toEqual([
    "the breaker is open",
    "the breaker is closed",
  ]);
});

test("a trial write closes it, and so does a read by POST", async () => {
  const { api, gate } = await guarded({ breaker: { after: 1, pause: "50ms" } });
  await fail(api, gate, [down]);
  await expect.poll(async () => (await gate.post("/orders", { n: 1 })).status).toBe(201);
  expect(gate.outputs.log.text).toContain("the breaker is closed");

  const other = await guarded({ breaker });
  await fail(other.api, other.gate, [down, down]);
  await other.gate.post("/orders/search", { q: 1 });
  expect((await other.gate.post("/orders", { n: 1 })).status).toBe(201);
});

test("writes that time out open it", async () => {
  const { api, gate } = await guarded({ breaker, timeout: "300ms" });
  await gate.get("/");
  await fail(api, gate, [hangs, hangs]);
  expect((await gate.post("/orders", { n: 1 })).body.reason).toBe("upstream_unavailable");
});

test("a resend that it refuses stays unknown", async () => {
  const { api, gate } = await guarded({ breaker, onUnknown: "resend" }, ADMIN);
  await fail(api, gate, [down, down]);
  const retry = await gate.post("/orders", { failing: 0 }, { id: "F0" });
  expect([retry.body.reason, retry.headers["write-outcome"]]).toEqual(["upstream_unavailable", "unknown"]);
  expect([api.writes.length, (await gate.admin.list({ outcome: "unknown" })).length]).toEqual([2, 2]);
});

test.each([
  [{}, 503],
  [{ breaker: false }, 201],
  [{ preset: "transparent", routes: [{ match: "POST /orders", preset: "strict" }] }, 503],
  [{ breaker: true }, 503],
  [{ defaults: { breaker: true } }, 503],
  [{ preset: "transparent" }, 503],
  [{ routes: [{ match: "POST /orders", preset: "transparent" }] }, 503],
  [{ routes: [{ match: "POST /orders", preset: "transparent" }], breaker: false }, 201],
  [{ routes: [{ match: "POST /orders", breaker: false }], breaker: true }, 201],
  [{ preset: "transparent", observe: true }, 201],
])("under %j, the write after ten failures gets %i", async (settings, status) => {
  const { api, gate } = await guarded({ breaker: undefined }, settings);
  await fail(api, gate, Array(10).fill(down));
  expect([api.writes.length, (await gate.post("/orders", { n: 1 })).status]).toEqual([10, status]);
});

test("routes to one upstream share it, but one that observes is not refused", async () => {
  const routes = [{ match: "POST /watched", mode: "observe" }];
  const { api, gate } = await guarded({ breaker }, { routes });
  await fail(api, gate, [down]);
  await fail(api, gate, [down], "/refunds");
  expect([(await gate.post("/notes", {})).status, (await gate.post("/watched", {})).status]).toEqual([
    503, 201,
  ]);
});

test("an outage under the manual's settings for a real API leaves most keyed writes free to be retried", async () => {
  const { api, gate } = await guarded(
    {},
    { preset: "transparent", routes: [{ match: "POST /payments", preset: "strict" }] },
  );
  const payAll = async () => {
    const answered = [];
    for (let n = 0; n < 30; n++) answered.push(await gate.post("/payments", { n }, { id: `K${n}` }));
    return answered;
  };
  api.next(...Array(30).fill(down));
  await payAll();
  const held = api.writes.length;
  api.forgetScript();
  await gate.get("/");
  const retries = (await payAll()).map(({ status, body }) => body.reason ?? status);
  expect(held).toBeLessThan(15);
  expect(retries.filter((each) => each === "outcome_unknown")).toHaveLength(held);
  expect(retries.filter((each) => each === 201)).toHaveLength(30 - held);
});

test.each([
  ["another caller on another route", "bob", "/orders", 201],
  ["another caller on that route", "bob", "/reports/7", 201],
  ["that caller on another route", "alice", "/orders", 201],
  ["that caller on that route, whatever its id", "alice", "/reports/99", 503],
])("after one caller's failures on one route, %s gets its due", async (_who, token, path, status) => {
  const { api, gate } = await guarded({ breaker }, { preset: "transparent" });
  await fail(api, gate, [down], "/reports/1");
  await fail(api, gate, [down], "/reports/2");
  expect((await gate.post(path, { n: 1 }, { token })).status).toBe(status);
});
