import { expect, test } from "vitest";
import { held, resets } from "../support/api.ts";
import { guarded, received } from "../support/gateway.ts";

const SPAWN = { name: "worker" };

test("observing changes nothing, and logs what enforcing would do", async () => {
  const { api, gate, another } = await guarded({ maxBody: 100 }, { observe: true });
  const large = JSON.stringify("x".repeat(300_000));
  const requests = [
    [SPAWN, { id: "K1" }],
    [SPAWN, { id: "K1" }],
    [SPAWN],
    [SPAWN, { token: "bob" }],
    [{}, { id: "K1" }],
    ["{oops"],
    [large],
  ];
  for (const [at, [body, options]] of requests.entries()) {
    const { text, headers } = await gate.post("/spawn", body, options);
    expect(text).toBe(`{"id":${at + 1}}`);
    expect(Object.keys(headers).sort()).toEqual(["connection", "content-length", "content-type", "date"]);
    await gate.journal(at + 1);
  }
  expect(api.writes.filter(({ headers }) => "write-request-id" in headers)).toEqual([]);
  expect(api.writes.at(-1).body.toString() === large).toBe(true);

  const lines = await gate.journal(requests.length);
  expect(lines.map(({ verdict }) => verdict)).toEqual([
    "forwarded",
    "replayed",
    "self_duplicate",
    "third_party_collision",
    "request_id_reused",
    "invalid_json",
    "body_too_large",
  ]);
  expect(lines[2]).toMatchObject({
    mode: "observe",
    id: 3,
    first_id: 1,
    attempt: 3,
    status: 201,
    outcome: "applied",
  });

  const enforcing = await another({ observe: false });
  expect((await enforcing.post("/spawn", SPAWN, { id: "K1" })).body).toEqual({ id: 1, replayed: true });
});

test("observing neither delays a duplicate nor times a write out", async () => {
  const { api, gate } = await guarded({ mode: "observe", timeout: "1ms", wait: "1h" });
  const slow = held();
  api.next(slow);
  const first = gate.post("/spawn", SPAWN);
  await received(api, 1);
  expect((await gate.post("/spawn", SPAWN)).body).toEqual({ id: 2 });
  slow.release();
  expect((await first).body).toEqual({ id: 1 });
  expect((await gate.journal(2)).map(({ verdict }) => verdict).sort()).toEqual([
    "forwarded",
    "self_duplicate",
  ]);
});

test("observing records an unknown outcome", async () => {
  const { api, gate } = await guarded({ mode: "observe" });
  api.next(resets);
  expect((await gate.post("/spawn", SPAWN)).body.reason).toBe("upstream_lost");
  await gate.journal(1);
  expect((await gate.post("/spawn", SPAWN)).status).toBe(201);
  expect(await gate.journal(2)).toMatchObject([
    { outcome: "unknown", layer: "network" },
    { verdict: "outcome_unknown" },
  ]);
});

test("a route that is off is not read, keyed or logged", async () => {
  const { api, gate } = await guarded({ maxBody: 1 }, { routes: [{ match: "* /uploads/*", mode: "off" }] });
  for (const id of [1, 2])
    expect((await gate.post("/uploads/a/b", "{oops", { id: "K1" })).body).toEqual({ id });
  await gate.post("/other", "{}");
  expect(await gate.journal(1)).toMatchObject([{ resource: "/other" }]);
  expect(api.writes).toHaveLength(2);
});
