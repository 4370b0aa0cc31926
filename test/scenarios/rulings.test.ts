import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { matchLastsUntil } from "../../src/engine/record.ts";
import { answerEntry } from "../../src/engine/rules/answered.ts";
import { ADMIN } from "../support/admin.ts";
import { answers, resets } from "../support/api.ts";
import { guarded } from "../support/gateway.ts";
import { routeWith } from "../support/writes.ts";

const ROW = { row: 1 };
const CHANGED = { status: 409, body: { reason: "attempt_changed" } };
const SHORT = { window: "50ms", retention: "50ms" };
/** Any longer wait does as well. */
const pastShort = () => sleep(150);

const FREEINGS = {
  "not applied": (admin, write, named = {}) => admin.resolve(write, { outcome: "not-applied", ...named }),
  forget: (admin, { write }, named = {}) =>
    admin.call("DELETE", `writes/${write}?${new URLSearchParams(named)}`),
};

async function withLostWrite(defaults, options) {
  const { api, gate } = await guarded(defaults, ADMIN);
  const send = () => gate.post("/rows", ROW, options);
  const latest = async () => (await gate.admin.list())[0];
  api.next(resets);
  await send();
  return { api, gate, admin: gate.admin, send, latest, first: await latest() };
}

test.each(Object.entries(FREEINGS))(
  "%s, about the first attempt, does not free a resend",
  async (_, free) => {
    const { api, admin, send, latest, first } = await withLostWrite({ onUnknown: "resend" }, { id: "K1" });
    api.next(resets);
    await send();
    const second = await latest();

    expect(await free(admin, first, { sent_at: first.sent_at })).toMatchObject(CHANGED);
    expect(await free(admin, first)).toMatchObject(CHANGED);
    expect(await admin.resolve(first, { outcome: "applied", sent_at: first.sent_at })).toMatchObject(CHANGED);
    expect(await latest()).toEqual(second);
    expect((await free(admin, first, { sent_at: second.sent_at })).status).toBe(204);
  },
);

test.each(Object.entries(FREEINGS))(
  "%s, repeated, does not free the retry that it let through",
  async (_, free) => {
    const { api, admin, send, latest, first } = await withLostWrite({}, { id: "K1" });
    expect((await free(admin, first)).status).toBe(204);
    api.next(answers(429), resets);
    await send();
    await send();

    expect(await free(admin, first)).toMatchObject(CHANGED);
    expect(await free(admin, first, { sent_at: first.sent_at })).toMatchObject(CHANGED);
    expect([(await send()).body.reason, api.writes.length]).toEqual(["outcome_unknown", 3]);
    expect((await free(admin, first, { sent_at: (await latest()).sent_at })).status).toBe(204);
  },
);

test("forget, repeated, does not drop a retry that was applied", async () => {
  const { api, admin, send, first } = await withLostWrite({}, { id: "K1" });
  await FREEINGS.forget(admin, first);
  await send();
  expect(await FREEINGS.forget(admin, first)).toMatchObject(CHANGED);
  expect([(await send()).body.replayed, api.writes.length]).toEqual([true, 2]);
});

test("a resend that the API refuses leaves the first attempt to be ruled on", async () => {
  const { api, admin, send, latest, first } = await withLostWrite({ onUnknown: "resend" }, { id: "K1" });
  api.next(answers(429));
  await send();
  expect(await latest()).toEqual(first);
  expect((await admin.resolve(first, { outcome: "not-applied" })).status).toBe(204);
});

test("applied frees nothing, so it need not name the attempt", async () => {
  const { api, admin, send, first } = await withLostWrite({ onUnknown: "resend" }, { id: "K1" });
  api.next(resets);
  await send();
  expect((await admin.resolve(first, { outcome: "applied", id: 7 })).status).toBe(204);
});

test.each([
  ["content", {}],
  ["request id", { id: "K1" }],
])("marked applied, a write matches by %s for as long as it would have while unknown", async (_, options) => {
  const { api, admin, send, first } = await withLostWrite(SHORT, options);
  await admin.resolve(first, { outcome: "applied", id: 7 });
  await pastShort();
  expect([(await send()).body.id, api.writes.length]).toEqual([7, 1]);
});

test("so does one that a probe found", async () => {
  const { api, send } = await withLostWrite({ ...SHORT, probe: { get: "/rows?key={request_id}" } });
  api.next(answers(200, { id: 7 }));
  expect((await send()).body.id).toBe(7);
  await pastShort();
  expect([(await send()).body.id, api.writes.length]).toEqual([7, 1]);
});

test("and no longer than that", async () => {
  const { admin, send, first } = await withLostWrite({ ...SHORT, unknownWindow: "50ms" });
  await admin.resolve(first, { outcome: "applied", id: 7 });
  await pastShort();
  expect((await send()).status).toBe(201);
});

test("once it is undone, it does not match again when the window has passed", async () => {
  const { api, gate, admin, send, first } = await withLostWrite(SHORT);
  await admin.resolve(first, { outcome: "applied", id: 7 });
  await gate.send("DELETE", "/rows/7");
  await pastShort();
  expect([(await send()).status, api.writes.length]).toEqual([201, 3]);
});

test("under transparent it matches until its caller has had the answer", async () => {
  const defaults = { preset: "transparent", window: "50ms" };
  const { api, admin, send, first } = await withLostWrite(defaults);
  await admin.resolve(first, { outcome: "applied", id: 7 });
  await pastShort();
  expect([(await send()).body.id, api.writes.length]).toEqual([7, 1]);
  expect([(await send()).status, api.writes.length]).toEqual([201, 2]);
});

test("that it was answered is remembered for as long as it would otherwise match", () => {
  const policy = routeWith({ preset: "transparent" });
  const confirmed = { state: "applied", unknownSince: 1000, since: 2000 };
  expect(answerEntry(2000, policy, "r").expiresAt).toBeGreaterThanOrEqual(matchLastsUntil(confirmed, policy));
});

test("an operator can add an id that was left out, and correct a wrong one, but not the API's own", async () => {
  const { gate, admin, send, latest, first } = await withLostWrite({}, { id: "K1" });
  const rule = async (write, more) => (await admin.resolve(write, { outcome: "applied", ...more })).status;
  expect([await rule(first), await rule(first, { id: 7 }), await rule(first, { id: 8 })]).toEqual([
    204, 204, 409,
  ]);
  expect(await rule(first, { id: 9, correct: true })).toBe(204);
  expect([(await send()).body.id, await admin.list({ find: "7" })]).toEqual([9, []]);

  await gate.post("/rows", { row: 2 });
  expect(await rule(await latest(), { id: 9, correct: true })).toBe(409);
});
