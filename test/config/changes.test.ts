import { expect, test } from "vitest";
import { checkChange } from "../../src/config/changes.ts";
import { checkMovedRoutes } from "../../src/config/moved-routes.ts";
import { parseSettings } from "../../src/config/parse.ts";
import { Routes } from "../../src/config/routes.ts";
import { MemoryStore } from "../../src/store/memory.ts";

async function change(...both) {
  const [before, after] = both.map((settings) =>
    parseSettings({ upstream: "http://a.example", ...settings }),
  );
  checkChange(before, after);
  await checkMovedRoutes(new MemoryStore(), new Routes(before), new Routes(after));
}

const route = (options, match = "POST /a") => ({ routes: [{ match, ...options }] });
const jwt = (options) => ({ defaults: { caller: { jwt: { jwks: "https://id.example/keys", ...options } } } });
const upstream = "http://b.example";
const [OLD_KEY, NEW_KEY] = ["0123456789abcdef", "fedcba9876543210"];

test.each([
  [{}, { listen: 9000 }, "listen: a change needs a restart"],
  [{}, { workers: 2 }, "workers: a change needs a restart"],
  [{ store: "redis://a" }, { store: "redis://:pw@a" }, "store: a change needs a restart"],
  [{}, { tls: { cert: "c", key: "k" } }, "tls: a change needs a restart"],
  [{ storeKey: OLD_KEY }, { storeKey: NEW_KEY }, "Keep the old key in formerStoreKeys"],
  [{ storeKey: OLD_KEY }, {}, "Keep the old key in formerStoreKeys"],
  [{}, { admin: { listen: 9090, token: "t" } }, "admin.listen: a change needs a restart"],
  [{ api: "shop" }, { api: "bank" }, "api: after"],
  [{}, { secrets: { names: ["pin"] } }, "secrets.names: after"],
  [route({ upstream }), route({ upstream: "http://c.example" }), "POST /a: upstream: after"],
  [route({ upstream }), { ...route({ upstream }), upstream }, "POST /a: upstream: after"],
])("%j cannot become %j", async (before, after, reason) => {
  await expect(change(before, after)).rejects.toThrow(reason);
});

test.each([
  [{ store: "redis://a" }, { store: "redis://a", upstream, preset: "transparent", lease: "1s" }],
  [{ tls: { cert: "c", key: "k" } }, { tls: { cert: "d", key: "l" } }],
  [jwt({}), jwt({ jwks: "https://id.example/other", audience: "shop" })],
  [route({ tenantHeaders: ["A", "B"] }), route({ tenantHeaders: ["b", "a"], ignore: ["/note"] })],
  [route({}), route({ upstream: "http://a.example/" })],
  [{}, { storeKey: NEW_KEY }],
  [{ storeKey: OLD_KEY }, { storeKey: NEW_KEY, formerStoreKeys: [OLD_KEY] }],
  [{ admin: { listen: 9090, token: "t" } }, { admin: { listen: 9090, tokens: { ann: "a" } } }],
  [route({}, "GET /a"), route({ upstream }, "GET /a")],
  [{}, route({ upstream })],
  [route({}), { ...route({}), defaults: { caller: "shared" } }],
  [jwt({}), jwt({ claim: "oid" })],
  [route({}), route({ tenantHeaders: ["X-Shop"] })],
])("%j can become %j", async (before, after) => {
  await expect(change(before, after)).resolves.toBeUndefined();
});
