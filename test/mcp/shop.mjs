// A stdio server on the official SDK, with no guard of its own. Its state is the files in the folder that it is given.
import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { InMemoryTaskStore } from "@modelcontextprotocol/sdk/experimental/tasks/index.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";

const path = (name) => join(process.argv[2], name);
const rows = () =>
  existsSync(path("rows")) ? readFileSync(path("rows"), "utf8").trim().split("\n").map(JSON.parse) : [];
const text = (value, more) => ({ content: [{ type: "text", text: value }], ...more });

function commit(row) {
  const id = `r${rows().length + 1}`;
  appendFileSync(path("rows"), `${JSON.stringify({ id, ...row })}\n`);
  return id;
}

/** Waits for as long as the test keeps the file `hold`. */
async function hold(signal) {
  while (existsSync(path("hold")) && !signal.aborted) await sleep(10);
  if (signal.aborted) appendFileSync(path("aborted"), "x");
}

const capabilities = { logging: {}, tasks: { cancel: {}, requests: { tools: { call: {} } } } };
const server = new McpServer(
  { name: "shop", version: "1" },
  { capabilities, taskStore: new InMemoryTaskStore() },
);
const order = { inputSchema: { order: z.number() } };

server.registerTool(
  "refund",
  { inputSchema: { order: z.number(), reason: z.string().optional() } },
  async (args, { signal }) => {
    const id = commit(args);
    await hold(signal);
    return text(`Refunded: ${id}`);
  },
);
for (const [name, schema] of [
  ["open", z.looseObject],
  ["closed", z.object],
])
  server.registerTool(name, { ...order, outputSchema: schema({ id: z.string() }) }, (args) => {
    const id = commit(args);
    return text(`Made ${id}`, { structuredContent: { id } });
  });
server.registerTool("subscribe", { inputSchema: { agent: z.number() } }, (args) => {
  if (!existsSync(path("down"))) commit(args);
  return text("Provisioning failed. Try again.", { isError: true });
});
server.registerTool(
  "list_instances",
  { inputSchema: { agent: z.number(), since: z.iso.datetime() }, annotations: { readOnlyHint: true } },
  ({ agent }) => text(JSON.stringify({ items: rows().filter((row) => row.agent === agent) })),
);
server.registerTool("move", { ...order, annotations: { openWorldHint: false } }, () =>
  text("No such folder", { isError: true }),
);
server.registerTool("mkdir", { annotations: { idempotentHint: true } }, () =>
  text("Made", { isError: existsSync(path("down")) }),
);
server.registerTool("stubborn", {}, () => {
  process.on("SIGTERM", () => undefined);
  setInterval(() => undefined, 1000);
  writeFileSync(path("pid"), String(process.pid));
  return new Promise(() => undefined);
});
server.registerTool("count", { annotations: { readOnlyHint: true } }, () => text(String(rows().length)));
server.registerTool("crash", order, (args) => commit(args) && process.exit(7));
server.registerTool("wipe", {}, async () => {
  const { action } = await server.server.elicitInput({
    message: "Sure?",
    requestedSchema: { type: "object", properties: {} },
  });
  return action === "accept" ? text(`Wiped: ${commit({})}`) : text("Nothing was wiped", { isError: true });
});
server.registerTool("refund_with_receipt", order, async (args) => {
  const id = commit(args);
  await server.server.elicitInput({
    message: "A receipt?",
    requestedSchema: { type: "object", properties: {} },
  });
  return text(`Refunded: ${id}`);
});
server.registerTool("chatty", {}, async ({ _meta, sendNotification }) => {
  await sendNotification({
    method: "notifications/progress",
    params: { progressToken: _meta.progressToken, progress: 1 },
  });
  await server.sendLoggingMessage({ level: "info", data: "working" });
  process.stderr.write("a line of the server's\n");
  return text((await server.server.listRoots()).roots[0].uri);
});
server.experimental.tasks.registerToolTask(
  "export",
  { inputSchema: { order: z.number(), note: z.string().optional() } },
  {
    async createTask(args, { taskStore }) {
      const id = commit(args);
      const task = await taskStore.createTask({ ttl: null, pollInterval: 10 });
      const isError = existsSync(path("down"));
      void hold({})
        .then(() =>
          taskStore.storeTaskResult(
            task.taskId,
            "completed",
            text(isError ? "The disk is full" : `Exported: ${id}`, { isError }),
          ),
        )
        .catch(() => undefined);
      return { task };
    },
    getTask: (_args, { taskId, taskStore }) => taskStore.getTask(taskId),
    getTaskResult: (_args, { taskId, taskStore }) => taskStore.getTaskResult(taskId),
  },
);
await server.connect(new StdioServerTransport());
