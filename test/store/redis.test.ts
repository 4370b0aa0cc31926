import { randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createClient } from "redis";
import { describe, expect, inject, onTestFinished, test, vi } from "vitest";
import { parseRedisUrl } from "../../src/config/redis-url.ts";
import { RedisStore } from "../../src/store/redis/redis-store.ts";
import { held, startApi } from "../support/api.ts";
import { certificate } from "../support/certificate.ts";
import { guarded, received } from "../support/gateway.ts";
import { hasRedis } from "../support/has-redis.ts";
import { linkTo } from "../support/link.ts";
import { ROOT } from "../support/process.ts";
import { RedisFarm, until } from "../support/redis-farm.ts";
import { scratch } from "../support/scratch.ts";
import { storeContract } from "./contract.ts";

const DURABLE = ["appendonly yes", "appendfsync always"];
const MANUAL = readFileSync(`${ROOT}docs/redis.md`, "utf8");
const ACL = /^user gate on >PASSWORD .*$/m.exec(MANUAL)[0].replace("PASSWORD", "hunter2");
const K1 = { id: "K1" };
const ROW = { n: 1 };

function newFarm() {
  const farm = new RedisFarm();
  onTestFinished(() => farm.stop());
  return farm;
}

async function open(url) {
  const store = await RedisStore.open({ address: parseRedisUrl(url), warn: () => undefined });
  onTestFinished(() => store.close());
  return store;
}

async function onRedis(config = [], defaults = {}, more = {}) {
  const redis = await newFarm().server(config);
  return { redis, ...(await guarded(defaults, { store: redis.url, ...more })) };
}

async function withReplica(config) {
  const farm = newFarm();
  const master = await farm.server(config);
  const replica = await farm.server([`replicaof 127.0.0.1 ${master.port}`]);
  await expect.poll(() => master.call("INFO", "replication")).toContain("state=online");
  return { master, replica };
}

/** A gateway that reaches Redis through a network that the test controls. */
async function behindLink() {
  const redis = await newFarm().server();
  const link = await linkTo(redis.port);
  const rig = await guarded({}, { store: `redis://127.0.0.1:${link.port}` });
  await rig.gate.post("/warm-up", {});
  return { redis, link, ...rig };
}

/** Sends a write again for as long as it gets a 503, as a caller would. */
async function untilServed(gate, ...request) {
  let answer = await gate.post(...request);
  for (let tries = 0; answer.status === 503 && tries < 400; tries++)
    answer = await sleep(100).then(() => gate.post(...request));
  return answer;
}

const isClaim = (chunk) => chunk.includes(',"sending",');

describe.runIf(hasRedis).each(["redis", "cluster"])("the contract, on %s", (kind) => {
  storeContract(() => {
    const url = `${inject("redisUrls")[kind]}?prefix=${randomUUID()}:`;
    return Promise.all([open(url), open(url)]);
  });
});

