import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { parseRedisUrl } from "../../src/config/redis-url.ts";
import { findMaster } from "../../src/store/redis/sentinels.ts";
import { guarded } from "../support/gateway.ts";
import { hasRedis } from "../support/has-redis.ts";
import { RedisFarm } from "../support/redis-farm.ts";

const MAX_WRITES = 3000;
const LOGIN = "sentinelUsername=gate&sentinelPassword=secret";

function newFarm() {
  const farm = new RedisFarm();
  onTestFinished(() => farm.stop());
  return farm;
}

/** Writes all through a failover, sends each write again to a new gateway, and counts those that ran twice. */
async function twiceDuring(store, failOver) {
  const { api, gate, another } = await guarded({ wait: 0 }, { store });
  const send = (via, n) => via.post("/a", { n }, { id: `K${n}` });
  const served = [];
  let enough = MAX_WRITES;
  const writing = (async () => {
    for (let n = 0; n < MAX_WRITES && served.length < enough; n++, await sleep(20))
      if ((await send(gate, n)).status === 201) served.push(n);
  })();
  await expect.poll(() => served.length).toBeGreaterThan(10);
  await failOver();
  enough = served.length + 10;
  await writing;
  expect(served).toHaveLength(enough);

  const before = api.writes.length;
  const later = await another();
  for (const n of served) await expect.poll(async () => (await send(later, n)).status).not.toBe(503);
  return api.writes.length - before;
}

async function sentinelFailover({ servers, sentinels }) {
  // It is refused until the sentinel has heard from a replica.
  await expect.poll(() => sentinels[0].call("SENTINEL", "FAILOVER", "main")).toBe("OK");
  for (const sentinel of sentinels) {
    await expect
      .poll(() => sentinel.call("INFO", "sentinel"))
      .not.toContain(`address=127.0.0.1:${servers[0].port}`);
  }
}

describe.runIf(hasRedis)("a planned failover runs no write twice", { timeout: 120_000 }, () => {
  test.each([0, 1])("under Sentinel, with the ACL from the manual and replicas=%i", async (replicas) => {
    const allowed = "+sentinel|master +sentinel|get-master-addr-by-name +subscribe allchannels";
    const group = await newFarm().sentinelGroup([], [`user gate on >secret ${allowed}`]);
    const store = `${group.url}?replicas=${replicas}&${LOGIN}`;
    expect(await twiceDuring(store, () => sentinelFailover(group))).toBe(0);
  });

  test("under sentinels that allow only one command, with no parameters", async () => {
    const group = await newFarm().sentinelGroup([], ["user gate on >secret +sentinel|master"]);
    const store = `${group.url}?${LOGIN}`;
    const { gate } = await guarded({}, { store });
    await expect.poll(() => gate.outputs.log.text).toMatch(/warning: .*SUBSCRIBE/);
    await gate.close();
    expect(await twiceDuring(store, () => sentinelFailover(group))).toBe(0);
  });

  test("in a cluster", async () => {
    const farm = newFarm();
    const cluster = await farm.cluster();
    const replica = await farm.clusterReplica(cluster, cluster.servers[0]);
    const failOver = async () => {
      await replica.call("CLUSTER", "FAILOVER");
      await expect.poll(() => cluster.servers[0].call("INFO", "replication")).toContain("role:slave");
    };
    expect(await twiceDuring(cluster.url, failOver)).toBe(0);
  });
});

test.runIf(hasRedis)(
  "while a failover's leader is silent, the other sentinels are not believed",
  async () => {
    const farm = newFarm();
    const { port } = await farm.server();
    const watcher = () => farm.sentinel(() => [`sentinel monitor main 127.0.0.1 ${port} 2`]);
    const [leader, other] = await Promise.all([watcher(), watcher()]);
    const address = parseRedisUrl(`redis+sentinel://127.0.0.1:${leader.port},127.0.0.1:${other.port}/main`);
    leader.signal("SIGSTOP");
    await expect.poll(() => findMaster({ address })).toMatchObject({ node: { port } });
    await expect(findMaster({ address }, address.nodes[0])).rejects.toThrow("promoting");
  },
);

describe.runIf(hasRedis)("a failover while replication is 300 ms late", { timeout: 120_000 }, () => {
  const twiceUnder = async (parameters) => {
    const pair = await newFarm().pair();
    return twiceDuring(pair.url + parameters, async () => {
      pair.delayReplication(300);
      await sleep(1000);
      await pair.failOver();
    });
  };

  test("runs no write twice, and the new master takes writes although it has no replica", async () => {
    expect(await twiceUnder("")).toBe(0);
  });

  test("runs some twice under replicas=0", async () => {
    expect(await twiceUnder("?replicas=0")).toBeGreaterThan(0);
  });
});

test.runIf(hasRedis)(
  "the gateway warns only of a `replicas` that is set below the number attached",
  async () => {
    const { url } = await newFarm().sentinelGroup();
    const warns = async (parameters) => {
      const { gate } = await guarded({}, { store: url + parameters, api: "shop" });
      // A gateway that is slow to reach its master checks that before its first write.
      await expect
        .poll(async () => (await gate.post("/a", { parameters }, { id: parameters })).status)
        .toBe(201);
      return gate.outputs.log.text.includes("warning: with replicas=");
    };
    expect(await Promise.all(["", "?replicas=1", "?replicas=2"].map(warns))).toEqual([false, true, false]);
  },
);

test.runIf(hasRedis)("writes go on by themselves after a replica is lost", async () => {
  const farm = newFarm();
  const master = await farm.server();
  const replica = await farm.server([`replicaof 127.0.0.1 ${master.port}`]);
  await expect.poll(() => master.call("INFO", "replication")).toContain("state=online");
  const { api, gate } = await guarded({}, { store: master.url });
  await replica.kill();
  const post = async () => (await gate.post("/a", {}, { id: "K1" })).status;
  await expect.poll(post).toBe(201);
  expect(api.writes).toHaveLength(1);
});
