import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { ADMIN } from "../support/admin.ts";
import { answers, hangs, held } from "../support/api.ts";
import { received, startGateway } from "../support/gateway.ts";
import { gatewayProcess, serveWith } from "../support/process.ts";

const ROW = { row: 1 };

/** A process that is stopped in the middle of a renewal holds the file's lock, so it gets another chance. */
async function pause({ child }, other) {
  const canary = () =>
    other.post("/canary", {}, { id: crypto.randomUUID(), headers: { "x-tenant-id": "canary" } });
  child.kill("SIGSTOP");
  while ((await canary()).status === 503) {
    child.kill("SIGCONT");
    await sleep(20);
    child.kill("SIGSTOP");
  }
}

test("after kill -9, nothing acknowledged is lost and nothing in flight is free", async () => {
  // A gateway does not send past its lease, and one that has just started is slow.
  const { api, settings, gate } = await gatewayProcess({ lease: "3s" });
  const ids = Array.from({ length: 40 }, (_, at) => `K${at}`);
  const acknowledged = await Promise.all(ids.map((id) => gate.post("/rows", { id }, { id })));
  api.next(hangs);
  const lost = gate.post("/rows", ROW).catch((error) => error.code);
  await received(api, 41);
  gate.child.kill("SIGKILL");
  expect(await lost).toBe("ECONNRESET");

  const restarted = await serveWith(settings);
  const replays = await Promise.all(ids.map((id) => restarted.post("/rows", { id }, { id })));
  expect(replays.map(({ body }) => body)).toEqual(
    acknowledged.map(({ body }) => ({ ...body, replayed: true })),
  );
  expect((await restarted.post("/rows", ROW)).body.reason).toBe("outcome_unknown");
  expect(api.writes).toHaveLength(41);
});

test("two processes on one store make each write once", async () => {
  const { api, settings, gate } = await gatewayProcess({ lease: "10s" });
  const gates = [gate, await serveWith(settings)];
  for (let round = 0; round < 5; round++) {
    const calls = Array.from({ length: 10 }, (_, row) =>
      Promise.all(gates.map((each) => each.post("/rows", { round, row }))),
    );
    for (const [a, b] of await Promise.all(calls)) {
      expect([a.status, b.status].sort()).toEqual([201, 409]);
      expect(a.body.id).toBe(b.body.id);
    }
  }
  expect(api.writes).toHaveLength(50);
});

test.each([
  ["records its answer", "hold", "outcome_unknown", 1],
  ["yields to a resend", "resend", undefined, 2],
])("a gateway that outlives its lease %s", async (_name, onUnknown, reason, id) => {
  const { api, settings, gate } = await gatewayProcess({ defaults: { onUnknown } });
  const other = await startGateway(settings);
  const answer = held();
  api.next(answer);
  const first = gate.post("/rows", ROW, { id: "K1" });
  await received(api, 1);
  await pause(gate, other);
  api.next(answers(201, { id: 2 }));
  expect((await other.post("/rows", ROW, { id: "K1" })).body.reason).toBe(reason);

  answer.release();
  gate.child.kill("SIGCONT");
  expect((await first).body).toEqual({ id: 1 });
  expect((await other.post("/rows", ROW, { id: "K1" })).body).toEqual({ id, replayed: true });
});

test("an answer that comes after an operator's decision stops the retry, and leaves a given id alone", async () => {
  const { api, settings, gate } = await gatewayProcess();
  const other = await startGateway({ ...settings, ...ADMIN });
  const decisions = { K1: { outcome: "not-applied" }, K2: { outcome: "applied", id: "given" } };
  const answer = held(answers(201, { id: "late" }));
  api.next(answer, answer);
  const sendBoth = (to) => Promise.all(Object.keys(decisions).map((id) => to.post("/rows", { id }, { id })));
  const firsts = sendBoth(gate);
  await received(api, 2);
  await pause(gate, other);
  await expect.poll(() => other.admin.list({ outcome: "unknown" })).toHaveLength(2);
  for (const write of await other.admin.list({ outcome: "unknown" })) {
    expect(write.layer).toBe("gateway");
    expect((await other.admin.resolve(write, decisions[write.request_id])).status).toBe(204);
  }

  answer.release();
  gate.child.kill("SIGCONT");
  await firsts;
  expect((await sendBoth(other)).map(({ body }) => body.id)).toEqual(["late", "given"]);
  expect(api.writes.filter(({ url }) => url === "/rows")).toHaveLength(2);
});
