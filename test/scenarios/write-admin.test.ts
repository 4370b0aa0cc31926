import { expect, onTestFinished, test } from "vitest";
import { parseSettings } from "../../src/config/parse.ts";
import { Routes } from "../../src/config/routes.ts";
import { WriteAdmin } from "../../src/engine/write-admin.ts";
import { openStore } from "../../src/store/open-store.ts";
import { answers, held, resets } from "../support/api.ts";
import { guarded, received } from "../support/gateway.ts";
import { writegate } from "../support/process.ts";
import { quietRuntime } from "../support/writes.ts";

/** A WriteAdmin with a connection of its own, as at a gateway that saw none of the writes. */
async function withWriteAdmin(...options) {
  const rig = await guarded(...options);
  const config = parseSettings(rig.settings);
  const runtime = quietRuntime();
  const store = await openStore(config, runtime, () => undefined);
  onTestFinished(() => store.close());
  const routes = new Routes(config);
  const writeAdmin = new WriteAdmin(store, runtime, (facts) => routes.of(facts));
  const ids = async (query) =>
    (await writeAdmin.list({ limit: 1000, ...query })).writes.map(({ record }) => record.requestId);
  return { writeAdmin, ids, ...rig };
}

test("pages through all gateways' writes, latest first, before and after they are indexed", async () => {
  const routes = [{ match: "POST /lasting", retention: "900000d" }];
  const { gate, another, writeAdmin } = await withWriteAdmin({}, { routes });
  const gates = [gate, await another()];
  const sent = Array.from({ length: 130 }, (_, n) => `K${n}`);
  await Promise.all(sent.map((id, n) => gates[n % 2].post(n % 3 ? "/a" : "/lasting", { n }, { id })));
  const walk = async () => {
    const first = await writeAdmin.list({ limit: 65 });
    const second = await writeAdmin.list({ limit: 65, cursor: first.next });
    expect([first.writes.length, second.writes.length, second.next]).toEqual([65, 65, undefined]);
    return [...first.writes, ...second.writes].map(({ record }) => record);
  };
  const early = await walk();
  expect(early.map(({ requestId }) => requestId).sort()).toEqual(sent.sort());
  expect(early.every(({ sentAt }, at) => at === 0 || sentAt - early[at - 1].sentAt < 0.001)).toBe(true);
  await Promise.all(gates.map((each) => each.close()));
  expect(await walk()).toEqual(early);
});

test("finds a write by its request id, its content key and the API's id", async () => {
  const { api, gate, ids } = await withWriteAdmin();
  api.next(answers(201, '{"id":9007199254740993}'), answers(201, { id: "re 2" }), answers(422));
  const first = await gate.post("/a", { n: 1 }, { id: "K1" });
  await gate.post("/a", { n: 1 }, { id: "K2" });
  await gate.post("/a", { n: 3 }, { id: "K3" });
  await gate.close();
  const names = ["K1", first.headers["content-key"], "9007199254740993", "9007199254740992", "re 2", "K3"];
  expect(await Promise.all(names.map((find) => ids({ find })))).toEqual([
    ["K1"],
    ["K2", "K1"],
    ["K1"],
    [],
    ["K2"],
    [],
  ]);
});

test("an unknown write is counted and shown for longer than an applied one, until it is resolved", async () => {
  const { api, gate, writeAdmin, ids } = await withWriteAdmin({ retention: "1s", window: "1s" });
  api.next(resets, answers(503));
  for (const id of ["K1", "K2", "K3"]) await gate.post("/a", { id }, { id });
  await expect.poll(() => ids({})).toEqual(["K2", "K1"]);
  const { writes } = await writeAdmin.list({ state: "unknown", limit: 10 });
  expect(writes.map(({ failure }) => failure.layer)).toEqual(["upstream", "network"]);
  expect(await writeAdmin.countUnknown()).toEqual({
    unknown: 2,
    oldestAge: expect.toSatisfy((age) => age >= 1000),
  });

  await writeAdmin.resolve(writes[0].key, { outcome: "not-applied" });
  expect([(await gate.post("/a", { id: "K2" }, { id: "K2" })).status, api.writes.length]).toEqual([201, 4]);
  expect(await ids({ state: "unknown" })).toEqual(["K1"]);
});

test("a write resolved as applied is replayed, and found by the id that it was given", async () => {
  const { api, gate, writeAdmin, ids } = await withWriteAdmin();
  api.next(resets);
  await gate.post("/a", { n: 1 }, { id: "K1" });
  const [{ key }] = (await writeAdmin.list({ limit: 1 })).writes;
  const rulings = await Promise.all(
    [1, 2].map(() => writeAdmin.resolve(key, { outcome: "applied", id: '"re_7"' })),
  );
  expect(rulings.map(({ done, why }) => why ?? done).sort()).toEqual(["applied", true]);
  expect((await gate.post("/a", { n: 1 }, { id: "K1" })).body).toEqual({ id: "re_7", replayed: true });
  expect([await ids({ find: "re_7" }), await ids({}), (await writeAdmin.countUnknown()).unknown]).toEqual([
    ["K1"],
    ["K1"],
    0,
  ]);
  expect(api.writes).toHaveLength(1);
});

test("a write whose answer may still come is neither resolved nor forgotten", async () => {
  const { api, gate, writeAdmin, ids } = await withWriteAdmin({ timeout: "200ms" });
  const slow = held();
  api.next(slow);
  const first = gate.post("/a", { n: 1 }, { id: "K1" });
  await received(api, 1);
  expect((await first).status).toBe(504);
  const [{ key }] = (await writeAdmin.list({ state: "in-flight", limit: 1 })).writes;
  expect([
    (await writeAdmin.resolve(key, { outcome: "not-applied" })).why,
    (await writeAdmin.forget(key)).why,
  ]).toEqual(["in-flight", "in-flight"]);
  slow.release();
  await expect.poll(() => ids({ state: "applied" })).toEqual(["K1"]);
  expect([(await writeAdmin.forget(key)).done, (await writeAdmin.forget(key)).why, await ids({})]).toEqual([
    true,
    "not-found",
    [],
  ]);
});

test("one command settles more writes than one call does, on the store itself, and journals each", async () => {
  const { gate, ids, settings } = await withWriteAdmin({}, { breaker: false }, { usually: answers(503) });
  for (let round = 0; round < 21; round++)
    await Promise.all(Array.from({ length: 50 }, (_, row) => gate.post("/rows", { round, row })));
  await gate.post("/others", {}, { id: "K1" });
  const line = "writes resolve --all --not-applied --route /rows --yes --store";
  const { stdout, stderr } = await writegate([...line.split(" "), settings.store]);
  expect(stdout).toBe("Settled 1,050 writes as not applied.\n");
  expect(new Set(stderr.match(/"request_id":"[^"]+"/g)).size).toBe(1050);
  expect(await ids({})).toEqual(["K1"]);
});
