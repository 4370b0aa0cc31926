import { expect, onTestFinished, test, vi } from "vitest";
import { FormerRoutes } from "../../src/config/former-routes.ts";
import { parseSettings } from "../../src/config/parse.ts";
import { Registry } from "../../src/config/registry.ts";
import { Routes } from "../../src/config/routes.ts";
import { Engine } from "../../src/engine/engine.ts";
import { MemoryStore } from "../../src/store/memory.ts";
import { pending, quietRuntime, writeOf } from "../support/writes.ts";

const DAY = 86_400_000;

async function startGateway(store, settings) {
  const config = parseSettings({ upstream: "http://127.0.0.1", ...settings });
  const routes = new Routes(config);
  const log = { warnOnce: vi.fn(), warnRarely: vi.fn() };
  const former = new FormerRoutes(new Registry(store, quietRuntime()), config, routes, log);
  await former.start();
  return { former, route: routes.find("POST", "/a") };
}

test.each([
  ["10s", "a write in flight", 1],
  ["5m", "a write in flight", 1],
  ["5m", "no write", 0],
])(
  "two days after a gateway with the lease %s died with %s, %i of its settings are kept",
  async (lease, left, kept) => {
    // No timer fires, so the first gateway renews nothing, as if it had been killed.
    vi.useFakeTimers();
    onTestFinished(() => vi.useRealTimers());
    const store = new MemoryStore();
    const dead = await startGateway(store, { lease, defaults: { ignore: ["/sent_at"] } });
    if (left !== "no write") {
      const execute = pending();
      void new Engine(store, quietRuntime(), 10).run(writeOf({ policy: dead.route }), execute);
      await execute.started;
    }
    vi.setSystemTime(Date.now() + 2 * DAY);
    const { former, route } = await startGateway(store, {});
    expect(former.routesOf("POST", "/a", route)).toHaveLength(kept);
  },
);
