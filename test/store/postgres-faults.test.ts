import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { ANY } from "../../src/engine/entry.ts";
import { held, startApi } from "../support/api.ts";
import { guarded, received } from "../support/gateway.ts";
import { hasPostgres } from "../support/has-postgres.ts";
import { linkTo } from "../support/link.ts";
import {
  insertion,
  newName,
  openPostgres,
  sharedPort,
  sharedSql,
  sharedUrl,
  soon,
  untilServed,
} from "../support/postgres.ts";
import { PostgresFarm } from "../support/postgres-farm.ts";
import { writegate } from "../support/process.ts";

const K1 = { id: "K1" };
const ROW = { n: 1 };

/** A gateway that reaches Postgres through a network that the test controls. */
async function behindLink() {
  const [link, schema] = [await linkTo(sharedPort()), newName()];
  const rig = await guarded({}, { store: sharedUrl({ schema, port: link.port }) });
  const claims = () => sharedSql(`SELECT FROM ${schema}.entries WHERE key LIKE 'w:%'`);
  return { link, claims, ...rig };
}

const isClaim = (chunk) => chunk.includes("sending");

describe.runIf(hasPostgres)("when the way to Postgres fails", () => {
  test("by going silent for good on its connections: new ones are made", async () => {
    const { api, gate, link } = await behindLink();
    const dead = new Set();
    link.out = (_chunk, _deliver, client) => dead.add(client);
    expect([(await gate.post("/a", ROW)).body.reason, (await gate.get("/a")).status]).toEqual([
      "store_unavailable",
      201,
    ]);
    link.out = (_chunk, deliver, client) => dead.has(client) || deliver();
    expect([(await untilServed(gate, "/a", ROW)).status, api.writes.length]).toEqual([201, 1]);
  });

  test("by losing the reply to a claim's commit: the retry is sent, once", async () => {
    const { api, gate, link, claims } = await behindLink();
    let lost = false;
    link.back = (_chunk, deliver) => lost || deliver();
    link.out = (chunk, deliver) => {
      // The gateway takes the claim back with a swap, which must wait until the test has seen it.
      if (!lost) deliver();
      lost ||= isClaim(chunk);
    };
    expect([(await gate.post("/a", ROW, K1)).status, api.writes.length]).toEqual([503, 0]);
    await expect.poll(claims).toHaveLength(1);
    link.heal();
    await expect.poll(claims).toHaveLength(0);
    expect([(await untilServed(gate, "/a", ROW, K1)).status, api.writes.length]).toEqual([201, 1]);
  });

  test("by delivering a swap after its deadline: it is not applied", async () => {
    const link = await linkTo(sharedPort());
    const store = await openPostgres(sharedUrl({ port: link.port }));
    let late = null;
    link.out = (chunk, deliver, client) => {
      if (chunk.includes("too-late")) late = { deliver, client };
      else deliver();
    };
    const deadline = store.now() + 1000;
    await expect(store.swap([insertion(store, "too-late")], deadline)).rejects.toThrow("in time");
    await expect.poll(() => store.now()).toBeGreaterThan(deadline + 100);
    const reply = await new Promise((resolve) => {
      link.heal().back = (chunk, deliver, client) => (client === late.client ? resolve(chunk) : deliver());
      late.deliver();
    });
    expect([String(reply), await store.read(["too-late"], soon(store))]).toEqual([
      expect.stringContaining("SELECT 1"),
      [undefined],
    ]);
  });
});

