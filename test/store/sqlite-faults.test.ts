import { once } from "node:events";
import { copyFileSync, existsSync, readFileSync, renameSync, rmSync, statSync, truncateSync } from "node:fs";
import Database from "libsql";
import { describe, expect, onTestFinished, test } from "vitest";
import { openDatabase } from "../../src/store/sqlite/open.ts";
import { ADMIN, adminOf } from "../support/admin.ts";
import { answers, held } from "../support/api.ts";
import { guarded, received } from "../support/gateway.ts";
import { gatewayProcess } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";

const K1 = { id: "K1" };
const ROW = { n: 1 };

function replace(file) {
  copyFileSync(file, `${file}.copy`);
  renameSync(`${file}.copy`, file);
}

function removeAll(file) {
  for (const suffix of ["", "-wal", "-shm"]) rmSync(file + suffix);
}

describe("under a running gateway", () => {
  test.each([
    ["the file is deleted", (file) => rmSync(file), "writegate.db was deleted"],
    ["the file is replaced", replace, "writegate.db was replaced"],
    ["the file is emptied", (file) => truncateSync(file), "writegate.db was emptied"],
    ["the log is deleted", (file) => rmSync(`${file}-wal`), "writegate.db-wal was deleted"],
    ["the log is replaced", (file) => replace(`${file}-wal`), "writegate.db-wal was replaced"],
    ["the log is emptied", (file) => truncateSync(`${file}-wal`), "writegate.db-wal was emptied"],
    [
      "the log is emptied during a commit",
      (file) => {
        const { size } = statSync(`${file}-wal`);
        for (const length of [0, size]) truncateSync(`${file}-wal`, length);
      },
      "writegate.db-wal was emptied",
    ],
    ["the locks' file is deleted", (file) => rmSync(`${file}-shm`), "writegate.db-shm was deleted"],
  ])("%s: writes stop, the log says why, and it is not ready", async (_name, damage, reason) => {
    const { api, gate, settings } = await guarded({}, ADMIN);
    await gate.post("/a", ROW, K1);
    damage(settings.store);
    expect((await gate.post("/b", ROW)).body.reason).toBe("store_unavailable");
    expect([(await gate.admin.get("/readyz")).status, (await gate.get("/a")).status]).toEqual([503, 201]);
    expect(api.writes).toHaveLength(1);
    expect(gate.outputs.log.text).toContain(reason);
  });

  test("a file that is moved back serves again", async () => {
    const { gate, settings } = await guarded();
    await gate.post("/a", ROW, K1);
    renameSync(settings.store, `${settings.store}.away`);
    expect((await gate.post("/a", ROW, K1)).status).toBe(503);
    renameSync(`${settings.store}.away`, settings.store);
    expect((await gate.post("/a", ROW, K1)).body).toEqual({ id: 1, replayed: true });
  });

  test("the writes in a deleted log are there after a restart", async () => {
    const { gate, another, settings } = await guarded();
    await gate.post("/a", ROW, K1);
    rmSync(`${settings.store}-wal`);
    await gate.close();
    expect((await (await another()).post("/a", ROW, K1)).body).toEqual({ id: 1, replayed: true });
  });

  test("a log that SQLite itself has emptied is no fault", async () => {
    const { gate, settings } = await guarded();
    await gate.post("/a", ROW, K1);
    const other = new Database(settings.store);
    await expect.poll(() => other.prepare("PRAGMA wal_checkpoint(TRUNCATE)").all()[0].busy).toBe(0);
    expect([(await gate.post("/b", ROW)).status, (await gate.post("/a", ROW)).status]).toEqual([201, 409]);
  });

  test("no worker is started on a new file in the place of a deleted one", async () => {
    const { api, gate, settings } = await gatewayProcess({ workers: 2, ...ADMIN });
    await expect.poll(() => gate.output.stderr).toMatch(/workers +\d+, \d+/);
    await gate.post("/a", ROW, K1);
    removeAll(settings.store);
    process.kill(Number(/workers +(\d+)/.exec(gate.output.stderr)[1]), "SIGKILL");
    await expect.poll(() => gate.output.stderr).toMatch(/no worker can be started.*was deleted/);

    await expect.poll(async () => (await gate.post("/a", ROW, K1)).status).toBe(503);
    expect((await (await adminOf(gate)).get("/readyz")).status).toBe(503);
    expect([existsSync(settings.store), api.writes.length]).toEqual([false, 1]);
  });
});

describe("after an error in the store's thread", () => {
  async function withThread() {
    const started = once(process, "worker");
    const rig = await guarded();
    const [thread] = await started;
    const crash = () => new Promise((resolve) => thread.once("exit", resolve).postMessage(null));
    return { ...rig, crash };
  }

  test("the outcome of a write in flight is saved, and service resumes", async () => {
    const { api, gate, crash } = await withThread();
    const slow = held();
    api.next(slow);
    const first = gate.post("/a", ROW, K1);
    await received(api, 1);
    await crash();
    slow.release();
    expect((await first).body).toEqual({ id: 1 });
    await expect.poll(async () => (await gate.post("/a", ROW, K1)).body).toEqual({ id: 1, replayed: true });
    expect([(await gate.post("/b", ROW)).status, api.writes.length]).toEqual([201, 2]);
    expect(gate.outputs.log.text).toContain("the store's thread ended");
  });

  test("a file that has gone meanwhile is not made anew", async () => {
    const { gate, settings, crash } = await withThread();
    await crash();
    rmSync(settings.store);
    await expect
      .poll(async () => [(await gate.post("/a", ROW)).status, gate.outputs.log.text])
      .toEqual([503, expect.stringContaining("was deleted")]);
    expect(existsSync(settings.store)).toBe(false);
  });
});

// A checkpoint beside another connection's commit is what sets off SQLite's WAL-reset bug.
describe("checkpoints", () => {
  test("are not left to SQLite", async () => {
    const db = await openDatabase(scratch("store.db"));
    onTestFinished(() => db.close());
    expect(db.prepare("PRAGMA wal_autocheckpoint").pluck().all()).toEqual([0]);
  });

  test("do not run while another connection writes, even at close", async () => {
    const { gate, settings } = await guarded();
    await gate.post("/a", ROW);
    const before = statSync(settings.store).size;
    const writer = new Database(settings.store, { timeout: 10_000 });
    writer.exec("BEGIN IMMEDIATE");
    await gate.close();
    expect(statSync(settings.store).size).toBe(before);
    writer.exec("ROLLBACK");
  });

  test("leave every write in the file itself at close", async () => {
    const { gate, another, settings } = await guarded();
    const reader = new Database(settings.store);
    reader.exec("SELECT 1 FROM records");
    await gate.post("/a", ROW, K1);
    await gate.close();
    const later = await another({ store: scratch("copy.db", readFileSync(settings.store)) });
    expect((await later.post("/a", ROW, K1)).body).toEqual({ id: 1, replayed: true });
    reader.close();
  });

  test("keep the log short, and lose nothing, when two gateways write", async () => {
    const bulky = (exchange) => answers(201, { id: exchange.id, filler: "x".repeat(900_000) })(exchange);
    const { api, gate, another, settings } = await guarded({}, {}, { usually: bulky });
    const gates = [gate, await another()];
    const send = (n, via) => gates[via % 2].post("/a", { n }, { id: `K${n}` });
    for (let n = 0; n < 90; n++) await send(n, n);
    expect(statSync(`${settings.store}-wal`).size).toBeLessThan(50_000_000);
    for (let n = 0; n < 90; n++) await send(n, n + 1);
    expect(api.writes).toHaveLength(90);
  });
});