describe.runIf(hasRedis)("connecting", () => {
  test("with the ACL user from the manual, over TLS", async () => {
    const tls = await certificate();
    const redis = await newFarm().server(({ otherPort }) => [
      `tls-port ${otherPort}`,
      `tls-cert-file ${scratch("c.pem", tls.cert)}`,
      `tls-key-file ${scratch("k.pem", tls.key)}`,
      "tls-auth-clients no",
      ACL.replace("~writegate:", "~shop:"),
    ]);
    const store = `rediss://gate:hunter2@127.0.0.1:${redis.otherPort}/2?prefix=shop:`;
    const { api, gate } = await guarded({}, { store, storeCa: tls.cert });
    await gate.post("/a", ROW);
    expect([(await gate.post("/a", ROW)).headers["write-attempt"], api.writes.length]).toEqual(["2", 1]);
    await gate.close();
    expect(await redis.call("INFO", "keyspace")).toMatch(/db2:keys=(\d+),expires=\1,/);
    expect(gate.outputs.log.text).toMatch(/^writegate listening.*rediss:\/\/127/s);
    expect(gate.outputs.log.text).not.toMatch(/warning|hunter2/);
  });

  test.each([
    [["appendonly no", "appendfsync everysec"], '"appendonly yes", "appendfsync always"'],
    [["appendfsync no"], "(appendfsync no, and no replica)"],
    [["no-appendfsync-on-rewrite yes"], '"no-appendfsync-on-rewrite no"'],
    [["maxmemory-policy volatile-lru", "maxmemory 3mb"], '"maxmemory-policy noeviction"'],
    [["appendonly no", 'rename-command CONFIG ""'], "(appendonly no, and no replica)"],
  ])("to a Redis with %j is refused, unless the store may forget", async (config, advice) => {
    const { port } = await newFarm().server([
      ...config,
      ACL.replace(/ \+config\S+/, config[1]?.includes("CONFIG") ? "" : "$&"),
    ]);
    const store = `redis://gate:hunter2@127.0.0.1:${port}`;
    await expect(guarded({}, { store })).rejects.toThrow(advice);
    const { gate } = await guarded({}, { store, storeMayForget: true });
    expect([(await gate.post("/a", ROW)).status, gate.outputs.log.text.includes("warning")]).toEqual([
      201,
      false,
    ]);
  });

  test.each([
    ["-config", "(appendfsync, no-appendfsync-on-rewrite)"],
    ["-config -info", "(maxmemory-policy, appendonly, appendfsync, no-appendfsync-on-rewrite)"],
  ])("with %s, what Redis hides counts in its favour, and is said", async (rules, hidden) => {
    const { gate } = await onRedis(["appendfsync no", `user default on nopass ~* +@all ${rules}`]);
    expect(gate.outputs.log.text.match(/^warning.*/gm)).toEqual([expect.stringContaining(hidden)]);
    expect((await gate.post("/a", ROW)).status).toBe(201);
  });

  describe("to a Redis whose default user is off", () => {
    const KEEPS_RIGHTS = /^user default off .*$/m.exec(MANUAL)[0];
    const storeAt = ({ port }) => `redis://gate:hunter2@127.0.0.1:${port}`;
    const restart = (redis) => redis.kill().then(() => redis.start());
    /** Whether the installed Redis has the fault. Versions without it must be accepted. */
    const skipsScripts = async () => {
      const redis = await newFarm().server(["user default on nopass ~* +get", "user admin on >a ~* +@all"]);
      const admin = createClient({ url: `redis://admin:a@127.0.0.1:${redis.port}`, RESP: 2 });
      await (await admin.connect()).eval("redis.call('SET', 'a', 1) redis.call('SET', 'b', 1)");
      admin.destroy();
      await restart(redis);
      return (await redis.call("GET", "a")) === null;
    };

    test("is refused if a restart would lose claims", async () => {
      const store = storeAt(await newFarm().server(["user default off", ACL]));
      if (await skipsScripts()) await expect(guarded({}, { store })).rejects.toThrow(KEEPS_RIGHTS);
      else expect((await (await guarded({}, { store })).gate.post("/a", ROW)).status).toBe(201);
    });

    test("with the manual's rule, a write is replayed after a restart", async () => {
      const redis = await newFarm().server([KEEPS_RIGHTS, ACL]);
      const { api, gate } = await guarded({}, { store: storeAt(redis) });
      await gate.post("/a", ROW, K1);
      await restart(redis);
      expect([(await untilServed(gate, "/a", ROW, K1)).body.replayed, api.writes.length]).toEqual([true, 1]);
    });

    test("if the gateway may not ask beforehand, it refuses writes from the loss until the repair", async () => {
      const redis = await newFarm().server(["user default off", ACL.replace(" +acl|dryrun", "")]);
      const { api, gate } = await guarded({}, { store: storeAt(redis) });
      await gate.post("/a", ROW, K1);
      await gate.post("/a", ROW, K1);
      await restart(redis);
      if (await skipsScripts()) {
        expect(gate.outputs.log.text).toContain("Add +acl|dryrun");
        await until(async () => {
          expect((await gate.post("/a", ROW, K1)).status).toBe(503);
          return gate.outputs.log.text.includes("Redis skipped changes");
        }, "the refusal");
        const file = join(redis.folder, "redis.conf");
        writeFileSync(file, readFileSync(file, "utf8").replace("user default off", KEEPS_RIGHTS));
        await restart(redis);
      }
      expect([(await untilServed(gate, "/a", ROW, K1)).body.replayed, api.writes.length]).toEqual([true, 1]);
    });
  });

  test("a key that holds only a count is absent, for a read and for a swap", async () => {
    const redis = await newFarm().server();
    const store = await open(redis.url);
    await redis.call("SETRANGE", "writegate:1:k", 0, "0000000002");
    const deadline = store.now() + 5000;
    expect(await store.read(["k"], deadline)).toEqual([undefined]);
    const next = { revision: "r", value: "v", expiresAt: Math.ceil(deadline) + 60_000 };
    expect(await store.swap([{ key: "k", expected: undefined, next }], deadline)).toBeUndefined();
    expect(await store.read(["k"], deadline)).toEqual([next]);
  });

  test("a Redis without a log that once had a replica, and restarts from its snapshot, is refused", async () => {
    const { master, replica } = await withReplica(["appendonly no"]);
    await master.call("SET", "a", "1");
    await replica.kill();
    await master.call("SAVE");
    await master.kill();
    await master.start();
    expect(await master.call("INFO", "replication")).not.toContain("second_repl_offset:-1");
    await expect(guarded({}, { store: master.url })).rejects.toThrow("(appendonly no, and no replica)");
  });

  test("a user without INFO is told so at the start, and still waits for a replica that stalls", async () => {
    const { master, replica } = await withReplica(["user blind on >pw ~* +@all -info"]);
    const { api, gate } = await guarded({}, { store: master.url.replace("//", "//blind:pw@") });
    expect(gate.outputs.log.text).toContain("Add +info");
    replica.signal("SIGSTOP");
    expect([(await gate.post("/a", ROW)).body.reason, api.writes]).toEqual(["store_unavailable", []]);
  });

  test("a user who cannot count the replicas is refused, unless the URL gives their number", async () => {
    const { url } = await newFarm().server(["user default on nopass ~* +@all -info -role"]);
    await expect(guarded({}, { store: url })).rejects.toThrow("Add +info");
    const { gate } = await guarded({}, { store: `${url}?replicas=0` });
    expect((await gate.post("/a", ROW)).status).toBe(201);
  });

  test("a Redis that is changed to forget takes no new write until it is changed back", async () => {
    const { api, gate, redis } = await onRedis();
    await gate.post("/a", ROW, K1);
    await redis.call("CONFIG", "SET", "appendfsync", "everysec");
    let n = 0;
    await expect.poll(async () => (await gate.post("/b", { n: n++ })).body.reason).toBe("store_unavailable");
    expect(gate.outputs.log.text).toContain('"appendfsync always"');
    expect([(await gate.post("/a", ROW, K1)).body.replayed, api.writes.length]).toEqual([true, n]);
    await redis.call("CONFIG", "SET", "appendfsync", "always");
    expect((await untilServed(gate, "/c", ROW)).status).toBe(201);
  });

  test("a Redis that was down at the start is asked before it gets a claim", async () => {
    const redis = await newFarm().server(["appendonly no"]);
    await redis.kill();
    const { api, gate } = await guarded({}, { store: redis.url });
    await redis.start();
    await expect
      .poll(() => gate.post("/a", ROW).then(() => gate.outputs.log.text))
      .toContain('"appendonly yes"');
    expect(api.writes).toEqual([]);
  });

  test("a gateway that started without Redis takes no write while one for another upstream runs", async () => {
    const { redis, gate: shop, another } = await onRedis();
    const [bank, link] = [await startApi(), await linkTo(redis.port)];
    link.out = (_chunk, _deliver, client) => client.destroy();
    const gate = await another({ upstream: bank.url, store: `redis://127.0.0.1:${link.port}` });
    link.heal();
    await expect.poll(() => gate.outputs.log.text).toContain("writes are refused");
    expect([(await gate.post("/a", ROW)).body.detail, bank.writes]).toEqual([
      expect.stringContaining("another API"),
      [],
    ]);
    await shop.close();
    expect((await untilServed(gate, "/a", ROW)).status).toBe(201);
  });

  // Redis Enterprise is not to be had here. One node of a cluster is made to allow MGET across slots, as it does.
  test("stops the start if only scripts may not span slots, and takes a hash tag", async () => {
    const node = await newFarm().server(({ otherPort }) => [
      "cluster-enabled yes",
      `cluster-port ${otherPort}`,
    ]);
    await node.call("CLUSTER", "ADDSLOTSRANGE", 0, 16_383);
    await expect.poll(() => node.call("CLUSTER", "INFO")).toContain("cluster_state:ok");
    const link = await linkTo(node.port);
    link.out = (chunk, deliver, client) =>
      chunk.includes("$4\r\nMGET\r\n") && !chunk.includes("{")
        ? client.write("*2\r\n$-1\r\n$-1\r\n")
        : deliver();
    const store = `redis://127.0.0.1:${link.port}`;
    await expect(open(store)).rejects.toThrow("?prefix={writegate}:");
    const { gate } = await guarded({}, { store: `${store}?prefix={writegate}:` });
    expect((await gate.post("/a", ROW)).status).toBe(201);
  });

  test("stops the start if Redis refuses the gateway", async () => {
    const redis = await newFarm().server([
      "user gate on >right ~other:* +@all",
      "user setless on >right ~* +@all -@sortedset",
    ]);
    const at = `127.0.0.1:${redis.port}`;
    await expect(open(`redis://gate:wrong@${at}`)).rejects.toThrow("WRONGPASS");
    await expect(open(`redis://gate:right@${at}`)).rejects.toThrow("NOPERM");
    await expect(open(`redis://setless:right@${at}`)).rejects.toThrow("zcard");
    await expect(open(`redis+cluster://${at}`)).rejects.toThrow("cluster support disabled");
    for (const node of inject("redisUrls").cluster.split("//")[1].split(",")) {
      await expect(open(`redis://${node}`)).rejects.toThrow("use redis+cluster://");
    }
  });

  test("goes on if Redis is not up yet", async () => {
    const redis = await newFarm().server();
    await redis.kill();
    const { gate } = await guarded({}, { store: redis.url });
    expect(gate.outputs.log.text).toContain("ECONNREFUSED");
    expect([(await gate.get("/a")).status, (await gate.post("/a", ROW)).status]).toEqual([201, 503]);
    await redis.start();
    expect((await untilServed(gate, "/a", ROW)).status).toBe(201);
  });

  test("takes its time from Redis, whatever this machine's clock says", async () => {
    const shifted = vi
      .spyOn(performance, "timeOrigin", "get")
      .mockReturnValue(performance.timeOrigin + 86_400_000);
    const store = await open(inject("redisUrls").redis);
    shifted.mockRestore();
    expect(Math.abs(store.now() - Date.now())).toBeLessThan(60_000);
  });
});

