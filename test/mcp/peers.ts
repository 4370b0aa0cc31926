import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import * as client2 from "@modelcontextprotocol/client";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import * as server2 from "@modelcontextprotocol/server";
import { onTestFinished } from "vitest";
import { z } from "zod";
import { newStore, startGateway } from "../support/gateway.ts";

// The official SDKs as server and as client: 1.x speaks 2025-11-25, and 2.x is pinned to 2026-07-28.

/** The tools, with no guard of their own. `shop.after` is what `refund` does once it has committed. */
function addTools(server, shop, contextOf) {
  const text = (value) => ({ content: [{ type: "text", text: value }] });
  const refund = {
    inputSchema: z.object({ order: z.number(), reason: z.string().optional() }),
    outputSchema: z.object({ id: z.string() }),
  };
  server.registerTool("refund", refund, async (args, raw) => {
    const id = `re_${shop.refunds.push(args)}`;
    return (await shop.after?.(contextOf(raw))) ?? { ...text(`Refunded: ${id}`), structuredContent: { id } };
  });
  const counts = () => text(String(++shop.reads));
  server.registerTool("balance", { annotations: { readOnlyHint: true } }, counts);
  server.registerTool("set_limit", { annotations: { idempotentHint: true } }, counts);
  server.registerTool("search", {}, counts);
  shop.more?.(server);
  return server;
}

const info = { name: "test", version: "1" };

function handler2025(shop, { sessions, json, eventStore }) {
  const open = new Map();
  const contextOf = ({ signal, _meta, sendNotification, closeSSEStream }) => ({
    signal,
    closeSSEStream,
    progress: (progress) =>
      sendNotification({
        method: "notifications/progress",
        params: { progressToken: _meta.progressToken, progress },
      }),
  });
  return async (request, response) => {
    let transport = open.get(request.headers["mcp-session-id"]);
    if (!transport) {
      transport = new StreamableHTTPServerTransport({
        sessionIdGenerator: sessions ? randomUUID : undefined,
        onsessioninitialized: (id) => void open.set(id, transport),
        enableJsonResponse: json,
        eventStore,
      });
      await addTools(new McpServer(info), shop, contextOf).connect(transport);
    }
    await transport.handleRequest(request, response);
  };
}

function handler2026(shop, { json }) {
  const contextOf = ({ mcpReq: { signal, _meta, notify } }) => ({
    signal,
    progress: (progress) =>
      notify({ method: "notifications/progress", params: { progressToken: _meta.progressToken, progress } }),
  });
  const quiet = { warn: () => undefined };
  const options = { responseMode: json ? "json" : "sse", logger: quiet };
  return toNodeHandler(
    server2.createMcpHandler(() => addTools(new server2.McpServer(info), shop, contextOf), options),
  );
}

/** A server of this kind, and a gateway in front of it with these route options. */
export async function guardedShop(kind, options = {}) {
  const shop = { refunds: [], reads: 0, methods: [] };
  const handler = (kind.modern ? handler2026 : handler2025)(shop, kind);
  const server = createServer((request, response) => {
    shop.methods.push(request.method);
    void handler(request, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const settings = {
    upstream: `http://127.0.0.1:${server.address().port}`,
    ...newStore(),
    routes: [{ match: "POST /mcp", protocol: "mcp", preset: "strict", ...options }],
  };
  const another = () => startGateway(settings);
  const gate = await another();
  return { shop, gate, another, connect: (to = gate, more = {}) => connect(kind, to, more) };
}

async function connect({ modern }, gate, { token = "alice", fetch = undefined }) {
  const Transport = modern ? client2.StreamableHTTPClientTransport : StreamableHTTPClientTransport;
  const transport = new Transport(new URL("/mcp", gate.url), {
    requestInit: { headers: { Authorization: `Bearer ${token}` } },
    fetch,
  });
  const client = modern
    ? new client2.Client(info, {
        versionNegotiation: { mode: { pin: "2026-07-28" } },
        capabilities: { elicitation: { form: {} } },
      })
    : new Client(info);
  await client.connect(transport);
  onTestFinished(() => client.close());
  const call = (name, args = {}, { id = undefined, ...options } = {}) => {
    const params = { name, arguments: args, ...(id && { _meta: { "writegate/request_id": id } }) };
    return modern ? client.callTool(params, options) : client.callTool(params, undefined, options);
  };
  return { client, transport, call };
}

/** Makes `refund` wait after its commit, and report whether it was told to stop. */
export function holdRefunds(shop, before = undefined) {
  const hold = { aborted: false };
  const released = new Promise((resolve) => Object.assign(hold, { release: resolve }));
  shop.after = async (context) => {
    await before?.(context);
    await released;
    hold.aborted ||= context.signal.aborted;
  };
  return hold;
}
