import { describe, expect, test } from "vitest";
import { answers, held } from "../support/api.ts";
import { abandon, guarded, newStore, received } from "../support/gateway.ts";

const ON = { on: true };
const OFF = { on: false };
const NOTE = { text: "milk" };

test("on, off, on is three writes, and a second on is a duplicate", async () => {
  const { api, gate } = await guarded();
  for (const body of [ON, OFF, ON]) await gate.send("PATCH", "/lamps/1", body);
  expect((await gate.send("PATCH", "/lamps/1", ON)).body).toMatchObject({ reason: "self_duplicate", id: 3 });
  expect(api.writes).toHaveLength(3);
});

test("with K1, K2, K1 the third is a replay", async () => {
  const { api, gate } = await guarded();
  await gate.send("PATCH", "/lamps/1", ON, { id: "K1" });
  await gate.send("PATCH", "/lamps/1", OFF, { id: "K2" });
  expect((await gate.send("PATCH", "/lamps/1", ON, { id: "K1" })).body).toEqual({ id: 1, replayed: true });
  expect(api.writes).toHaveLength(2);
});

test("a null in a PATCH makes another write", async () => {
  const { api, gate } = await guarded();
  await gate.send("PATCH", "/tasks/1", { title: "a" });
  await gate.send("PATCH", "/tasks/1", { title: "a", owner: null });
  expect(api.writes).toHaveLength(2);
});

test.each([
  ["another caller's PUT", "PUT", "/lamps/1?force=1", 200, { token: "bob" }, true],
  ["a DELETE", "DELETE", "/lamps/1", 204, {}, true],
  ["a write with an unknown outcome", "PATCH", "/lamps/1", 500, {}, true],
  ["a refused write", "PATCH", "/lamps/1", 403, {}, false],
  ["a write to another path", "PATCH", "/lamps/2", 200, {}, false],
  ["a POST", "POST", "/lamps/1", 200, {}, false],
  ["another tenant's write", "PATCH", "/lamps/1", 200, { headers: { "x-tenant-id": "b" } }, false],
])("%s (%s %s, %i, %j) undoes a PATCH: %s", async (_name, method, path, status, options, undoes) => {
  const { api, gate } = await guarded();
  await gate.send("PATCH", "/lamps/1", ON);
  api.next(answers(status, ""));
  await gate.send(method, path, OFF, options);
  await gate.send("PATCH", "/lamps/1", ON);
  expect(api.writes).toHaveLength(undoes ? 3 : 2);
});

test.each([
  [200, 201],
  [409, 409],
])("an undoing in flight is awaited: after its %i the duplicate gets %i", async (status, expected) => {
  const { api, gate } = await guarded({}, { maxWaiters: 1 });
  await gate.send("PATCH", "/lamps/1", ON);
  const answer = held(answers(status));
  api.next(answer);
  const off = gate.send("PATCH", "/lamps/1", OFF);
  await received(api, 2);
  const again = [1, 2].map(() => gate.send("PATCH", "/lamps/1", ON));
  // One is turned away, which shows that the other is waiting.
  expect((await Promise.race(again)).body.reason).toBe("overloaded");
  answer.release();
  await off;
  expect((await Promise.all(again)).map(({ status }) => status).sort()).toEqual([expected, 503]);
});

test("an undoing is remembered behind later writes to the path", async () => {
  const { api, gate } = await guarded({ others: "allow" });
  await gate.send("PATCH", "/lamps/1", ON);
  await gate.send("PATCH", "/lamps/1", OFF, { token: "bob" });
  for (const token of ["c", "d", "e"]) await gate.send("PATCH", "/lamps/1", ON, { token });
  await gate.send("PATCH", "/lamps/1", ON);
  expect(api.writes).toHaveLength(6);
});

test.each([
  ["its path and id", { id: 7 }, {}, "/notes/7"],
  ["an id that needs escapes", { id: "a b/c@d" }, {}, "/notes/a%20b%2fc%40d/"],
  ["its Location", { id: 7 }, { Location: "/v1/all-notes/n7" }, "/all-notes/n7"],
  ["its absolute Location", {}, { Location: "https://api.example.com/v1/all-notes/n7" }, "/all-notes/n7"],
])("a DELETE of what a POST created, by %s, makes the same POST new", async (_name, body, headers, path) => {
  const { api, another } = await guarded();
  const gate = await another({ upstream: `${api.url}/v1`, ...newStore() });
  api.next(answers(201, body, headers));
  await gate.post("/notes", NOTE);
  await gate.send("DELETE", "/notes/8");
  await gate.send("PATCH", path, { text: "oat milk" });
  expect((await gate.post("/notes", NOTE)).status).toBe(409);
  await gate.send("DELETE", path);
  await gate.send("PUT", path, { text: "back" });
  await gate.send("PUT", path, { text: "again" });
  await gate.send("PUT", path, { text: "and again" });
  expect((await gate.post("/notes", NOTE)).status).toBe(201);
});