describe.runIf(hasRedis)("when Redis fails", () => {
  test("by stopping: writes get 503, reads pass, an outcome is saved late, and service resumes", async () => {
    const { api, gate, redis } = await onRedis(DURABLE);
    const slow = held();
    api.next(slow);
    const first = gate.post("/a", ROW, K1);
    await received(api, 1);
    await redis.kill();
    slow.release();
    expect((await first).body).toEqual({ id: 1 });
    expect(await gate.post("/b", ROW)).toMatchObject({
      status: 503,
      body: { reason: "store_unavailable", retryable: true },
    });
    expect((await gate.get("/a")).status).toBe(201);

    await redis.start();
    expect((await untilServed(gate, "/a", ROW, K1)).body).toEqual({ id: 1, replayed: true });
    expect([(await untilServed(gate, "/b", ROW)).status, api.writes.length]).toEqual([201, 2]);
  });

  test("by going silent for good on its connection: a new one is made", async () => {
    const { api, gate, link } = await behindLink();
    const dead = new Set();
    link.out = (_chunk, _deliver, client) => dead.add(client);
    expect([(await gate.post("/a", ROW)).body.reason, (await gate.get("/a")).status]).toEqual([
      "store_unavailable",
      201,
    ]);
    link.out = (_chunk, deliver, client) => dead.has(client) || deliver();
    expect([(await untilServed(gate, "/a", ROW)).status, api.writes.length]).toEqual([201, 2]);
  });

  test("by losing the reply to a claim: the retry is sent, once", async () => {
    const { api, gate, link, redis } = await behindLink();
    let muted = null;
    link.back = (_chunk, deliver, client) => client === muted || deliver();
    link.out = (chunk, deliver, client) => {
      if (isClaim(chunk)) muted ??= client;
      deliver();
    };
    await redis.call("CONFIG", "RESETSTAT");
    expect([(await gate.post("/a", ROW, K1)).status, api.writes.length]).toEqual([503, 1]);
    expect(await redis.call("INFO", "commandstats")).toContain("cmdstat_set:calls=2,");
    expect([(await untilServed(gate, "/a", ROW, K1)).status, api.writes.length]).toEqual([201, 2]);
  });

  test("by getting a claim after its request was refused: it does not land", async () => {
    const { gate, link, redis } = await behindLink();
    const delayed = [];
    link.out = (chunk, deliver) => (isClaim(chunk) || delayed.length > 0 ? delayed.push(deliver) : deliver());
    expect((await gate.post("/a", ROW, K1)).status).toBe(503);
    await sleep(100);
    await redis.call("CONFIG", "RESETSTAT");
    link.heal();
    for (const deliver of delayed) deliver();
    await expect.poll(() => redis.call("INFO", "commandstats")).toContain("cmdstat_evalsha");
    expect(await redis.call("INFO", "commandstats")).not.toContain("cmdstat_set:");
    expect((await untilServed(gate, "/a", ROW, K1)).status).toBe(201);
  });

  test("by being full: new claims are refused, and none is evicted or left unsettled", async () => {
    const { api, gate, redis } = await onRedis();
    const slow = held();
    api.next(slow);
    const first = gate.post("/a", ROW, K1);
    await received(api, 1);
    await redis.call("CONFIG", "SET", "maxmemory", "1");
    expect((await gate.post("/b", ROW)).body.reason).toBe("store_unavailable");
    slow.release();
    await first;
    expect((await gate.post("/a", ROW, K1)).body).toEqual({ id: 1, replayed: true });
    await redis.call("CONFIG", "SET", "maxmemory", "0");
    expect([(await gate.post("/b", ROW)).status, api.writes.length]).toEqual([201, 2]);
  });

  test("by being full when a retry is taken for a new write: it is still replayed", async () => {
    const { gate, another, redis } = await onRedis();
    // The other gateway has not seen the write, so it guesses that the retry is new.
    const other = await another();
    await gate.post("/a", ROW, K1);
    await redis.call("CONFIG", "SET", "maxmemory", "1");
    expect((await other.post("/a", ROW, K1)).body).toEqual({ id: 1, replayed: true });
    // Redis turned a claim away, so the retry was indeed taken for a new write.
    expect(await redis.call("INFO", "errorstats")).toContain("errorstat_OOM");
  });

  test("by forgetting its scripts: the next write succeeds", async () => {
    const { gate, redis } = await onRedis();
    await gate.post("/a", ROW);
    await redis.call("SCRIPT", "FLUSH");
    expect([(await gate.post("/b", ROW)).status, (await gate.post("/a", ROW)).status]).toEqual([201, 409]);
  });
});

