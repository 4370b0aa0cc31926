import type { RedisServer } from "../../test/support/redis-farm.ts";

/**
 * Lua that empties Redis, except for the gateways' records of their settings. A gateway that finds writes without such a
 * record takes them for an earlier release's, and from then on keys every request twice.
 */
const FORGET_WRITES = `
local kept = {}
for _, key in ipairs(redis.call("KEYS", "*:g:*")) do kept[key] = redis.call("GET", key) end
redis.call("FLUSHALL", "SYNC")
for key, value in pairs(kept) do redis.call("SET", key, value) end`;

/** Gives a run an empty store, so that no contender pays for another's writes. */
export async function forgetWrites(redis: RedisServer): Promise<void> {
  await redis.call("EVAL", FORGET_WRITES, "0");
}
