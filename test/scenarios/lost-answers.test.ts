import { once } from "node:events";
import { describe, expect, test } from "vitest";
import { answers, held } from "../support/api.ts";
import { open } from "../support/client.ts";
import { abandon, guarded } from "../support/gateway.ts";

const JOB = { n: 1 };
const REPLAY = { status: 201, headers: { "idempotent-replayed": "true" }, body: { id: 1, replayed: true } };
const DUPLICATE = { status: 409, body: { reason: "self_duplicate", id: 1 } };
const isProxy = !process.env.TEST_FRAMEWORK;

describe("under strict", () => {
  test("a job whose caller hung up gets the first answer at any gateway, and is then an answered write", async () => {
    const { api, gate, another } = await guarded();
    const other = await another();
    await abandon(api, gate, "/jobs", JOB);
    expect(await other.post("/jobs", JOB)).toMatchObject(REPLAY);
    expect(await other.post("/jobs", JOB)).toMatchObject(DUPLICATE);
    expect(api.writes).toHaveLength(1);
  });

  test("a replay by request id makes it an answered write too", async () => {
    const { api, gate } = await guarded();
    await abandon(api, gate, "/jobs", JOB, { id: "K1" });
    expect(await gate.post("/jobs", JOB, { id: "K1" })).toMatchObject(REPLAY);
    expect(await gate.post("/jobs", JOB)).toMatchObject(DUPLICATE);
  });

  test("a caller that was told of a timeout gets the late answer", async () => {
    const { api, gate } = await guarded({ timeout: "200ms" });
    const late = held();
    api.next(late);
    expect((await gate.post("/jobs", JOB)).status).toBe(504);
    late.release();
    expect(await gate.post("/jobs", JOB)).toMatchObject(REPLAY);
  });

  test.runIf(isProxy)("an answer that was stored, and then cut off on its way, is replayed", async () => {
    const { api, gate } = await guarded({ maxStoredResponse: "20MiB" });
    api.next(answers(201, { id: 1, text: "x".repeat(16e6) }));
    const [response] = await once(open(gate.url, "POST", "/jobs").end(JSON.stringify(JOB)), "response");
    response.destroy();
    await expect.poll(async () => (await gate.post("/jobs", JOB)).status).toBe(201);
    expect([(await gate.post("/jobs", JOB)).status, api.writes.length]).toEqual([409, 1]);
  });

  test("onDuplicate: conflict, set by name, still refuses", async () => {
    const { api, gate } = await guarded({ onDuplicate: "conflict" });
    await abandon(api, gate, "/jobs", JOB);
    expect(await gate.post("/jobs", JOB)).toMatchObject(DUPLICATE);
  });

  test("another caller still collides, and the match still ends with the window", async () => {
    const { api, gate, another } = await guarded();
    await abandon(api, gate, "/jobs", JOB);
    expect((await gate.post("/jobs", JOB, { token: "bob" })).body.reason).toBe("third_party_collision");
    const brief = await another({ defaults: { window: "1ms" } });
    expect((await brief.post("/jobs", JOB)).body.id).toBe(2);
  });
});

describe("under transparent, a request that calls itself a retry", () => {
  const retry = (count) => ({ headers: { "x-stainless-retry-count": String(count) } });

  test("is sent if its first attempt was turned away, and is then replayed", async () => {
    const { api, gate } = await guarded({}, { preset: "transparent" });
    for (const id of [1, 2]) expect((await gate.post("/messages", JOB, retry(0))).body).toEqual({ id });
    api.next(answers(429), answers(429));
    const steps = [];
    for (const count of [0, 1, 2, 3]) {
      const { status, body } = await gate.post("/messages", JOB, retry(count));
      steps.push(body.id ?? status);
    }
    expect([steps, api.writes.length]).toEqual([[429, 429, 5, 5], 5]);
  });

  test.runIf(isProxy)("is sent if the gateway itself turned that attempt away", async () => {
    const { api, gate } = await guarded({ breaker: { after: 1, pause: "30s" } }, { preset: "transparent" });
    await gate.post("/messages", JOB, retry(0));
    api.next(answers(502));
    await gate.post("/messages", { other: true });
    expect((await gate.post("/messages", JOB, retry(0))).body.reason).toBe("upstream_unavailable");
    await gate.get("/");
    expect((await gate.post("/messages", JOB, retry(1))).body).toEqual({ id: 3 });
  });
});