describe.runIf(hasRedis)("load on Redis", () => {
  test("records drain as time passes", async () => {
    const { gate, redis } = await onRedis([], { window: "1s", retention: "1s" });
    await Promise.all(Array.from({ length: 30 }, (_, n) => gate.post("/a", { n })));
    expect(await redis.call("DBSIZE")).toBeGreaterThan(30);
    // What is left says which gateways use the store, and in which format.
    await expect
      .poll(async () => (await redis.call("KEYS", "*")).filter((key) => !/:(g:|d:|a$)/.test(key)))
      .toEqual([]);
  });

  test("waiters at another gateway share their polls", async () => {
    const { api, gate, another, redis } = await onRedis();
    const other = await another();
    const slow = held();
    api.next(slow);
    const first = gate.post("/a", ROW, K1);
    await received(api, 1);
    await redis.call("CONFIG", "RESETSTAT");
    const started = performance.now();
    const waiters = Promise.all(Array.from({ length: 50 }, () => other.post("/a", ROW, K1)));
    setTimeout(slow.release, 1000);
    expect((await Promise.all([waiters, first]))[0].map(({ body }) => body.id)).toEqual(Array(50).fill(1));
    const reads = Number(/cmdstat_mget:calls=(\d+)/.exec(await redis.call("INFO", "commandstats"))[1]);
    expect(reads).toBeLessThan(50 * 6 + (performance.now() - started) / 10);
  });
});

