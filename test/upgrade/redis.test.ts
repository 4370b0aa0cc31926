import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, onTestFinished } from "vitest";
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
  describe.each(["5401493", "dd1ce75"])("of %s", (release) =>
    upgradeSuite(`${release}/redis.json`, restored(`${release}/redis.rdb`)),
  );
  laterSuite(restored("dd1ce75/redis-later.rdb"));
});
