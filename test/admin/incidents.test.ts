import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { expect, test } from "vitest";
import { incidentsIn } from "../../src/admin/incidents.ts";
import { exactOrPastTime } from "../../src/admin/moments.ts";
import { ADMIN, TOKEN } from "../support/admin.ts";
import { answers, held, resets } from "../support/api.ts";
import { guarded, received } from "../support/gateway.ts";
import { writegate } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";
import { routeWith } from "../support/writes.ts";

async function withOutage(more = {}) {
  const routes = [{ match: "POST /orders/:order/pay" }];
  const rig = await guarded({}, { ...ADMIN, routes, ...more }, { usually: answers(503) });
  const { api, gate } = rig;
  const env = { ...process.env, WRITEGATE_ADMIN_TOKEN: TOKEN, WRITEGATE_ADMIN_LISTEN: gate.admin.url };
  const writes = (...args) => writegate(["writes", ...args], { env });
  const pay = (order) => gate.post(`/orders/${order}/pay`, { order }, { id: `P${order}` });
  for (const order of [1, 2, 3]) await pay(order);
  api.next(resets);
  await pay(4);
  for (const user of [10_001, 10_002]) await gate.post(`/users/${user}/mail`, { user }, { id: `M${user}` });
  const unknown = async () =>
    (await gate.admin.list({ outcome: "unknown" })).map((write) => write.request_id);
  return { ...rig, writes, pay, unknown };
}

test.each([
  ["2026-03-01T09:30:00.250Z", "2026-03-01T09:30:00.250Z"],
  [" 2026-03-01 09:30\r\n", "2026-03-01T09:30:00.000Z"],
  ["2026-03-01t09:30:05+0200", "2026-03-01T07:30:05.000Z"],
  ["2026-03-01", "2026-03-01T00:00:00.000Z"],
  ["2026-02-30", undefined],
  ["2026-03-01T25:00", undefined],
  ["2", undefined],
  ["yesterday", undefined],
])("the time %j is %s", (typed, iso) => {
  const { data } = exactOrPastTime.safeParse(typed);
  expect(data && new Date(data).toISOString()).toBe(iso);
});

test.each(["2h", " 2 H", "120m", "120 min", "2 hours ago", "-2h"])("%j is two hours ago", (typed) => {
  const before = Date.now();
  const moment = exactOrPastTime.parse(typed) + 7_200_000;
  expect(before <= moment && moment <= Date.now()).toBe(true);
});

test("a pause of over a minute ends an incident", async () => {
  const writes = [200, 141, 80, 79].map((second) => ({
    record: { route: "POST /a", sentAt: second * 1000 },
    failure: { layer: "network", cause: "ECONNRESET", since: second * 1000 },
  }));
  const { incidents } = await incidentsIn(
    { now: Date.now, list: async () => ({ writes }) },
    { of: () => routeWith() },
    {},
  );
  expect(incidents).toMatchObject([
    { count: 2, since: "1970-01-01T00:02:21.000Z", until: "1970-01-01T00:03:20.000Z" },
    { count: 2, since: "1970-01-01T00:01:19.000Z", until: "1970-01-01T00:01:20.000Z" },
  ]);
});

test("list groups unknown writes into one incident, and takes filters as they are typed", async () => {
  const { gate, writes } = await withOutage();
  const { stdout, stderr } = await writes("list");
  expect(stdout).toMatch(/^WRITE .*\n(w:.*\n){6}$/);
  expect(stderr).toMatch(
    / 6 .* http:\S+ +upstream: status 503, network: ECONNRESET\n +POST \/orders\/:order\/pay +4 writes\n/,
  );
  expect(stderr).toContain("6 unknown writes in 1 incident");
  expect(JSON.parse((await writes("list", "--incidents", "--json")).stdout)).toMatchObject([
    {
      count: 6,
      route: null,
      routes: [
        { name: "POST /orders/:order/pay", count: 4 },
        { name: "POST /users/:id/mail", count: 2 },
      ],
      causes: [
        { name: "upstream: status 503", count: 5 },
        { name: "network: ECONNRESET", count: 1 },
      ],
    },
  ]);

  const all = await gate.admin.list();
  const { sent_at } = all[2];
  const sent = (test) =>
    all
      .filter(test)
      .map((write) => write.request_id)
      .join();
  for (const [query, ids] of [
    [{ route: " post  /orders/:order/pay", cause: "503" }, "P3,P2,P1"],
    [{ route: "/orders/2/pay" }, "P2"],
    [{ route: "/users/:id/mail", since: "2h" }, "M10002,M10001"],
    [{ cause: "econnreset" }, "P4"],
    [{ cause: "50" }, ""],
    [{ upstream: "http://127.0.0.1:1" }, ""],
    [{ until: "1h" }, ""],
    [{ until: "9999-01-01", cause: "Network" }, "P4"],
    [{ since: sent_at }, sent((write) => write.sent_at >= sent_at)],
    [{ until: sent_at }, sent((write) => write.sent_at <= sent_at)],
  ])
    expect([query, (await gate.admin.list(query)).map((write) => write.request_id).join()]).toEqual([
      query,
      ids,
    ]);
  const page = (await gate.admin.call("GET", "writes?cause=503&limit=3")).body;
  expect(await gate.admin.list({ cause: "503", cursor: page.next })).toEqual(all.slice(4));
  expect(JSON.parse((await writes("list", "--json", "--since", "2 h", "--cause", "network")).stdout)).toEqual(
    [all[2]],
  );
});