describe.runIf(hasRedis)("replicas", () => {
  test("a claim waits for them, and is withdrawn if they are missing", async () => {
    const farm = newFarm();
    const master = await farm.server();
    const { api, gate } = await guarded({}, { store: `${master.url}?replicas=1` });
    expect([(await gate.post("/a", ROW, K1)).body.reason, api.writes]).toEqual(["store_unavailable", []]);

    const replica = await farm.server([`replicaof 127.0.0.1 ${master.port}`]);
    api.next(async (exchange) => exchange.response.end(String((await replica.call("KEYS", "*:w:*")).length)));
    expect((await untilServed(gate, "/a", ROW, K1)).text).toBe("1");
  });

  test("a Sentinel failover loses no claim, and service resumes", { timeout: 120_000 }, async () => {
    const { url, servers, sentinels } = await newFarm().sentinelGroup();
    const { api, gate } = await guarded({}, { store: `${url}?replicas=1` });
    const slow = held();
    api.next(slow);
    const first = untilServed(gate, "/a", ROW, K1);
    await received(api, 1);
    await Promise.all([servers[0].kill(), sentinels[0].kill()]);
    slow.release();
    expect((await first).body).toEqual({ id: 1 });

    expect((await untilServed(gate, "/b", ROW)).status).toBe(201);
    expect((await untilServed(gate, "/a", ROW, K1)).body).toEqual({ id: 1, replayed: true });
    expect(api.writes).toHaveLength(2);
  });
});

