import { gzipSync } from "node:zlib";
import { answers, hangs, resets } from "../support/api.ts";

// The writes in the pinned stores. Each folder of stores is named after the release that wrote it, and is never written
// again. So a request here must not change, and a setting may change only where the same thing gets another spelling.

const CENTURY = "36500d";

export const SETTINGS = {
  defaults: { window: CENTURY, unknownWindow: CENTURY, retention: CENTURY, unknownRetention: CENTURY },
  routes: [
    { match: "POST /tickets", newRequestId: "duplicate" },
    { match: "POST /graphql", protocol: "graphql" },
    { match: "POST /mcp", protocol: "mcp", preset: "strict" },
  ],
};

export const BYTES = Buffer.from([0x00, 0x0a, 0xff, 0xfe, 0x0a, 0x0d, 0x80, 0x00]);

const rpc = (method, params) => ({ jsonrpc: "2.0", id: 1, method, params });
const returns = (result) => answers(200, { jsonrpc: "2.0", id: 1, result });

/**
 * In the order of sending. `api` is what the API did, `apiId` the JSON text of its id, and `attempts` the
 * number of requests that the release saw, where that is more than one.
 */
export const WRITES = {
  plain: {
    request: { path: "/orders", body: { item: "tea", note: null, size: "é" }, id: "K-plain" },
    api: answers(201, { id: "ord_1" }, { Location: "/orders/ord_1", ETag: '"v1"', "Set-Cookie": "seen=1" }),
    apiId: '"ord_1"',
  },
  minted: {
    request: { path: "/orders", body: { item: "coffee" } },
    api: answers(201, { id: "ord_2" }),
    apiId: '"ord_2"',
  },
  bigId: {
    request: { path: "/posts", body: { text: "hello" }, id: "K-big" },
    api: answers(201, '{"id":9007199254740993}'),
    apiId: "9007199254740993",
  },
  gzip: {
    request: { path: "/reports", body: { month: 5 }, id: "K-gzip", headers: { "accept-encoding": "gzip" } },
    api: answers(201, gzipSync('{"id":"rep_1","rows":3}'), { "Content-Encoding": "gzip" }),
    apiId: '"rep_1"',
  },
  binary: {
    request: { path: "/labels", body: { parcel: 7 }, id: "K-binary" },
    api: answers(200, BYTES, { "Content-Type": "application/octet-stream" }),
  },
  anonymous: {
    request: { path: "/signups", body: { name: "Ann" }, id: "K-anonymous", token: null },
    api: answers(201, { id: "sig_1" }),
    apiId: '"sig_1"',
  },
  cookie: {
    request: { path: "/carts", body: { sku: 3 }, id: "K-cookie", token: null, headers: { cookie: "sid=c1" } },
    api: answers(201, { id: "cart_1" }),
    apiId: '"cart_1"',
  },
  tenant: {
    request: { path: "/invoices", body: { total: 12 }, id: "K-tenant", headers: { "x-tenant-id": "acme" } },
    api: answers(201, { id: "inv_1" }),
    apiId: '"inv_1"',
  },
  patchOn: {
    request: { method: "PATCH", path: "/lamps/a%40b", body: { on: true }, id: "K-on" },
    api: answers(200, { on: true }),
    undone: true,
  },
  patchOff: {
    request: { method: "PATCH", path: "/lamps/a%40b", body: { on: false, timer: null }, id: "K-off" },
    api: answers(200, { on: false }),
  },
  query: {
    request: { path: "/exports?to=b%20c&format=csv", body: { year: 2020 }, id: "K-query" },
    api: answers(202, { id: "exp_1" }),
    apiId: '"exp_1"',
  },
  form: {
    request: {
      path: "/charges",
      body: "currency=eur&amount=500&note=a+b",
      id: "K-form",
      headers: { "content-type": "application/x-www-form-urlencoded" },
    },
    api: answers(200, { id: "ch_1" }),
    apiId: '"ch_1"',
  },
  ifMatch: {
    request: { path: "/docs/1/publish", body: { to: "all" }, id: "K-match", headers: { "if-match": '"v7"' } },
    api: answers(200, { id: "pub_1" }),
    apiId: '"pub_1"',
  },
  retried: {
    request: { path: "/payments", body: { amount: 30 }, id: "K-retried" },
    api: answers(201, { id: "pay_1" }),
    apiId: '"pay_1"',
    attempts: 3,
  },
  aliased: {
    request: { path: "/tickets", body: { title: "No light" }, id: "K-first" },
    api: answers(201, { id: "tic_1" }),
    apiId: '"tic_1"',
    attempts: 2,
    alias: "K-second",
  },
  confirmed: {
    request: { path: "/payouts", body: { amount: 40 }, id: "K-confirmed" },
    api: answers(503),
    apiId: '"out_1"',
    confirmed: true,
  },
  failed: {
    request: { path: "/transfers", body: { amount: 1 }, id: "K-failed" },
    api: answers(500),
    unknown: true,
  },
  reset: {
    request: { path: "/transfers", body: { amount: 2 }, id: "K-reset" },
    api: resets,
    unknown: true,
  },
  mutation: {
    request: {
      path: "/graphql",
      body: { query: "mutation Pay($n: Int!) { refund(order: $n) { id } }", variables: { n: 41 } },
      id: "K-mutation",
    },
    api: answers(200, { data: { refund: { id: "re_1" } } }),
    apiId: '"re_1"',
  },
  tool: {
    request: {
      path: "/mcp",
      body: rpc("tools/call", { name: "book", arguments: { seat: 4 } }),
      id: "K-tool",
    },
    api: returns({ content: [{ type: "text", text: "Booked" }], structuredContent: { id: "bk_1" } }),
    apiId: '"bk_1"',
  },
  toolError: {
    request: {
      path: "/mcp",
      body: rpc("tools/call", { name: "book", arguments: { seat: 5 } }),
      id: "K-error",
    },
    api: returns({ content: [{ type: "text", text: "Oops" }], isError: true }),
    unknown: true,
  },
  // Last, because a gateway that ran after it might move it out of its pending set.
  killed: {
    request: { path: "/transfers", body: { amount: 3 }, id: "K-killed" },
    api: hangs,
    unknown: true,
  },
};

