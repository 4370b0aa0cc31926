import { expect, test } from "vitest";
import { ADMIN } from "../support/admin.ts";
import { answers, held, resets } from "../support/api.ts";
import { guarded, received } from "../support/gateway.ts";

const ROW = { row: 1 };
const BIG_ID = "9007199254740993";

async function withUnknownWrite(defaults = {}) {
  const { api, gate, another } = await guarded(defaults, { ...ADMIN, routes: [{ match: "POST /rows" }] });
  api.next(resets);
  const { headers } = await gate.post("/rows", ROW, { id: "K1" });
  const [write] = await gate.admin.list({ outcome: "unknown" });
  return { api, gate, another, write, contentKey: headers["content-key"] };
}

test("an unknown write shows when it was sent and what failed, at any gateway", async () => {
  const { api, gate, another, write, contentKey } = await withUnknownWrite({ unknownRetention: "2h" });
  expect(write).toEqual({
    write: expect.stringMatching(/^w:[\da-f]{32}$/),
    outcome: "unknown",
    effect_key: api.writes[0].headers["write-effect-key"],
    operation: "POST",
    resource: "/rows",
    route: "POST /rows",
    request_id: "K1",
    minted: false,
    content_key: contentKey,
    caller: (await gate.journal(1))[0].caller,
    sent_at: expect.stringMatching(/^\d{4}-.*Z$/),
    settled_at: expect.stringMatching(/^\d{4}-.*Z$/),
    expires_at: expect.any(String),
    layer: "network",
    cause: "ECONNRESET",
    confirmed_by: null,
    server: null,
    error: null,
    id: null,
    id_json: null,
  });
  expect(Date.parse(write.expires_at) - Date.parse(write.settled_at)).toBeCloseTo(7_200_000, -1);

  const other = await another();
  api.next(answers(503));
  await other.post("/rows", { row: 2 });
  await other.post("/rows", { row: 3 });
  for (const { admin } of [gate, other]) {
    expect(await admin.list({ outcome: "unknown" })).toMatchObject([
      { layer: "upstream", cause: "status 503" },
      write,
    ]);
    expect((await admin.call("GET", `writes/${write.write}`)).body).toEqual(write);
    expect(await admin.metrics()).toMatchObject({ writegate_unknown_writes: 2, writegate_store_up: 1 });
    expect((await admin.metrics()).writegate_unknown_oldest_age_seconds).toBeGreaterThan(0);
    expect((await admin.get("/readyz")).status).toBe(200);
  }
});

test("resolved as applied, its retries get the id with every digit, and the journal says who decided", async () => {
  const { api, gate, write } = await withUnknownWrite();
  expect((await gate.admin.resolve(write, `{"outcome":"applied","id":${BIG_ID}}`)).status).toBe(204);

  expect(await gate.post("/rows", ROW, { id: "K1" })).toMatchObject({
    status: 200,
    text: expect.stringContaining(BIG_ID),
  });
  expect((await gate.post("/rows", ROW)).body.reason).toBe("self_duplicate");
  expect(api.writes).toHaveLength(1);

  expect((await gate.journal(4))[1]).toMatchObject({
    verdict: "resolved",
    outcome: "applied",
    request_id: "K1",
    route: "POST /rows",
    process: expect.stringMatching(/^127\.0\.0\.1:\d+$/),
  });
  expect(gate.outputs.journal.text.split("\n")[1]).toContain(`"id":${BIG_ID}`);
  const found = await gate.admin.call("GET", `writes?find=${BIG_ID}`);
  expect(found.body.writes).toMatchObject([
    { outcome: "applied", confirmed_by: "operator", id_json: BIG_ID },
  ]);
  expect(found.text).toContain(`"id":${BIG_ID}`);

  const metrics = await gate.admin.metrics();
  expect(metrics).toMatchObject({ writegate_unknown_writes: 0, writegate_unknown_oldest_age_seconds: 0 });
  expect(Object.keys(metrics).join()).not.toContain("resolved");
});

test.each([
  ["resolved", "not-applied", (admin, write) => admin.resolve(write, { outcome: "not-applied" })],
  ["forgotten", "unknown", (admin, { write }) => admin.call("DELETE", `writes/${write}`)],
])("%s as %s, one retry is sent", async (verdict, outcome, rule) => {
  const { api, gate, write } = await withUnknownWrite();
  expect((await rule(gate.admin, write)).status).toBe(204);
  expect((await rule(gate.admin, write)).body).toMatchObject({ status: 404, reason: "write_not_found" });
  await Promise.all([1, 2, 3].map(() => gate.post("/rows", ROW, { id: "K1" })));
  expect(api.writes).toHaveLength(2);
  expect((await gate.journal(5))[1]).toMatchObject({ verdict, outcome, request_id: "K1", layer: "network" });
});

test("a write that timed out cannot be freed while its answer may come, nor once it has", async () => {
  const { api, gate } = await guarded({ timeout: "50ms" }, ADMIN);
  const answer = held();
  api.next(answer);
  expect((await gate.post("/rows", ROW, { id: "K1" })).status).toBe(504);
  await received(api, 1);
  const [write] = await gate.admin.list({ outcome: "in-flight" });
  const free = async () => (await gate.admin.resolve(write, { outcome: "not-applied" })).body;
  expect(await free()).toMatchObject({ status: 409, reason: "in_progress" });
  expect((await gate.admin.call("DELETE", `writes/${write.write}`)).status).toBe(409);

  answer.release();
  await expect
    .poll(free)
    .toMatchObject({ reason: "already_applied", detail: expect.stringContaining("id 1") });
  expect((await gate.post("/rows", ROW, { id: "K1" })).body).toEqual({ id: 1, replayed: true });
  expect((await gate.journal(2)).map(({ verdict }) => verdict)).toEqual(["upstream_timeout", "replayed"]);
});

test("writes come in pages and are found by any of their names, but their answers are never shown", async () => {
  const { api, gate } = await guarded({}, ADMIN);
  api.next(answers(201, { id: "re 1&2", secret: "hunter2" }, { "X-Receipt": "hunter2" }));
  const first = await gate.post("/rows?api_key=hunter2", ROW, { id: "K0", token: "hunter2" });
  for (const row of [1, 2, 3, 4]) await gate.post("/rows", { row }, { id: `K${row}` });

  const pages = [];
  for (let query = ""; query !== "&cursor=null"; ) {
    const { body, text } = await gate.admin.call("GET", `writes?limit=2${query}`);
    expect(text).not.toContain("hunter2");
    pages.push(body.writes.map((write) => write.request_id));
    query = `&cursor=${body.next}`;
  }
  expect(pages).toEqual([["K4", "K3"], ["K2", "K1"], ["K0"]]);
  for (const find of ["K0", ` ${first.headers["content-key"]} `, "re 1&2"])
    expect(await gate.admin.list({ find })).toMatchObject([{ request_id: "K0", id: "re 1&2" }]);
  expect(await gate.admin.list({ find: "K" })).toEqual([]);
});
