import { describe, expect, test } from "vitest";
import { answers, startApi } from "../support/api.ts";
import { abandon, guarded } from "../support/gateway.ts";

const BODY = { event: "e1", note: "first", gift: null };
const PATH = "/orders?_=1";
const MUTATION = { query: "mutation { pay(n: 1) { id } }" };
const headers = { host: "shop.example" };

const CHANGES = [
  [{ defaults: { ignore: ["/note"] } }],
  [{ defaults: { nulls: "keep" } }],
  [{ defaults: { requestIdFrom: "/event" } }],
  [{ defaults: { ignoreQuery: ["_"] } }],
  [{ defaults: { others: "allow" } }],
  [{ preset: "transparent", defaults: { answeredWindow: "5m" } }],
  [{ preserveHost: true }],
  [{ api: "shop" }],
  [{ routes: [{ match: "POST /orders", protocol: "graphql" }] }, MUTATION],
];

describe.each(["added", "removed"])("a setting that is %s", (way) => {
  test.each(CHANGES)("%j leaves an identical retry a retry", async (change, body = BODY) => {
    const [before, after] = way === "added" ? [{}, change] : [change, {}];
    const usually = ({ response, id }) => answers(200, { id, data: { pay: { id } } })({ response });
    const { api, gate, another, settings } = await guarded({}, before, { usually });
    const id = change.defaults?.requestIdFrom ? undefined : "K1";
    await gate.post(PATH, body, { id, headers });
    await gate.close();

    const undone = Object.fromEntries(
      Object.keys(settings)
        .filter((name) => name in change)
        .map((name) => [name, undefined]),
    );
    const changed = await another({ ...undone, ...after });
    for (const retry of [{ id }, {}])
      expect((await changed.post(PATH, body, { ...retry, headers })).headers["idempotent-replayed"]).toBe(
        "true",
      );
    expect(api.writes).toHaveLength(1);
  });
});

test("former settings do not merge writes that the present ones tell apart", async () => {
  const { api, gate, another } = await guarded({ ignore: ["/note"] });
  await gate.close();
  const changed = await another({ defaults: {} });
  await changed.post("/orders", { n: 1 }, { id: "K1" });
  expect((await changed.post("/orders", { n: 1, note: "x" }, { id: "K1" })).body.reason).toBe(
    "request_id_reused",
  );
  expect((await changed.post("/orders", { n: 1, note: "x" })).status).toBe(201);
  expect(api.writes).toHaveLength(2);
});

test("running gateways with clashing settings say so, and recognise each other's writes", async () => {
  const { api, gate, another } = await guarded();
  const other = await another({ routes: [{ match: "POST /orders", ignore: ["/note"] }] });
  await expect.poll(() => gate.outputs.log.text).toContain("other settings for keying POST /orders");
  expect(other.outputs.log.text).toContain("other settings for keying POST /orders");
  await other.post("/orders", BODY, { id: "K1" });
  expect((await gate.post("/orders", BODY, { id: "K1" })).body).toEqual({ id: 1, replayed: true });
  expect(api.writes).toHaveLength(1);
});

describe.each(["added", "removed"])("a rule for callers that is %s", (way) => {
  const sent = { headers: { "x-org": "a", "x-user": "ann" } };

  test.each([
    [{ tenantHeaders: ["X-Org"] }],
    [{ caller: { headers: ["X-User"] } }],
    [{ caller: "shared" }],
    [{ caller: { headers: ["X-User"] }, tenantHeaders: ["X-Org"] }],
  ])("%j sends no retry, and tells it nothing", async (change) => {
    const [before, after] = way === "added" ? [{}, change] : [change, {}];
    const { api, gate, another } = await guarded(before, { preset: "transparent" });
    for (let n = 0; n < 20; n++) await gate.post("/orders", { n }, { ...sent, id: `K${n}` });
    await abandon(api, gate, "/orders", { lost: true }, sent);
    await gate.post("/orders", { answered: true }, sent);
    await gate.close();

    const changed = await another({ defaults: after });
    const retries = [await changed.post("/orders", { lost: true }, sent)];
    for (let n = 0; n < 20; n++) retries.push(await changed.post("/orders", { n }, { ...sent, id: `K${n}` }));
    expect(retries.map(({ body }) => [body.reason, body.id])).toEqual(
      Array(21).fill(["third_party_collision", undefined]),
    );
    expect(api.writes).toHaveLength(22);

    const news = [
      [{ answered: true }, {}],
      [{ n: 0 }, { id: "new" }],
      [{ n: 0 }, { id: "newer" }],
      [{ n: 99 }, { id: "K1" }],
    ];
    for (const [body, more] of news)
      expect((await changed.post("/orders", body, { ...sent, ...more })).status).toBe(201);
  });
});

test("two APIs on one store are warned of, and stand apart once they are named", async () => {
  const { api, gate, another } = await guarded();
  const second = await startApi();
  expect((await another({ upstream: second.url })).outputs.log.text).toContain(
    `also serves the upstream ${api.url}`,
  );
  await gate.close();

  const named = await guarded({}, { api: "shop" });
  const other = await named.another({ api: "bank", upstream: second.url });
  for (const each of [named.gate, other])
    expect((await each.post("/orders", BODY, { id: "K1" })).body).toEqual({ id: 1 });
  expect(other.outputs.log.text).not.toContain("also serves");
});