/** Its hints last for only 30 days. So `book` is a tool that is treated alike with and without them. */
export const TOOL_LIST = {
  request: { path: "/mcp", body: rpc("tools/list", {}) },
  api: returns({ tools: [{ name: "book" }, { name: "search", annotations: { readOnlyHint: true } }] }),
};

export function send(gate, { request }, changes = {}) {
  const { method = "POST", path, body, ...options } = { ...request, ...changes };
  return gate.send(method, path, body, options);
}

const SECRET = { id: "key_1", secret: "s3cr3t-0123456789abcdef" };

/** The first release could not store what follows. Later ones have it in the stores whose names end in -later. */
export const LATER_WRITES = {
  sealedByCaller: {
    request: { path: "/api-keys", body: { name: "a" }, id: "K-sealed" },
    api: answers(201, SECRET),
  },
  sealedByRequest: {
    request: { path: "/api-keys", body: { name: "b" }, id: "K-guest", token: null },
    api: answers(201, SECRET),
  },
  sessionCookie: {
    request: {
      path: "/notes",
      body: { n: 1 },
      id: "K-session",
      headers: { cookie: "sid=abcdef0123456789abcdef" },
    },
    api: answers(201, { id: "note_1" }),
  },
};

export const FUNCTIONS = {
  byId: [
    { operation: "refund", input: { order: 41, note: null }, requestId: "job-41", caller: "ann" },
    { id: "re_41" },
  ],
  byContent: [{ operation: "send mail", input: { to: "ops", cc: null } }, "sent"],
  bytes: [{ operation: "upload", input: BYTES, requestId: 7 }, undefined],
  sealed: [{ operation: "rotate", input: "db", requestId: "job-42" }, SECRET],
  failed: [{ operation: "refund", input: { order: 42 }, requestId: "job-43" }, new Error("no receipt")],
};

/** A stdio server that needs no file. It fails each call of `subscribe`. */
export const STDIO_SERVER = [
  "node",
  "-e",
  `require("readline").createInterface(process.stdin).on("line", (line) => {
    const { id, params } = JSON.parse(line);
    const result = { content: [{ type: "text", text: "Ran " + params.name }], isError: params.name === "subscribe" };
    console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
  })`,
];
export const STDIO_CALLS = ["refund", "subscribe"].map((name, id) => ({
  ...rpc("tools/call", { name, arguments: { n: 1 } }),
  id,
}));
export const STDIO_SETTINGS = { preset: "strict", defaults: SETTINGS.defaults };

/** The usual store of `writegate mcp` holds the same calls, made with no preset. Only 6b7177b has pinned it. */
export const USUAL_MCP_SETTINGS = { defaults: SETTINGS.defaults };

/** The writes of a route with receipts, in the order of sending. Only 6b7177b has pinned them. */
export const RECEIPT_WRITES = {
  answered: { request: { path: "/credits", body: { cents: 1 }, id: "R-answered" } },
  found: { request: { path: "/credits", body: { cents: 2 }, id: "R-found" } },
  voided: { request: { path: "/credits", body: { cents: 3 }, id: "R-voided" } },
  // Its gateway was killed after the commit, so only the table shows that it was applied.
  orphaned: { request: { path: "/credits", body: { cents: 4 }, id: "R-orphaned" } },
};

export const receiptSettings = (receipts) => ({
  defaults: SETTINGS.defaults,
  routes: [{ match: "POST /credits", receipts }],
});
