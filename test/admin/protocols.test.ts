import { expect, test } from "vitest";
import { ADMIN } from "../support/admin.ts";
import { resets } from "../support/api.ts";
import { guarded } from "../support/gateway.ts";

test.each([
  ["mcp", { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "pay", arguments: { n: 1 } } }],
  ["graphql", { query: "mutation { pay(n: 1) { id } }" }],
])("under protocol: %s, operators see the action's name, and can settle it", async (protocol, body) => {
  const { api, gate } = await guarded({}, { ...ADMIN, routes: [{ match: "POST /rpc", protocol }] });
  api.next(resets);
  await gate.post("/rpc", body);
  const [write] = await gate.admin.list({ outcome: "unknown" });
  expect(write).toMatchObject({ operation: "pay", resource: "/rpc" });

  await gate.admin.resolve(write, { outcome: "applied", id: "po_1" });
  expect([(await gate.post("/rpc", body)).text, api.writes.length]).toEqual([
    expect.stringContaining("po_1"),
    1,
  ]);
  expect((await gate.journal(3))[1]).toMatchObject({ verdict: "resolved", operation: "pay", protocol });
  expect(await gate.admin.metrics()).toMatchObject({
    'writegate_requests_total{route="POST /rpc",action="pay",verdict="upstream_lost"}': 1,
  });
  expect((await gate.admin.call("GET", "overview")).body.routes.at(-1)).toMatchObject({ action: "pay" });
  expect((await gate.admin.call("POST", "compare", { resource: "/rpc", a: "", b: "" })).status).toBe(400);
});