test("an earlier DELETE does not undo a POST that is given the same id", async () => {
  const { api, gate } = await guarded({}, {}, { usually: answers(200, { id: 7 }) });
  await gate.post("/notes", NOTE);
  await gate.send("DELETE", "/notes/7");
  await gate.post("/notes", NOTE);
  expect((await gate.post("/notes", NOTE)).body.reason).toBe("self_duplicate");
  expect(api.writes).toHaveLength(3);
});

test("deleting the second copy leaves the first one's match", async () => {
  const { gate } = await guarded();
  await gate.post("/notes", NOTE, { id: "K1" });
  await gate.post("/notes", NOTE, { id: "K2" });
  await gate.send("DELETE", "/notes/2");
  expect((await gate.post("/notes", NOTE)).body).toMatchObject({ reason: "self_duplicate", id: 1 });
});

const LIKE = ["POST", "/posts/2/like"];
const BRANCH = ["POST", "/repo/branches", { name: "fix/b", quantity: 9, labels: [8] }];
const START = ["POST", "/timer/start"];
const SUBSCRIBE = ["POST", "/agents/7/subscribe"];
const BOB = { token: "bob" };
const UNDONE_BY = [{ match: "POST /agents/:agent/subscribe", undoneBy: ["POST /agents/:agent/release"] }];

test.each([
  [LIKE, ["DELETE", "/posts/2/like"], true],
  [LIKE, ["DELETE", "/posts/2/like/?force=1"], true],
  [LIKE, ["DELETE", "/posts/2"], true],
  [LIKE, ["DELETE", "/posts/3/like"], false],
  [LIKE, ["DELETE", "/posts/2/likes"], false],
  [LIKE, ["DELETE", "/posts/2/like", undefined, BOB], false],
  [LIKE, ["PUT", "/posts/2/like"], false],
  [LIKE, ["POST", "/posts/2/unlike"], true],
  [BRANCH, ["DELETE", "/repo/branches/fix/b"], true],
  [BRANCH, ["DELETE", "/repo/branches/fix%2Fb"], true],
  [BRANCH, ["DELETE", "/repo/branches/8"], true],
  [BRANCH, ["DELETE", "/repo/branches"], true],
  [BRANCH, ["DELETE", "/repo/branches?id=1"], true],
  [BRANCH, ["DELETE", "/repo/branches?id=5"], false],
  [BRANCH, ["DELETE", "/repo/branches?branch_id=1"], true],
  [BRANCH, ["DELETE", "/repo/branches?name=fix/b"], true],
  [BRANCH, ["DELETE", "/repo/branches?owner_id=1"], false],
  [BRANCH, ["DELETE", "/repo/branches?merged=true"], false],
  [BRANCH, ["DELETE", "/repo/branches/1?tag=3"], false],
  [BRANCH, ["DELETE", "/repo/branches", { names: ["other"] }], false],
  [BRANCH, ["DELETE", "/repo/branches", BRANCH[2]], true],
  [["POST", "/follows?user=5"], ["DELETE", "/follows?user=5"], true],
  [["POST", "/teams/1/members", { user_id: 7 }], ["DELETE", "/teams/1/members/7"], true],
  [["POST", "/bookings", { user_id: 7, room_id: 7 }], ["DELETE", "/bookings/7"], false],
  [["PATCH", "/lamps?id=5", ON], ["PATCH", "/lamps?id=5", OFF], true],
  [["PATCH", "/lamps?id=5", ON], ["PATCH", "/lamps?id=6", OFF], false],
  [["POST", "/cart/checkout"], ["DELETE", "/cart"], false],
  [["POST", "/wallet/add", { amount: 5 }], ["POST", "/wallet/remove", { amount: 2 }], false],
  [["POST", "/charges", { amount: 5 }], ["DELETE", "/charges/1"], true],
  [BRANCH, ["DELETE", "/repo/branches/other"], false],
  [BRANCH, ["DELETE", "/repo/branches/name"], false],
  [BRANCH, ["DELETE", "/repo/branches/9"], false],
  [BRANCH, ["DELETE", "/repo/tags/fix/b"], false],
  [BRANCH, ["DELETE", "/repo/branches/fix/b", undefined, BOB], false],
  [BRANCH, ["POST", "/emails", { to: "ann" }], false],
  [START, ["POST", "/timer/stop"], true],
  [START, ["POST", "/other/stop"], false],
  [START, ["POST", "/timer/lap"], false],
  [START, ["POST", "/timer/stop", undefined, BOB], false],
  [["POST", "/timer/stop"], START, true],
  [["POST", "/a/unfrob"], ["POST", "/a/frob"], true],
  [["POST", "/u/1/lifecycle/suspend"], ["POST", "/u/1/lifecycle/activate"], true],
  [["POST", "/jobs/1:pause"], ["POST", "/jobs/1:resume"], true],
  [["POST", "/jobs/1:pause"], ["POST", "/jobs/2:resume"], false],
  [["POST", "/api/reactions.add"], ["POST", "/api/reactions.remove"], true],
  [["POST", "/api/reactions.add"], ["POST", "/api/pins.remove"], false],
  [SUBSCRIBE, ["POST", "/agents/7/release"], true],
  [SUBSCRIBE, ["POST", "/agents/8/release"], false],
  [SUBSCRIBE, ["POST", "/agents/7/release", undefined, BOB], false],
])("%j is undone by %j: %s", async (write, later, undoes) => {
  const { api, gate } = await guarded({}, { routes: UNDONE_BY });
  const statuses = [];
  for (const request of [write, later, write, write]) statuses.push((await gate.send(...request)).status);
  expect([statuses, api.writes.length]).toEqual([[201, 201, undoes ? 201 : 409, 409], undoes ? 3 : 2]);
});

