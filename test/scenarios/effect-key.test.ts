import { describe, expect, test } from "vitest";
import { ADMIN } from "../support/admin.ts";
import { answers } from "../support/api.ts";
import { guarded } from "../support/gateway.ts";

const ORDER = { plan: "yearly" };
const UUID = /^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-8[\da-f]{3}-[\da-f]{12}$/;
const keysSeenBy = (api) => api.writes.map(({ headers }) => headers["write-effect-key"]);

describe.each([["K1"], [undefined]])("with the request id %s, Write-Effect-Key", (id) => {
  test("stays the same through refusals, and through an operator's ruling that the write was not applied", async () => {
    const { api, gate, another } = await guarded({}, ADMIN);
    api.next(answers(429), answers(409), answers(500));
    for (let tries = 0; tries < 3; tries++) await gate.post("/orders", ORDER, { id });
    const [unknown] = await gate.admin.list();
    await gate.admin.resolve(unknown, { outcome: "not-applied" });
    expect(await gate.admin.list()).toEqual([]);
    const last = await (await another()).post("/orders", ORDER, { id });
    expect([last.status, last.headers["idempotency-key"]]).toEqual([201, unknown.request_id]);
    expect([unknown.effect_key, keysSeenBy(api)]).toEqual([
      expect.stringMatching(UUID),
      Array(4).fill(unknown.effect_key),
    ]);
  });

  test("stays the same in a resend", async () => {
    const { api, gate } = await guarded({ onUnknown: "resend" });
    api.next(answers(500), answers(500));
    for (let tries = 0; tries < 3; tries++) await gate.post("/orders", ORDER, { id });
    expect(keysSeenBy(api)).toEqual(Array(3).fill(expect.stringMatching(keysSeenBy(api)[0])));
  });

  test("differs between callers, tenants, routes and contents, also while the first write is still to be retried", async () => {
    const { api, gate } = await guarded({ caller: { headers: ["x-user"] }, others: "allow" });
    const post = (path, body, headers) =>
      gate.post(path, body, { id, headers: { "x-user": "ann", ...headers } });
    api.next(answers(429));
    await post("/orders", ORDER);
    await post("/orders", ORDER, { "x-user": "bob" });
    await post("/orders", ORDER, { "x-tenant-id": "other" });
    await post("/renewals", ORDER);
    await post("/orders", { plan: "monthly" });
    expect(new Set(keysSeenBy(api)).size).toBe(5);
  });

  test("differs for a deliberate repeat, and after the write has been forgotten", async () => {
    const { api, gate } = await guarded({}, ADMIN);
    api.next(answers(429));
    await gate.post("/orders", ORDER, { id });
    await gate.post("/orders", ORDER, { id });
    await gate.admin.call("DELETE", `writes/${(await gate.admin.list())[0].write}`);
    await gate.post("/orders", ORDER, { id });
    await gate.post("/orders", ORDER, { id: "K2" });
    const keys = keysSeenBy(api);
    expect(keys.map((key) => keys.indexOf(key))).toEqual([0, 0, 2, 3]);
  });
});

test("a retry without a request id finds its key after another caller has sent the same content", async () => {
  const { api, gate } = await guarded();
  api.next(answers(429), answers(403));
  for (const token of ["alice", "bob", "alice"]) await gate.post("/orders", ORDER, { token });
  const keys = keysSeenBy(api);
  expect(keys.map((key) => keys.indexOf(key))).toEqual([0, 1, 0]);
});

test("a guest does not take over the refused write of a neighbour at the same address", async () => {
  const { api, gate } = await guarded();
  api.next(answers(429));
  const refused = await gate.post("/orders", ORDER, { token: null });
  await gate.post("/orders", ORDER, { token: null });
  const retry = await gate.post("/orders", ORDER, { token: null, id: refused.headers["idempotency-key"] });
  expect([retry.body, new Set(keysSeenBy(api)).size]).toEqual([{ id: 3 }, 3]);
});

test("a caller's own Write-Effect-Key never reaches the API, however it is spelled", async () => {
  const { api, gate } = await guarded({}, { routes: [{ match: "POST /off", mode: "off" }] });
  const headers = { "Write-Effect-Key": "mine", write_effect_key: "mine", "write-effect_key": "mine" };
  for (const path of ["/orders", "/off"]) await gate.post(path, ORDER, { headers });
  expect([keysSeenBy(api), JSON.stringify(api.writes).includes("mine")]).toEqual([
    [expect.stringMatching(UUID), undefined],
    false,
  ]);
});
