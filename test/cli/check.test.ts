import { randomUUID } from "node:crypto";
import { readdirSync } from "node:fs";
import { dirname } from "node:path";
import { describe, expect, inject, onTestFinished, test } from "vitest";
import { answers, startApi } from "../support/api.ts";
import { certificate } from "../support/certificate.ts";
import { guarded } from "../support/gateway.ts";
import { hasRedis } from "../support/has-redis.ts";
import { writegate } from "../support/process.ts";
import { RedisFarm } from "../support/redis-farm.ts";
import { scratch } from "../support/scratch.ts";

async function check(settings, flags = [], env = {}) {
  const file = scratch("settings.json", JSON.stringify(settings));
  const options = { cwd: dirname(file), env: { ...process.env, ...env } };
  const result = await writegate(["check", "--config", file, ...flags], options);
  return { ...result, lines: result.stdout.split("\n").slice(0, -1), files: readdirSync(dirname(file)) };
}

const like = (...patterns) => patterns.map((pattern) => expect.stringMatching(pattern));

test("check reaches the store, the API and the keys, and leaves nothing behind", async () => {
  const api = await startApi({ usually: answers(401) });
  const issuer = await startApi({ usually: answers(200, { keys: [{ kty: "EC" }] }) });
  const caller = { jwt: { jwks: `${issuer.url}/keys` } };
  const routes = ["POST /orders/:id", "POST /orders/search", "* /orders/*"].map((match) => ({
    match,
    caller,
  }));
  const env = { WRITEGATE_UPSTREAM: `${api.url}/v1`, WRITEGATE_STOR: "x" };
  expect(await check({ store: "new/gate.db", routes }, ["--observe"], env)).toMatchObject({
    code: 0,
    files: ["settings.json"],
    lines: like(
      /^ok +settings .*3 routes, observing$/,
      /^warning +settings +WRITEGATE_STOR is not a setting/,
      /^warning +settings +POST \/orders\/search is never reached, because POST \/orders\/:id/,
      /^ok +store .*gate\.db - it is not there yet/,
      /^ok +api .*401/,
      /^ok +jwks .*1 key$/,
    ),
  });
  expect([api.writes, api.reads.map(({ url }) => url)]).toEqual([[], ["/v1/"]]);
});

test("it runs beside a gateway, on its port and its store", async () => {
  const { gate, settings } = await guarded();
  await gate.post("/orders", { n: 1 });
  const { code, stdout } = await check({ ...settings, listen: new URL(gate.url).host });
  expect([code, stdout]).toEqual([0, expect.stringContaining("wrote, read and removed")]);
  expect((await gate.post("/orders", { n: 1 })).body.reason).toBe("self_duplicate");
});

test("each failure has its line", async () => {
  const api = await startApi({ tls: await certificate() });
  const issuer = await startApi({ usually: answers(404) });
  const settings = {
    upstream: api.url,
    store: "settings.json",
    defaults: { caller: { jwt: { jwks: `${issuer.url}/?token=t` } } },
  };
  expect(await check(settings)).toMatchObject({
    code: 1,
    lines: like(
      /^ok/,
      /^failed +store .*not a database/,
      /^failed +api .*upstreamCa/,
      /^failed +jwks +http:[^?]* - it answered 404$/,
    ),
  });
});

test("it shows an API the client certificate", async () => {
  const pair = await certificate();
  const api = await startApi({ tls: { ...pair, ca: pair.cert, requestCert: true } });
  const settings = { upstream: api.url, upstreamCa: pair.cert };
  expect((await check({ ...settings, upstreamTls: pair })).stdout).toMatch(/^ok +api/m);
  expect((await check(settings)).stdout).toMatch(/^failed +api/m);
});

test("a proxy's 503 is no API, and a full store is no store", async () => {
  const api = await startApi({ usually: answers(503) });
  expect((await check({ upstream: api.url, maxStoreSize: 1 })).lines).toEqual(
    like(/^ok/, /^failed +store .*maxStoreSize/, /^failed +api .*503/),
  );
});

test.each([
  [{ defaults: { windw: 0 } }, "Did you mean window?"],
  [{ tls: { cert: "missing.pem", key: "missing.pem" } }, "tls.cert: cannot read the file"],
  [{ tls: { cert: "-----BEGIN x", key: "-----BEGIN x" } }, "Give a certificate and its own key"],
  [
    { upstream: "https://127.0.0.1:1", upstreamTls: { cert: "-----BEGIN x", key: "-----BEGIN x" } },
    "upstreamTls: ",
  ],
])("%j is a wrong setting", async (settings, message) => {
  const result = await check({ upstream: "http://127.0.0.1:1", ...settings });
  expect(result).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining(message) });
});

describe.runIf(hasRedis)("on Redis", () => {
  test("it fails on eviction, a missing replica or a Redis that is down", async () => {
    const farm = new RedisFarm();
    onTestFinished(() => farm.stop());
    const [api, redis] = await Promise.all([startApi(), farm.server(["maxmemory-policy allkeys-lru"])]);
    const on = (store) => check({ upstream: api.url, store });

    const evicting = await on(redis.url);
    expect([evicting.code, evicting.stdout]).toEqual([
      1,
      expect.stringMatching(/failed +store .*noeviction/),
    ]);
    await redis.call("CONFIG", "SET", "maxmemory-policy", "noeviction");
    const well = await on(redis.url);
    expect([well.code, well.stdout]).toEqual([0, expect.stringMatching(/ok +store/)]);
    expect(await redis.call("DBSIZE")).toBe(0);
    expect((await on(`${redis.url}?replicas=1`)).stdout).toMatch(/failed +store .*0 of 1 replicas/);
    await redis.kill();
    const down = await on(redis.url.replace("//", "//gate:hunter2@"));
    expect([down.code, down.stdout]).toEqual([1, expect.stringMatching(/failed +store .*ECONNREFUSED/)]);
    expect(down.stdout + down.stderr).not.toContain("hunter2");
  });
});

test("check reaches each upstream once", async () => {
  const [api, billing] = await Promise.all([startApi(), startApi({ usually: answers(502) })]);
  const routes = ["* /charges/*", "* /refunds/*"].map((match) => ({ match, upstream: billing.url }));
  const { code, lines } = await check({ upstream: api.url, routes });
  expect([code, lines.slice(2)]).toEqual([
    1,
    like(`^ok +api +${api.url}`, `^failed +api +${billing.url}.*502`),
  ]);
});

test.each([
  ["the embedded store", undefined],
  ...(inject("redisUrls") ? [["Redis", `${inject("redisUrls").redis}?prefix=${randomUUID()}:`]] : []),
  ...(inject("postgresUrl") ? [["Postgres", `${inject("postgresUrl")}?schema=${randomUUID()}`]] : []),
])("on %s, check fails for a storeKey that cannot open the stored answers", async (_name, store) => {
  const [oldKey, storeKey] = ["0123456789abcdef", "fedcba9876543210"];
  const { api, gate, settings } = await guarded({}, { ...(store && { store }), storeKey: oldKey });
  await gate.post("/refunds", { order: 1 });
  const changed = { upstream: api.url, store: settings.store, storeKey };
  expect(await check(changed)).toMatchObject({ code: 1, stdout: expect.stringContaining("formerStoreKeys") });
  expect((await check({ ...changed, formerStoreKeys: [oldKey] })).code).toBe(0);
});
