import { expect, test } from "vitest";
import { held } from "../support/api.ts";
import { guarded, received } from "../support/gateway.ts";

const CROWD = 300;

/** All are in flight together, for the API answers none until it has them all. */
async function crowd(requestOf) {
  const slow = held();
  const rig = await guarded({}, {}, { usually: slow });
  const all = Array.from({ length: CROWD }, (_, n) => {
    const [method, body, options] = requestOf(n);
    return rig.gate.send(method, "/counters/a", body, options);
  });
  await Promise.race([received(rig.api, CROWD), ...all]);
  slow.release();
  expect((await Promise.all(all)).filter(({ status }) => status !== 201).map(({ text }) => text)).toEqual([]);
  return rig;
}

test("PATCHes of one path all pass, and still undo and are undone", async () => {
  const { gate } = await crowd((n) => ["PATCH", { n }]);
  const statuses = [];
  for (const n of [0, CROWD - 1, 0, 0])
    statuses.push((await gate.send("PATCH", "/counters/a", { n })).status);
  expect(statuses).toEqual([201, 201, 201, 409]);
});

test.each(["POST", "PATCH"])(
  "equal %ss with their own request ids all pass, and still match",
  async (method) => {
    const { gate } = await crowd((n) => [method, { add: 1 }, { id: `K${n}` }]);
    const again = async (options) => (await gate.send(method, "/counters/a", { add: 1 }, options)).body;
    expect([await again({ id: "K77" }), await again({}), await again({ token: "bob" })]).toMatchObject([
      { replayed: true },
      { reason: "self_duplicate" },
      { reason: "third_party_collision" },
    ]);
  },
);

test("equal POSTs that differ in a key header all pass, and each still matches", async () => {
  const upload = (n) => ["POST", "", { headers: { "upload-metadata": `f${n}` } }];
  const { gate } = await crowd(upload);
  expect((await gate.post("/counters/a", ...upload(77).slice(1))).body.reason).toBe("self_duplicate");
});

test("2,000 PATCHes of one path at once pass or are overloaded, and never blame the store", async () => {
  const { api, gate } = await guarded();
  const all = await Promise.all(
    Array.from({ length: 2000 }, (_, n) => gate.send("PATCH", "/counters/a", { n })),
  );
  expect(all.map(({ body }) => body.reason).filter((reason) => reason && reason !== "overloaded")).toEqual(
    [],
  );
  expect(api.writes).toHaveLength(all.filter(({ status }) => status === 201).length);
});

test("one caller's 1,200 equal requests leave another caller's duplicate a place to wait", async () => {
  const slow = held();
  const { api, gate } = await guarded({ wait: "50s" }, {}, { usually: slow });
  const post = (token) => gate.post("/orders", { token }, { token, id: token });
  const firsts = [post("ann"), post("bob")];
  await received(api, 2);
  const refusals = [];
  const flood = Array.from({ length: 1200 }, () =>
    post("ann").then(({ body }) => body.reason && refusals.push(body.reason)),
  );
  await expect.poll(() => refusals.length).toBeGreaterThanOrEqual(200);
  const duplicate = post("bob");
  // On a busy machine some of the flood is refused before it waits, and then there is a place anyway.
  await Promise.race([
    expect
      .poll(() => refusals.length, { timeout: 2000 })
      .toBe(201)
      .catch(() => undefined),
    duplicate,
  ]);
  slow.release();
  expect((await duplicate).body.replayed).toBe(true);
  await Promise.all([...firsts, ...flood]);
  expect(api.writes).toHaveLength(2);
});
