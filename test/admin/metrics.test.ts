import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { expect, inject, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { sampleOf } from "../../src/admin/meter.ts";
import { parseSettings } from "../../src/config/parse.ts";
import { startLoneAdmin } from "../../src/gateway.ts";
import { Log } from "../../src/journal/log.ts";
import { ADMIN, adminAt } from "../support/admin.ts";
import { answers, startApi } from "../support/api.ts";
import { collector, guarded, newStore, startGateway } from "../support/gateway.ts";
import { hasRedis } from "../support/has-redis.ts";
import { linkTo } from "../support/link.ts";
import { ROOT } from "../support/process.ts";

const overviewOf = async ({ admin }) => (await admin.call("GET", "overview")).body;

test("requests are counted by route and verdict, for Prometheus and for the console", async () => {
  const { api, gate } = await guarded(
    {},
    { ...ADMIN, routes: [{ match: "POST /rows/:row" }, { match: "PUT /idle" }] },
  );
  for (const options of [{ id: "K1" }, { id: "K1" }, {}, {}, { token: "bob" }])
    await gate.post("/rows/1", { n: 1 }, options);
  await gate.post("/rows/2", "{oops");
  api.next(answers(500));
  await gate.post("/s3/orders/41/users/ann@example.com/?draft=1", { n: 1 });
  await gate.get("/rows/1");
  await gate.journal(7);

  const metrics = await gate.admin.metrics();
  expect(Object.entries(metrics).filter(([series]) => series.startsWith("writegate_requests"))).toEqual([
    ['writegate_requests_total{route="POST /rows/:row",verdict="forwarded"}', 1],
    ['writegate_requests_total{route="POST /rows/:row",verdict="replayed"}', 1],
    ['writegate_requests_total{route="POST /rows/:row",verdict="self_duplicate"}', 2],
    ['writegate_requests_total{route="POST /rows/:row",verdict="third_party_collision"}', 1],
    ['writegate_requests_total{route="POST /rows/:row",verdict="invalid_json"}', 1],
    ['writegate_requests_total{route="(unmatched)",verdict="forwarded"}', 1],
  ]);
  expect(metrics['writegate_request_duration_seconds_count{route="POST /rows/:row"}']).toBe(6);

  const { routes, timelines } = await overviewOf(gate);
  expect(routes).toMatchObject([
    { route: "POST /rows/:row", counts: { forwarded: 1, replayed: 1, duplicate: 2, collision: 1, other: 1 } },
    { route: "PUT /idle", mode: "enforce", counts: { forwarded: 0 } },
    { route: "POST /s3/orders/:id/users/:id", counts: { forwarded: 0, unknown: 1 } },
  ]);
  expect(timelines.map(({ steps }) => steps.reduce((sum, { duplicate }) => sum + duplicate, 0))).toEqual([
    2, 2, 2,
  ]);
});

test("callers' paths reach no label, and only so many rows of the console", async () => {
  const { api, gate } = await guarded({}, ADMIN);
  const word = (number) => `/private-${String(number).replace(/\d/g, (digit) => "ghijklmnop"[digit])}`;
  api.next(answers(404));
  await gate.post("/guess");
  await Promise.all(Array.from({ length: 110 }, (_, number) => gate.post(word(number))));
  await gate.journal(111);

  expect((await gate.admin.get("/metrics")).text).not.toContain("private");
  const { routes } = await overviewOf(gate);
  expect([routes.length, routes[0]]).toMatchObject([101, { route: "(other)", counts: { forwarded: 11 } }]);
});

test("tools are named, but only the first hundred that the API took", async () => {
  const config = parseSettings({ upstream: "http://127.0.0.1:1", ...newStore(), ...ADMIN });
  const { url, meter, close } = await startLoneAdmin(config, new Log(collector()), () => "ready");
  onTestFinished(close);
  const call = (operation, outcome) =>
    meter.count(
      sampleOf({ route: "POST /mcp", protocol: "mcp", operation, verdict: "forwarded", outcome, ms: 1 }),
    );
  call("guessed", "not-applied");
  call("x".repeat(129), "applied");
  call('say "hi"\n', "applied");
  for (let tool = 0; tool < 200; tool++) call(`tool_${tool}`, "applied");
  call("tool_0", "not-applied");

  const admin = adminAt(url);
  const metrics = await admin.metrics();
  const countOf = (action) =>
    metrics[
      `writegate_requests_total{route="POST /mcp",action=${JSON.stringify(action)},verdict="forwarded"}`
    ];
  expect(['say "hi"\n', "tool_0", "tool_98", "tool_99", "(other)"].map(countOf)).toEqual([
    1,
    2,
    1,
    undefined,
    103,
  ]);
  const { routes } = await overviewOf({ admin });
  expect([routes.length, routes[2]]).toMatchObject([101, { route: "POST /mcp", action: "tool_0" }]);
});

test("the example alerts, the dashboard and the manual name only metrics that exist", async () => {
  const { gate } = await guarded({}, ADMIN);
  const names = (await gate.admin.get("/metrics")).text.match(/(?<=^# TYPE )\w+/gm);
  const namesIn = (text) => [...new Set(text.replaceAll("_bucket", "").match(/writegate_\w+/g))];
  const { groups } = parse(readFileSync(`${ROOT}deploy/alerts.yml`, "utf8"));
  const alerted = namesIn(groups[0].rules.map(({ expr }) => expr).join());
  expect(alerted.toSorted()).toEqual(names.toSorted());
  const { panels } = JSON.parse(readFileSync(`${ROOT}deploy/grafana.json`, "utf8"));
  expect(namesIn(panels.map(({ targets }) => targets[0].expr).join()).toSorted()).toEqual(names.toSorted());
  expect(namesIn(readFileSync(`${ROOT}docs/admin.md`, "utf8")).toSorted()).toEqual(names.toSorted());
});

test.runIf(hasRedis)("a store that is cut off shows in readiness, the metrics and the API", async () => {
  const link = await linkTo(Number(new URL(inject("redisUrls").redis).port));
  const api = await startApi();
  const settings = {
    upstream: api.url,
    store: `redis://127.0.0.1:${link.port}?prefix=${randomUUID()}:`,
    ...ADMIN,
  };
  const [forwarding, refusing] = await Promise.all([
    startGateway({ ...settings, onStoreDown: "forward" }),
    startGateway(settings),
  ]);
  const { admin } = refusing;
  expect(await admin.metrics()).toMatchObject({
    writegate_store_errors_total: 0,
    writegate_unknown_writes: 0,
  });

  link.out = (_chunk, _deliver, client) => client.destroy();
  const [ready, alive, list, metrics, stillReady] = await Promise.all([
    admin.get("/readyz"),
    admin.get("/healthz"),
    admin.call("GET", "writes"),
    admin.metrics(),
    forwarding.admin.get("/readyz"),
    forwarding.post("/rows", {}),
  ]);
  expect([ready.status, alive.status, stillReady.status, list.body.reason]).toEqual([
    503,
    200,
    200,
    "store_unavailable",
  ]);
  expect([metrics.writegate_store_up, metrics.writegate_unknown_writes]).toEqual([0, undefined]);
  expect(metrics.writegate_store_errors_total).toBeGreaterThan(0);

  link.heal();
  await expect.poll(() => admin.get("/readyz")).toMatchObject({ status: 200 });
  expect(await admin.metrics()).toMatchObject({ writegate_store_up: 1, writegate_unknown_writes: 0 });
  expect((await forwarding.admin.metrics()).writegate_unguarded_requests_total).toBe(1);
});