test("resolve --all only shows, and the command that it prints settles what was shown and no more", async () => {
  const { api, gate, writes, pay, unknown } = await withOutage();
  const slow = held(answers(503));
  api.next(slow);
  const inFlight = pay(5);
  await received(api, 7);
  const shown = await writes(
    "resolve",
    "--all",
    "--not-applied",
    "--route",
    "/orders/:order/pay",
    "--cause",
    "503",
  );
  expect(shown.stdout).toContain("3 unknown writes in 1 incident. Nothing was changed.");
  expect(await unknown()).toHaveLength(6);

  slow.release();
  await inFlight;
  await pay(6);
  const command = /writegate writes (.*)/.exec(shown.stdout)[1].split(" ");
  expect(await writes(...command)).toMatchObject({
    code: 0,
    stdout: "Settled 3 writes as not applied.\n",
    stderr: expect.stringContaining("Left 2 writes"),
  });
  expect(await unknown()).toEqual(["P6", "P5", "M10002", "M10001", "P4"]);
  const rulings = (await gate.journal(11)).filter(({ verdict }) => verdict === "resolved");
  expect(rulings.map((line) => `${line.request_id} ${line.outcome}`).sort()).toEqual(
    [1, 2, 3].map((order) => `P${order} not-applied`),
  );

  await pay(1);
  expect((await writes(...command)).stdout).toContain("Settled 0 writes");
  expect((await writes("resolve", "--all", "--not-applied", "--yes")).stdout).toContain("Settled 5 writes");
  expect(await unknown()).toEqual(["P1"]);
});

test("a command that is repeated does not free the retry, whatever names the write", async () => {
  const { gate, writes } = await withOutage();
  const send = () => gate.post("/rows", { row: 1 });
  const key = (await send()).headers["content-key"];
  expect((await writes("resolve", key, "--not-applied")).code).toBe(0);
  await send();
  for (const again of [
    ["resolve", key, "--not-applied"],
    ["forget", key],
  ])
    expect(await writes(...again)).toMatchObject({ code: 1, stderr: expect.stringContaining("--sent-at") });
  const [, sentAt] = (await writes("list", "--find", key)).stdout.split("\n")[1].split(/ +/);
  expect((await writes("forget", key, "--sent-at", sentAt)).code).toBe(0);
});

test("a wrong filter or flag gets its cause, and settles nothing", async () => {
  const { writes, unknown } = await withOutage();
  const cases = [
    ["resolve --all --not-applied --yes --since yesterday", "--since: use how long ago"],
    ["resolve --all --not-applied --yes --since 1h --until 2h", "not later than until"],
    ["resolve --all --not-applied --yes --route=", "--route: use a route"],
    ["resolve --all --yes", "either --applied or --not-applied"],
    ["resolve --all --applied --id 1 --yes", "resolve --all takes no --id"],
    ["resolve P1 --all --not-applied --yes", "not both"],
    ["resolve P1 --not-applied --cause 503", "resolve takes no --cause"],
    ["resolve P1 --not-applied --sent-at 2h", "--sent-at: use the time as it was shown"],
  ];
  expect(await Promise.all(cases.map(([line]) => writes(...line.split(" "))))).toEqual(
    cases.map(([, says]) => ({ code: 2, stdout: "", stderr: expect.stringContaining(says) })),
  );
  expect(await unknown()).toHaveLength(6);
});

test("--store rules with no listener, and journals beside the store if a journal is there", async () => {
  const store = scratch("writes.db");
  const { api, gate, another } = await withOutage({ store });
  await gate.close();
  const writes = (...args) => writegate(["writes", ...args, "--store", store]);
  expect((await writes("show", "P1")).stdout).toMatch(/\ncause +status 503\n/);
  const printed = await writes("resolve", "P1", "--applied", "--id", "9007199254740993");
  expect(printed.stderr).toMatch(/^\{.*"verdict":"resolved".*"id":9007199254740993\}\n$/);
  expect(existsSync(`${store}.journal`)).toBe(false);

  writeFileSync(`${store}.journal`, "{}\n");
  expect(await writes("forget", "P2")).toMatchObject({ code: 0, stderr: "" });
  const config = scratch("gate.json", JSON.stringify({ store, admin: { listen: 9090 } }));
  const all = await writegate(["writes", "resolve", "--all", "--not-applied", "--yes", "--config", config]);
  expect(all).toEqual({ code: 0, stdout: "Settled 4 writes as not applied.\n", stderr: "" });
  const lines = readFileSync(`${store}.journal`, "utf8").trim().split("\n");
  expect(lines.map((line) => JSON.parse(line).verdict)).toEqual([
    undefined,
    "forgotten",
    ...Array(4).fill("resolved"),
  ]);

  const retry = await (await another()).post("/orders/1/pay", { order: 1 }, { id: "P1" });
  expect([retry.text, api.writes.length]).toEqual([expect.stringContaining("9007199254740993"), 6]);
});

test("--store selects by tool, and journals the protocol without being given the settings", async () => {
  const { gate, settings } = await guarded({ protocol: "mcp" }, {}, { usually: resets });
  for (const name of ["pay", "mail"])
    await gate.post("/rpc", { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, arguments: {} } });
  const line = "writes resolve --all --applied --route pay --yes --store";
  const { stderr } = await writegate([...line.split(" "), settings.store]);
  expect(JSON.parse(stderr)).toMatchObject({ operation: "pay", protocol: "mcp", outcome: "applied" });
});

test("--store makes no store", async () => {
  const [missing, empty] = [scratch("missing/writes.db"), scratch("empty.db")];
  writeFileSync(empty, "");
  for (const store of [missing, empty])
    expect(await writegate(["writes", "list", "--store", store])).toMatchObject({
      code: 1,
      stderr: `writegate: there is no store at ${store}\n`,
    });
  expect([existsSync(dirname(missing)), readFileSync(empty, "utf8")]).toEqual([false, ""]);
});