test.each([
  [[404], 409],
  [[500], 201],
  [[204, 404], 201],
])("after DELETEs that got %j, the same POST gets %i", async (statuses, expected) => {
  const { api, gate } = await guarded();
  await gate.send(...LIKE);
  for (const status of statuses) {
    api.next(answers(status, ""));
    await gate.send("DELETE", LIKE[1]);
  }
  expect((await gate.send(...LIKE)).status).toBe(expected);
});

test("a caller's undoing is not hidden by another caller's", async () => {
  const { gate } = await guarded();
  for (const method of ["POST", "DELETE"])
    for (const token of ["a", "b"]) await gate.send(method, LIKE[1], undefined, { token });
  expect((await gate.send(...LIKE, undefined, { token: "a" })).status).toBe(201);
});

test("an opposite verb in flight is awaited", async () => {
  const { api, gate } = await guarded({}, { maxWaiters: 1 });
  await gate.send(...START);
  const refusal = held(answers(409));
  api.next(refusal);
  const stop = gate.post("/timer/stop");
  await received(api, 2);
  const again = [1, 2].map(() => gate.send(...START));
  expect((await Promise.race(again)).body.reason).toBe("overloaded");
  refusal.release();
  await stop;
  expect((await Promise.all(again)).map(({ status }) => status).sort()).toEqual([409, 503]);
});

test.each([
  ["CA1", [200, 200, 200, 409]],
  ["other", [200, 200, 409, 409]],
])("POSTs to /calls/CA1 that are answered with the id %s get %j", async (id, expected) => {
  const { gate } = await guarded({}, {}, { usually: answers(200, { id }) });
  const statuses = [];
  for (const muted of [true, false, true, true])
    statuses.push((await gate.post("/calls/CA1", { muted })).status);
  expect(statuses).toEqual(expected);
});

test.each([
  [202, "/jobs/7"],
  [303, "/cart"],
])("deleting the Location of a %i undoes nothing", async (status, location) => {
  const { api, gate } = await guarded();
  api.next(answers(status, {}, { Location: location }));
  await gate.post("/orders", NOTE);
  await gate.send("DELETE", location);
  expect([(await gate.post("/orders", NOTE)).status, api.writes.length]).toEqual([409, 2]);
});

describe.each([{}, { preset: "transparent" }, { onDuplicate: "conflict" }, { onDuplicate: "replay" }])(
  "under %j, after a lost answer",
  (defaults) => {
    const AGENT = "/agents/7/subscribe";

    test.each([
      ["an unrelated DELETE with a query", ["DELETE", `${AGENT}?order_id=99`], "stands"],
      ["a DELETE of its path", ["DELETE", AGENT], "is refused"],
      ["a DELETE of a value in its body", ["DELETE", `${AGENT}/milk`], "is refused"],
      ["the opposite verb", ["POST", "/agents/7/unsubscribe"], "is refused"],
      ["a DELETE of its id", ["DELETE", `${AGENT}/1`], "is sent"],
      ["a route in undoneBy", ["POST", "/agents/7/release"], "is sent"],
    ])("and %s (%j), the write %s", async (_name, later, fate) => {
      const { api, gate } = await guarded(defaults, { routes: UNDONE_BY });
      await abandon(api, gate, AGENT, NOTE);
      await gate.send(...later);
      const retry = await gate.post(AGENT, NOTE);
      const isReplayed = fate === "stands" && defaults.onDuplicate !== "conflict";
      expect([retry.status, api.writes.length]).toEqual(
        fate === "is sent" ? [201, 3] : [isReplayed ? 201 : 409, 2],
      );
      if (fate !== "is refused") return;
      expect(retry.body.detail).toMatch(/may have undone it.*new Idempotency-Key/);
      expect((await gate.post(AGENT, NOTE)).status).toBe(409);
      expect((await gate.post(AGENT, NOTE, { id: "K2" })).body).toEqual({ id: 3 });
    });
  },
);

test("a guess frees a write again once its lost answer has been replayed", async () => {
  const { api, gate } = await guarded();
  await abandon(api, gate, "/timer/start", NOTE);
  expect((await gate.post("/timer/start", NOTE)).body.replayed).toBe(true);
  await gate.post("/timer/stop");
  expect((await gate.post("/timer/start", NOTE)).body.id).toBe(3);
});
