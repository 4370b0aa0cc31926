import { RedisFarm } from "./redis-farm.ts";

/** One Redis and one cluster for all tests that do them no harm. Each test has its own key prefix. */
export default async function setUp(project) {
  // Every project inherits this file, and what the root provides.
  if (!project.isRootProject()) return undefined;
  const farm = new RedisFarm();
  const [redis, cluster] = await Promise.all([farm.server(), farm.cluster()]);
  project.provide("redisUrls", { redis: redis.url, cluster: cluster.url });
  return () => farm.stop();
}
