import { readFileSync, statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import Database from "libsql";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { SqliteStore } from "../../src/store/sqlite/sqlite-store.ts";
import { answers, held } from "../support/api.ts";
import { guarded, received } from "../support/gateway.ts";
import { scratch } from "../support/scratch.ts";
import { storedKeys } from "../support/stored.ts";
import { storeContract } from "./contract.ts";

async function open(file) {
  const store = await SqliteStore.open(file, 2 ** 30);
  onTestFinished(() => store.close());
  return store;
}

/** Holds the file's write lock, as a stuck process would. */
function lock(file) {
  const db = new Database(file);
  db.exec("BEGIN IMMEDIATE");
  return () => db.exec("ROLLBACK");
}

const bulky = (exchange) => answers(201, { id: exchange.id, filler: "x".repeat(100_000) })(exchange);

describe("the contract", () => {
  storeContract(() => {
    const file = scratch("store.db");
    return Promise.all([open(file), open(file)]);
  });
});

describe("the file", () => {
  test("is private, in a folder that is made if need be", async () => {
    const file = scratch("new/folder/store.db");
    await open(file);
    expect(["", "-wal", "-shm"].map((suffix) => statSync(file + suffix).mode & 0o777)).toEqual([
      0o600, 0o600, 0o600,
    ]);
    expect(new Database(file).prepare("PRAGMA journal_mode").pluck().all()).toEqual(["wal"]);
  });

  test.each([
    ["another program's", "CREATE TABLE orders (id)", "another program's database"],
    ["of a later format", "PRAGMA application_id = 2003263860; PRAGMA user_version = 3", "Upgrade writegate"],
    ["not a database", undefined, "not a database"],
  ])("is refused and left alone if it is %s", async (_name, sql, message) => {
    const file = scratch("store.db", sql ? "" : "some notes\n".repeat(100));
    if (sql) new Database(file).exec(sql);
    const before = readFileSync(file);
    await expect(open(file)).rejects.toThrow(message);
    expect(readFileSync(file)).toEqual(before);
  });

  test("drains as time passes", async () => {
    const { gate, settings } = await guarded({ window: "1s", retention: "1s" }, {}, { usually: bulky });
    await Promise.all(Array.from({ length: 60 }, (_, n) => gate.post("/a", { n })));
    const size = () => statSync(settings.store).size + statSync(`${settings.store}-wal`).size;
    expect(size()).toBeGreaterThan(1_000_000);
    await expect.poll(size).toBeLessThan(100_000);
    expect(storedKeys(settings.store)).toEqual([]);
  });
});

test("a rejected write leaves only what keeps its effect key, until that expires", async () => {
  const { gate, settings } = await guarded({ window: "3s", retention: "3s" }, {}, { usually: answers(422) });
  await gate.post("/a", { n: 1 });
  const kinds = () => storedKeys(settings.store).map((key) => key[0]);
  expect(kinds().sort()).toEqual(["c", "w"]);
  await expect.poll(kinds).toEqual([]);
});

test("a rejected write leaves nothing behind under transparent", async () => {
  const { gate, settings } = await guarded({ preset: "transparent" }, {}, { usually: answers(422) });
  await gate.post("/a", { n: 1 });
  expect(storedKeys(settings.store)).toEqual([]);
});

test("a full store refuses new claims, evicts none, and still settles and replays", async () => {
  const { api, gate } = await guarded({}, { maxStoreSize: "256KiB" }, { usually: bulky });
  const slow = held(bulky);
  api.next(slow);
  const inFlight = gate.post("/a", { n: 0 }, { id: "K0" });
  await received(api, 1);
  const statuses = [];
  for (let n = 1; n <= 5; n++) statuses.push((await gate.post("/a", { n }, { id: `K${n}` })).status);
  expect(statuses).toEqual([201, 201, 201, 503, 503]);

  slow.release();
  await inFlight;
  for (let n = 0; n <= 3; n++)
    expect((await gate.post("/a", { n }, { id: `K${n}` })).body).toMatchObject({ id: n + 1, replayed: true });
  expect(api.writes).toHaveLength(4);
  expect(gate.outputs.log.text).toContain("maxStoreSize");
});

describe("while another process holds the lock", () => {
  test("a swap waits for its deadline on the store's clock, even if the program has replaced Date.now", async () => {
    const file = scratch("store.db");
    const store = await open(file);
    const deadline = store.now() + 30_000;
    const spy = vi.spyOn(Date, "now").mockReturnValue(deadline + 1);
    onTestFinished(() => spy.mockRestore());
    const unlock = lock(file);
    const next = { revision: "r1", value: "{}", body: undefined, expiresAt: Math.ceil(deadline) };
    const swapped = store.swap([{ key: "a", expected: undefined, next }], deadline);
    const [conflict] = await Promise.all([swapped, sleep(50).then(unlock)]);
    expect([conflict, await store.read(["a"], deadline)]).toEqual([undefined, [next]]);
  });

  test("writes get 503, reads pass, and service resumes with no claim left", async () => {
    const { api, gate, settings } = await guarded();
    const unlock = lock(settings.store);
    const writes = Promise.all([1, 2, 3].map(() => gate.post("/a", { n: 1 }, { id: "K1" })));
    expect((await Promise.race([writes, gate.get("/a")])).status).toBe(201);
    expect((await writes).map(({ status, body }) => [status, body.retryable])).toEqual(
      Array(3).fill([503, true]),
    );
    expect(api.writes).toEqual([]);
    unlock();
    expect((await gate.post("/a", { n: 1 }, { id: "K1" })).status).toBe(201);
  });

  test("the caller still gets the API's answer, and the save is retried", async () => {
    const { api, gate, settings } = await guarded();
    const slow = held();
    api.next(slow);
    const first = gate.post("/a", { n: 1 }, { id: "K1" });
    await received(api, 1);
    const unlock = lock(settings.store);
    slow.release();
    expect((await first).body).toEqual({ id: 1 });
    unlock();
    expect((await gate.post("/a", { n: 1 }, { id: "K1" })).body).toEqual({ id: 1, replayed: true });
  });

  test("onStoreDown: forward sends a new write and marks it, and still stops a known duplicate", async () => {
    const { api, gate, settings } = await guarded({}, { onStoreDown: "forward" });
    await gate.post("/a", { n: 1 });
    const unlock = lock(settings.store);
    const [fresh, known] = await Promise.all([gate.post("/a", { n: 2 }), gate.post("/a", { n: 1 })]);
    unlock();
    expect([fresh.status, fresh.headers["write-unguarded"], known.body.reason]).toEqual([
      201,
      "true",
      "self_duplicate",
    ]);
    expect((await gate.journal(3)).filter(({ mode }) => mode === "unguarded")).toMatchObject([{ id: 2 }]);
    expect(api.writes).toHaveLength(2);
  });
});
