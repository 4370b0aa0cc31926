import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { ADMIN } from "../support/admin.ts";
import { guarded } from "../support/gateway.ts";
import { hasRedis } from "../support/has-redis.ts";
import { RedisFarm } from "../support/redis-farm.ts";
import { laterSuite, pinned, upgradeSuite } from "./suite.ts";

const restored = (dump) => async () => {
  const farm = new RedisFarm();
  onTestFinished(() => farm.stop());
  const redis = await farm.server(({ folder }) => {
    writeFileSync(join(folder, "dump.rdb"), pinned(dump));
    // With its log on, Redis would not read the snapshot.
    return ["appendonly no"];
  });
  await redis.call("CONFIG", "SET", "appendonly", "yes");
  return redis.url;
};

describe.runIf(hasRedis)("on Redis", () => {
  describe.each(["5401493", "dd1ce75", "6b7177b"])("of %s", (release) =>
    upgradeSuite(`${release}/redis.json`, restored(`${release}/redis.rdb`)),
  );
  describe.each(["dd1ce75", "6b7177b"])("of %s", (release) =>
    laterSuite(restored(`${release}/redis-later.rdb`)),
  );
});

describe.runIf(hasRedis)("a gateway of format 1", () => {
  test("can neither start nor claim once this one has opened its store, and its writes in flight are listed", async () => {
    const farm = new RedisFarm();
    onTestFinished(() => farm.stop());
    const redis = await farm.server();
    const [key, sentAt] = [`w:${"1".repeat(32)}`, Date.now()];
    const record = {
      state: "sending",
      leaseUntil: sentAt,
      sentAt,
      requestId: "K1",
      contentKey: "c1",
      caller: "ann",
      operation: "POST",
      resource: "/a",
    };
    await redis.call(
      "SET",
      `writegate:1:${key}`,
      `0000000001r1\n${sentAt + 60_000}\n${JSON.stringify(record)}\n`,
    );
    // These are the commands with which it claims, and with which it starts.
    const claim = (set) => redis.call("ZADD", `writegate:1:d:${set}`, 0, `${sentAt}000${key}`);
    await claim(7);
    const { gate } = await guarded({}, { store: redis.url, ...ADMIN });
    for (let set = 0; set < 16; set++) await expect(claim(set)).rejects.toThrow("WRONGTYPE");
    await expect(redis.call("ZCARD", "writegate:a")).rejects.toThrow("WRONGTYPE");
    expect(await gate.admin.list({ outcome: "unknown" })).toMatchObject([{ request_id: "K1" }]);

    await redis.call("SET", "writegate:a", "3");
    await expect(guarded({}, { store: redis.url })).rejects.toThrow("Upgrade writegate");
  });
});
