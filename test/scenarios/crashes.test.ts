import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { ADMIN } from "../support/admin.ts";
import { answers, hangs, held, startApi } from "../support/api.ts";
import { newStore, received, startGateway } from "../support/gateway.ts";
import { serveWith } from "../support/process.ts";

const ROW = { row: 1 };

async function gatewayProcess(more = {}) {
  const api = await startApi();
  const settings = { upstream: api.url, ...newStore(), lease: "1500ms", ...more };
  return { api, settings, gate: await serveWith(settings) };
}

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

test("SIGTERM stops accepting, and lets a write in flight finish", async () => {
  const { api, settings, gate } = await gatewayProcess({ lease: "10s" });
  const answer = held();
  api.next(answer);
  const first = gate.post("/rows", ROW, { id: "K1" });
  await received(api, 1);
  gate.child.kill("SIGTERM");
  await expect.poll(() => gate.get("/").catch((error) => error.code)).toBe("ECONNREFUSED");
  answer.release();

  expect((await first).body).toEqual({ id: 1 });
  expect(await gate.exited).toBe(0);
  expect(await gate.journal(1)).toMatchObject([{ outcome: "applied" }]);
  expect((await (await startGateway(settings)).post("/rows", ROW, { id: "K1" })).body).toEqual({
    id: 1,
    replayed: true,
  });
});

test("a write that outlasts drainTimeout is stored as unknown, and its caller is told", async () => {
  const { api, settings, gate } = await gatewayProcess({ drainTimeout: "50ms", lease: "1h" });
  api.next(hangs);
  const first = gate.post("/rows", ROW);
  await received(api, 1);
  gate.child.kill("SIGTERM");
  expect((await first).body.reason).toBe("upstream_lost");
  expect(await gate.exited).toBe(0);
  expect((await (await startGateway(settings)).post("/rows", ROW)).body.reason).toBe("outcome_unknown");
});

test("workers share a port and a store, are replaced when they die, and drain together", async () => {
  const { api, gate } = await gatewayProcess({ workers: 2, lease: "10s", journal: { arguments: true } });
  await expect.poll(() => gate.output.stderr).toMatch(/workers +\d+, \d+\n/);
  const large = { filler: "x".repeat(100_000) };
  const replies = await Promise.all(Array.from({ length: 20 }, () => gate.post("/rows", large)));
  expect(replies.map(({ body }) => body.id)).toEqual(Array(20).fill(1));
  const pids = new Set((await gate.journal(20)).map(({ gateway }) => Number(gateway.split(":").at(-1))));
  expect(pids.size).toBe(2);

  process.kill([...pids][0], "SIGKILL");
  await expect.poll(() => gate.output.stderr).toContain("another is being started");
  await expect
    .poll(async () => {
      await gate.post("/rows", large);
      return new Set(gate.output.stdout.match(/"gateway":"[^"]+"/g)).size;
    })
    .toBe(3);

  const answer = held();
  api.next(answer);
  const last = gate.post("/rows", ROW, { id: "K1" });
  await received(api, 2);
  gate.child.kill("SIGTERM");
  setTimeout(answer.release, 200);
  expect([(await last).body, await gate.exited]).toEqual([{ id: 2 }, 0]);
  expect(gate.output.stderr.match(/listening on/g)).toHaveLength(1);
});

test("a journal that nobody reads any more does not stop the gateway", async () => {
  const { gate } = await gatewayProcess();
  gate.child.stdout.destroy();
  await gate.post("/rows", ROW);
  await expect.poll(() => gate.output.stderr).toContain("cannot write the journal");
  expect((await gate.post("/rows", ROW)).body.reason).toBe("self_duplicate");
});
