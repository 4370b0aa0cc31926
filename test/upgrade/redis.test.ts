import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, onTestFinished } from "vitest";
import { hasRedis } from "../support/has-redis.ts";
import { RedisFarm } from "../support/redis-farm.ts";
import { pinned, upgradeSuite } from "./suite.ts";

async function restoredRedis() {
  const farm = new RedisFarm();
  onTestFinished(() => farm.stop());
  const redis = await farm.server(({ folder }) => {
    writeFileSync(join(folder, "dump.rdb"), pinned("redis.rdb"));
    // With its log on, Redis would not read the snapshot.
    return ["appendonly no"];
  });
  await redis.call("CONFIG", "SET", "appendonly", "yes");
  return redis.url;
}

describe.runIf(hasRedis)("on Redis", () => upgradeSuite("redis.json", restoredRedis));