test.runIf(hasRedis)(
  "a hot route spreads over a cluster, follows its slots, and outlives a shard's restart",
  async () => {
    const { url, servers } = await newFarm().cluster();
    const { api, gate } = await guarded({}, { store: url });
    const ids = Array.from({ length: 60 }, (_, n) => n);
    const sendAll = async () =>
      (await Promise.all(ids.map((n) => gate.post("/hot", { n }, { id: `K${n}` })))).map(
        ({ body }) => body.id,
      );
    const first = await sendAll();
    for (const server of servers) expect(await server.call("DBSIZE")).toBeGreaterThan(10);

    const [from, to] = servers;
    const [fromId, toId] = await Promise.all([from, to].map((server) => server.call("CLUSTER", "MYID")));
    const keys = await from.call("KEYS", "*");
    const slots = [...new Set(await Promise.all(keys.map((key) => from.call("CLUSTER", "KEYSLOT", key))))];
    for (const slot of slots) {
      await to.call("CLUSTER", "SETSLOT", slot, "IMPORTING", fromId);
      await from.call("CLUSTER", "SETSLOT", slot, "MIGRATING", toId);
    }
    for (const key of keys) await from.call("MIGRATE", "127.0.0.1", to.port, key, 0, 5000);
    expect(await sendAll()).toEqual(first);
    for (const slot of slots)
      for (const server of [to, from]) await server.call("CLUSTER", "SETSLOT", slot, "NODE", toId);
    expect(await sendAll()).toEqual(first);
    expect(api.writes).toHaveLength(60);

    await from.kill();
    await from.start();
    for (const n of ids.slice(0, 12))
      expect((await untilServed(gate, "/hot", { later: n })).status).toBe(201);
  },
);
