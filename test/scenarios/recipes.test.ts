import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { answers, resets } from "../support/api.ts";
import { abandon, guarded } from "../support/gateway.ts";
import { ROOT } from "../support/process.ts";

const manual = readFileSync(`${ROOT}docs/api.md`, "utf8");

/** Runs the very settings that stand under this heading. */
function recipe(heading, check) {
  test(heading, async () => {
    const [, settings] = /```yaml\r?\n(.*?)```/s.exec(manual.split(`## ${heading}`)[1]);
    await check(await guarded({}, parse(settings)));
  });
}

recipe("A create that may be repeated on purpose", async ({ api, gate }) => {
  const fare = async (id, token) =>
    (await gate.post("/expenses", { item: "bus", cents: 250 }, { id, token })).body;
  expect([
    await fare("out"),
    await fare("out"),
    await fare("back"),
    await fare("bob-out", "bob"),
    await fare(),
  ]).toMatchObject([
    { id: 1 },
    { id: 1, replayed: true },
    { id: 2 },
    { id: 3 },
    { reason: "self_duplicate", id: 2 },
  ]);
  expect(api.writes).toHaveLength(3);
});

recipe("Requests that are meant to repeat", async ({ api, gate }) => {
  const steps = [
    ["/shipping/quote"],
    ["/shipping/quote"],
    ["/cart/items"],
    ["/cart/items", "bob"],
    ["/bookings"],
    ["/bookings/5/cancel"],
    ["/bookings"],
    ["/otp/send"],
  ];
  for (const [path, token] of steps) await gate.post(path, { n: 1 }, { token });
  expect([(await gate.post("/otp/send", { n: 1 })).status, api.writes.length]).toEqual([409, 8]);
});

recipe("An unchanged SDK that retries blindly", async ({ api, gate }) => {
  const create = async (id) => (await gate.post("/repo/branches", { name: "b" }, { id })).text;
  await abandon(api, gate, "/repo/branches", { name: "b" }, { id: "attempt-1" });
  expect(await create("attempt-2")).toBe('{"id":1}');
  // No rule could tell that this undoes it.
  await gate.send("DELETE", "/repo/git/refs/heads/b");
  expect([await create("attempt-3"), await create()]).toEqual(['{"id":3}', '{"id":4}']);
});

recipe("An agent that rewords", async ({ api, gate }) => {
  const spawn = async (body, id) => (await gate.post("/agents/7/spawn", body, { id })).body;
  await spawn({ task: "t1", reasoning: "pay rent", steps: [{ run: "a", note: "x" }] });
  expect(
    await spawn({ steps: [{ note: "y", run: "a" }], reasoning: "rent payment", task: "t1" }),
  ).toMatchObject({ id: 1, replayed: true });
  expect((await spawn({ task: "t2" })).id).toBe(2);
  await gate.post("/messages", { to: "ann", text: "Hello" }, { id: "job-9" });
  expect((await gate.post("/messages", { to: "ann", text: "Hi" }, { id: "job-9" })).body).toEqual({
    id: 3,
    replayed: true,
  });
  expect((await gate.post("/messages", { to: "bob", text: "Hi" }, { id: "job-9" })).body).toEqual({ id: 4 });
  expect(api.writes).toHaveLength(4);
});

recipe("A multi-tenant API", async ({ api, gate }) => {
  const create = async (org, user, token) =>
    (await gate.post("/projects", { name: "p" }, { token, headers: { "x-org-id": org, "x-user-id": user } }))
      .body;
  expect([
    await create("a", "1", "old"),
    await create("b", "1", "old"),
    await create("a", "1", "new"),
    await create("a", "2", "other"),
  ]).toMatchObject([
    { id: 1 },
    { id: 2 },
    { reason: "self_duplicate", id: 1 },
    { reason: "third_party_collision" },
  ]);
  expect(api.writes).toHaveLength(2);
});

recipe("Payments", async ({ api, gate }) => {
  const pay = async (id, amount = "5") => (await gate.post("/payments", `{"amount":${amount}}`, { id })).body;
  api.next(answers(200, { decline_code: "no_funds" }), resets);
  expect([
    await pay(),
    await pay("p1"),
    await pay("p1"),
    await pay("p1"),
    await pay("p2", "0.1"),
    await pay("p2", "0.10000000000000001"),
  ]).toMatchObject([
    { reason: "request_id_required" },
    { decline_code: "no_funds" },
    { reason: "upstream_lost" },
    { reason: "outcome_unknown" },
    { id: 3 },
    { reason: "request_id_reused" },
  ]);
  expect(api.writes).toHaveLength(3);
});

recipe("Incoming webhooks", async ({ api, gate }) => {
  const deliver = async (path, body, headers) =>
    (await gate.post(path, body, { token: null, headers })).status;
  api.next(answers(401));
  const statuses = [];
  for (const tries of [0, 1, 2])
    statuses.push(
      await deliver("/hooks/billing", { id: "evt_1", tries }, { "x-forwarded-for": `192.0.2.${tries}` }),
    );
  for (const [id, commit] of [
    ["d1", "a"],
    ["d1", "a"],
    ["d2", "a"],
    ["d3", "b"],
  ])
    statuses.push(await deliver("/hooks/git", { commit }, { "webhook-id": id }));
  for (const _ of [1, 2]) statuses.push(await deliver("/hooks/unlisted", { event: "ping" }));
  for (const form of ["MessageSid=SM1&Body=hi", "Body=hi&MessageSid=SM1", "MessageSid=SM2&Body=hi"])
    statuses.push(await deliver("/hooks/sms", form, { "content-type": "application/x-www-form-urlencoded" }));
  expect(statuses).toEqual([401, ...Array(11).fill(201)]);
  expect(api.writes).toHaveLength(7);
});
