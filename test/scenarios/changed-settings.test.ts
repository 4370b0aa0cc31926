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

describe("gateways with different upstreams on one store", () => {
  const post = async (gate, id = "K1") => (await gate.post("/orders", BODY, { id })).body;
  const REPLAY = { id: 1, replayed: true };

  test("do not run together without api, also after one of two equal gateways has stopped", async () => {
    const { api, gate, another } = await guarded();
    const { url: upstream } = await startApi();
    const start = () => another({ upstream }).then(({ close }) => close().then(() => "started"), String);
    expect(await start()).toContain(`a running gateway for ${api.url}`);
    await (await another()).close();
    await expect.poll(start, { interval: 200 }).toContain("a running gateway");
    await gate.close();
    expect(await start()).toBe("started");
  });

  test("stand apart once they are named as two, and each keeps its earlier writes", async () => {
    const { gate, another } = await guarded();
    await post(gate);
    await gate.close();
    const shop = await another({ api: "shop" });
    const bank = await another({ api: "bank", upstream: (await startApi()).url });
    expect([await post(shop), await post(bank)]).toEqual([REPLAY, { id: 1 }]);
  });

  test("share their writes once they are named as one, the earlier ones included", async () => {
    const { gate, another } = await guarded();
    await post(gate);
    await gate.close();
    const green = await startApi();
    const both = [await another({ api: "shop" }), await another({ api: "shop", upstream: green.url })];
    await post(both[0], "K2");
    expect([await post(both[1]), await post(both[1], "K2"), green.writes]).toEqual([
      REPLAY,
      { id: 2, replayed: true },
      [],
    ]);
  });

  test("an API that gets its name and a new address at once sends no retry, and replays none", async () => {
    const { gate, another } = await guarded();
    await post(gate);
    await gate.close();
    const moved = await startApi();
    const named = await another({ api: "shop", upstream: moved.url });
    const retry = await post(named);
    expect([retry.reason, retry.id, moved.writes]).toEqual(["third_party_collision", undefined, []]);
    expect(await post(named, "K2")).toEqual({ id: 1 });
  });
});
