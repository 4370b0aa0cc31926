import { describe, expect, onTestFinished, test } from "vitest";
import { parseRedisUrl } from "../../src/config/redis-url.ts";
import { ANY } from "../../src/engine/entry.ts";
import { Notes } from "../../src/engine/notes.ts";
import { systemRuntime } from "../../src/engine/runtime.ts";
import { RedisStore } from "../../src/store/redis/redis-store.ts";
import { SqliteStore } from "../../src/store/sqlite/sqlite-store.ts";
import { guarded } from "../support/gateway.ts";
import { hasRedis } from "../support/has-redis.ts";
import { RedisFarm } from "../support/redis-farm.ts";
import { scratch } from "../support/scratch.ts";

const NEW = "knows of no earlier write";

function redisServer() {
  const farm = new RedisFarm();
  onTestFinished(() => farm.stop());
  return farm.server();
}

const sqlite = {
  place: async () => scratch("store.db"),
  open: (file) => SqliteStore.open(file, 2 ** 30),
  full: () => SqliteStore.open(scratch("store.db"), 1),
};

const redis = {
  place: async () => `${(await redisServer()).url}?prefix=[a]:`,
  open: (url) => RedisStore.open({ address: parseRedisUrl(url), warn: () => undefined }),
  full: async () => {
    const server = await redisServer();
    await server.call("CONFIG", "SET", "maxmemory", "1");
    return redis.open(server.url);
  },
};

// Redis keeps whole milliseconds, and a clock that is read twice within one adds a fraction.
const entryOn = (store) => ({ revision: "r1", value: "{}", expiresAt: Math.ceil(store.now()) + 60_000 });

describe.each(Object.entries(hasRedis ? { sqlite, redis } : { sqlite }))("%s", (_name, kind) => {
  test("a new store is announced, and one that holds a write is not", async () => {
    const { gate, another } = await guarded({}, { store: await kind.place() });
    await gate.post("/a", { n: 1 });
    expect(gate.outputs.log.text).toContain(NEW);
    expect((await another()).outputs.log.text).not.toContain(NEW);
  });

  test("a full store takes no note, but takes every key of an outcome", async () => {
    const runtime = systemRuntime(() => undefined);
    const store = await kind.full();
    onTestFinished(() => store.close());
    const cache = new Notes(store, runtime);
    await cache.write(["tool"], true, 60_000);
    expect(await cache.read(["tool"])).toEqual({ value: undefined });

    // The write's own record is new if an operator freed it before the answer came.
    const next = entryOn(store);
    const changes = [
      { key: "w:1", expected: undefined, next },
      { key: "f:1", expected: ANY, next },
    ];
    const event = {
      kind: "outcome",
      key: "w:1",
      attempt: { sentAt: store.now(), requestId: "K1", contentKey: "c1" },
    };
    await store.swap(changes, store.now() + 10_000, event);
    expect(await store.read(["w:1", "f:1"], store.now() + 10_000)).toMatchObject([next, next]);
  });
});