describe.runIf(hasPostgres)("when Postgres fails", () => {
  const farm = new PostgresFarm();
  let server = null;
  beforeAll(async () => {
    server = await farm.server();
  });
  afterAll(() => farm.stop());
  const newStore = (at = server) => `${at.url}?schema=${newName()}`;

  test.each(["directly", "through PgBouncer"])(
    "by being killed, reached %s: writes get 503, reads pass, an outcome is saved late, and service resumes",
    async (way) => {
      const store = newStore(way === "directly" ? server : await farm.pooler(server.port));
      const { api, gate } = await guarded({}, { store });
      const slow = held();
      api.next(slow);
      const first = gate.post("/a", ROW, K1);
      await received(api, 1);
      await server.kill();
      slow.release();
      expect((await first).body).toEqual({ id: 1 });
      expect(await gate.post("/b", ROW)).toMatchObject({
        status: 503,
        body: { reason: "store_unavailable", retryable: true },
      });
      expect((await gate.get("/a")).status).toBe(201);

      await server.start();
      expect((await untilServed(gate, "/a", ROW, K1)).body).toEqual({ id: 1, replayed: true });
      expect([(await untilServed(gate, "/b", ROW)).status, api.writes.length]).toEqual([201, 2]);
    },
  );

  test("by not being up yet: the gateway starts, and `check` fails until it is", async () => {
    const store = newStore().replace("@", ":hunter2@");
    const flags = ["check", "--upstream", (await startApi()).url, "--store", store];
    await server.kill();
    const [{ gate }, down] = await Promise.all([guarded({}, { store }), writegate(flags)]);
    expect([down.code, down.stdout]).toEqual([1, expect.stringMatching(/failed +store .*ECONNREFUSED/)]);
    expect(gate.outputs.log.text).toContain("ECONNREFUSED");
    expect([(await gate.get("/a")).status, (await gate.post("/a", ROW)).status]).toEqual([201, 503]);

    await server.start();
    expect((await untilServed(gate, "/a", ROW)).status).toBe(201);
    const up = await writegate(flags);
    expect([up.code, up.stdout]).toEqual([0, expect.stringMatching(/ok +store/)]);
    expect(JSON.stringify([down, up, gate.outputs.log.text])).not.toContain("hunter2");
  });

  test("by holding up a commit: nobody reads past it, so it cannot appear after its deadline", async () => {
    const store = await openPostgres(newStore());
    const waitFor = async (standby) => {
      await server.sql(`ALTER SYSTEM SET synchronous_standby_names = '${standby}'`);
      await server.sql("SELECT pg_reload_conf()");
    };
    await waitFor("absent");
    onTestFinished(() => waitFor(""));
    // The new setting reaches each connection in its own time.
    const isHeldUp = async () => {
      await store
        .swap([{ ...insertion(store, "a"), expected: ANY }], store.now() + 300)
        .catch(() => undefined);
      const waiting =
        "SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query LIKE '%change_entries%'";
      return (await server.sql(waiting)).length > 0;
    };
    await expect.poll(isHeldUp).toBe(true);
    await expect(store.read(["a"], soon(store))).rejects.toThrow("lock timeout");
    await waitFor("");
    await expect.poll(() => store.read(["a"], soon(store))).toMatchObject([{ revision: "r1" }]);
  });

  test("by losing the store: it is not made anew", async () => {
    const schema = newName();
    const { api, gate } = await guarded({}, { store: `${server.url}?schema=${schema}` });
    await gate.post("/a", ROW, K1);
    await server.sql(`DROP SCHEMA ${schema} CASCADE`);
    await server.kill();
    await server.start();
    await expect
      .poll(async () => (await gate.post("/a", ROW, K1)) && gate.outputs.log.text)
      .toContain("does not exist");
    expect([(await gate.post("/a", ROW, K1)).status, api.writes.length]).toEqual([503, 1]);
  });

  async function withSetting(name, value) {
    const set = async (statement) => {
      await server.sql(statement);
      await server.sql("SELECT pg_reload_conf()");
    };
    const reset = () => set(`ALTER SYSTEM RESET ${name}`);
    onTestFinished(reset);
    await set(`ALTER SYSTEM SET ${name} = '${value}'`);
    await expect.poll(() => server.sql(`SHOW ${name}`)).toEqual([{ [name]: value }]);
    return reset;
  }

  test("by being set to fsync = off: it is refused, at the start and later, unless it may forget", async () => {
    const { gate, another } = await guarded({}, { store: newStore() });
    const reset = await withSetting("fsync", "off");
    await expect(another()).rejects.toThrow('"fsync = on"');
    let n = 0;
    await expect.poll(async () => (await gate.post("/a", { n: n++ })).body.reason).toBe("store_unavailable");
    expect((await (await another({ storeMayForget: true })).post("/b", {})).status).toBe(201);
    await reset();
    expect((await untilServed(gate, "/c", {})).status).toBe(201);
  });

  test("by committing a claim without its standby, when the wait is cancelled: the write is not sent", async () => {
    const { api, gate } = await guarded({}, { store: newStore() });
    const reset = await withSetting("synchronous_standby_names", "absent");
    const cancelWaits = () =>
      server.sql("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'");
    // The checkpointer tells the other processes of the setting a moment after the reload.
    let [n, before, reason] = [0, 0, undefined];
    while (reason === undefined && n < 100) {
      before = api.writes.length;
      const answer = gate.post("/a", { n: ++n });
      const cancelled = [];
      const timer = setInterval(() => cancelled.push(cancelWaits()), 20);
      ({ reason } = (await answer.finally(() => clearInterval(timer))).body);
      if ((await Promise.all(cancelled)).flat().length > 0) break;
    }
    expect([reason, api.writes.length]).toEqual(["store_unavailable", before]);
    await reset();
    expect((await untilServed(gate, "/a", { n })).status).toBe(201);
  });

  test("a standby that may lag is warned of, and is not read until it is promoted", async () => {
    const url = newStore();
    const first = await openPostgres(url);
    await first.swap([insertion(first, "a")], soon(first));
    const standby = await farm.standby(server);
    await expect
      .poll(() => server.sql("SELECT FROM pg_stat_replication WHERE application_name = 'walreceiver'"))
      .toHaveLength(1);
    const warn = vi.fn();
    await openPostgres(url, warn);
    expect(warn).toHaveBeenCalledWith(expect.stringContaining("does not wait for its standby"));

    const store = await openPostgres(url.replace(server.url, standby.url));
    await expect(store.read(["a"], soon(store))).rejects.toThrow("is a standby");
    await standby.sql("SELECT pg_promote()");
    await expect.poll(() => store.read(["a"], soon(store))).toMatchObject([{ revision: "r1" }]);
  });
});
