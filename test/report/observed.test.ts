import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { guardedShop } from "../mcp/peers.ts";
import { loaded, uncommented } from "../routes/load.ts";
import { held, json, resets } from "../support/api.ts";
import { guarded, newStore, received } from "../support/gateway.ts";
import { writegate } from "../support/process.ts";
import { scratch } from "../support/scratch.ts";
import { reported } from "./journal.ts";

/** An API with a guard of each kind: none at /refunds, a unique name at /spawn, an upsert at /tags. */
function shop() {
  const tables = new Map();
  const usually = ({ request, response, body }) => {
    const rows = tables.get(request.url) ?? tables.set(request.url, []).get(request.url);
    const row = `${request.headers.authorization} ${body}`;
    const known = rows.indexOf(row) + 1;
    if (known && request.url === "/spawn") return json(response, 409, { error: "name taken" });
    if (known && request.url === "/tags") return json(response, 200, { id: `tag_${known}` });
    const id = rows.push(row);
    json(response, 201, request.url === "/tags" ? { id: `tag_${id}` } : `{"id":${2n ** 63n + BigInt(id)}}`);
  };
  return { tables, usually };
}

async function traffic(gates) {
  const answers = [];
  const post = async (...args) =>
    answers.push({ path: args[0], ...(await gates[answers.length % gates.length].post(...args)) });
  for (let n = 1; n <= 8; n++) for (const _ of [1, 2]) await post("/spawn", { name: `w${n}` });
  for (const _ of [1, 2]) await post("/refunds", { order: 1 }, { id: "K1" });
  for (const _ of [1, 2]) await post("/refunds", { order: 2 });
  for (const _ of [1, 2]) await post("/tags", { name: "red" });
  for (const token of ["alice", "bob", "carol"]) await post("/polls/41/votes", { yes: true }, { token });
  await post("/polls/42/votes", "{yes}");
  for (const n of [1, 2]) await post(`/orders/${n}/pay`, {}, { id: `P${n}` });
  return answers;
}

test("two observing gateways show each guard, and the suggested settings do what they say", async () => {
  const before = shop();
  const { gate, another } = await guarded({}, { observe: true }, before);
  const gates = [gate, await another()];
  // An observing gateway judges beside the request, so each waits for the line of the one before it.
  const lines = () => gates.flatMap(({ outputs }) => outputs.journal.text.match(/\n/g) ?? []).length;
  const inStep = gates.map((each) => ({
    post: async (...args) => {
      const expected = lines() + 1;
      const answer = await each.post(...args);
      await expect.poll(lines, { interval: 2 }).toBe(expected);
      return answer;
    },
  }));
  await traffic(inStep);
  const [first, second] = gates.map(({ outputs }) => outputs.journal.text);
  const files = [scratch("second.gz", gzipSync(second)), scratch("first.jsonl", first)];
  const { code, stdout } = await writegate(["report", "--json", ...files]);

  expect(code).toBe(0);
  expect(stdout).toContain('{"route":"POST /spawn","writes":16,"duplicates":8,"guard":"incidental",');
  expect(stdout).toContain(
    '"pairs":[[9223372036854775809,9223372036854775810],[9223372036854775811,9223372036854775812]]',
  );
  const { routes, suggestedConfig } = JSON.parse(stdout);
  expect(routes).toMatchObject([
    { route: "POST /refunds", writes: 4, duplicates: 2, guard: "none", requestIdShare: 0.5 },
    { route: "POST /spawn", requestIdShare: 0, gapsMs: { count: 8 }, pairs: [] },
    { route: "POST /tags", duplicates: 1, guard: "idempotent" },
    { route: "POST /polls/:id/votes", writes: 4, duplicates: 0, collisions: 2, guard: "unobserved" },
    { route: "POST /orders/:id/pay", writes: 2, guard: "unobserved", requestIdShare: 1 },
  ]);
  expect(loaded(uncommented(suggestedConfig)).routes).toHaveLength(4);

  // The reader answers the questions about the polls with yes.
  const after = shop();
  const answered = parse(suggestedConfig.replace(/# (?=others|invalidJson)/g, ""));
  const enforcing = await guarded({ mode: "observe" }, { ...newStore(), ...answered }, after);
  const answers = await traffic([enforcing.gate]);
  const statuses = (start) =>
    answers.filter(({ path }) => path.startsWith(start)).map(({ status }) => status);
  expect([before, after].map(({ tables }) => tables.get("/refunds").length)).toEqual([4, 2]);
  expect(statuses("/polls")).toEqual([201, 201, 201, 201]);

  await enforcing.gate.journal(answers.length);
  const enforced = await reported(enforcing.gate.outputs.journal.text);
  expect(enforced.routes.map(({ guard }) => guard)).toEqual(Array(5).fill("unobserved"));
  expect(enforced.routes[0]).toMatchObject({ route: "POST /spawn", duplicates: 8, fates: { stopped: 8 } });
});

test("a duplicate whose line comes before its first's is still paired with it", async () => {
  const { api, gate } = await guarded({ wait: 0 }, { observe: true });
  const slow = held();
  api.next(slow);
  const first = gate.post("/refunds", { order: 1 }, { id: "K1" });
  await received(api, 1);
  await gate.post("/refunds", { order: 1 }, { id: "K1" });
  await gate.journal(1);
  slow.release();
  await first;
  expect((await gate.journal(2)).map(({ verdict }) => verdict)).toEqual(["in_progress", "forwarded"]);
  expect((await reported(gate.outputs.journal.text)).routes).toMatchObject([
    { guard: "none", pairs: [[1, 2]], gapsMs: { count: 1 } },
  ]);
});

test("an unknown write counts once, however often it is retried", async () => {
  const { api, gate } = await guarded();
  api.next(resets);
  for (const _ of [1, 2, 3]) await gate.post("/refunds", { order: 1 });
  await gate.journal(3);
  expect((await reported(gate.outputs.journal.text)).routes).toMatchObject([
    { writes: 3, duplicates: 2, unknowns: 1, guard: "unobserved" },
  ]);
});

test("an MCP server's doubled tool is named, and its suggested options stop the double and only that", async () => {
  const refunds = async (options) => {
    const { shop, gate, connect } = await guardedShop({ sessions: true }, options);
    for (const [at, token] of ["alice", "alice", "bob", "carol"].entries()) {
      await (await connect(gate, { token })).call("refund", { order: 41 }, at < 2 ? { id: "K1" } : {});
      await gate.journal(at + 1);
    }
    return { made: shop.refunds.length, ...(await reported(gate.outputs.journal.text)) };
  };
  const observed = await refunds({ mode: "observe" });
  expect(observed).toMatchObject({
    made: 4,
    routes: [{ route: "POST /mcp refund", guard: "none", pairs: [["re_1", "re_2"]] }],
  });
  const { routes } = parse(observed.suggestedConfig);
  expect(await refunds({ mode: "observe", preset: undefined, ...routes[0] })).toMatchObject({
    made: 3,
    routes: [{ guard: "unobserved", fates: { stopped: 1 } }],
  });
});
