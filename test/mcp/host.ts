import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { expect, onTestFinished } from "vitest";
import { CLI, serve } from "../support/process.ts";

/** The line in mcp.json. */
export const through = (store, command, flags = []) => [
  process.execPath,
  CLI,
  "mcp",
  "--store",
  store,
  ...flags,
  "--",
  ...command,
];

/** A host on the official SDK, which has listed the tools of a server: a command that it starts, or a URL. */
export async function host(target, { env = {}, capabilities = {} } = {}) {
  const transport =
    typeof target === "string"
      ? new StreamableHTTPClientTransport(new URL(target))
      : new StdioClientTransport({ command: target[0], args: target.slice(1), env, stderr: "pipe" });
  const output = { stderr: "" };
  transport.stderr?.on("data", (chunk) => {
    output.stderr += chunk;
  });
  const client = new Client({ name: "host", version: "1" }, { capabilities });
  onTestFinished(() => client.close());
  await client.connect(transport);
  const { tools } = await client.listTools();
  const call = (name, args = {}, options = {}) =>
    client.callTool({ name, arguments: args }, undefined, options);
  return { client, call, tools, output };
}

/** Starts the HTTP server that `commandFor` gives for a port, and returns its origin. */
export async function listening(commandFor) {
  const probe = createServer();
  await once(probe.listen(0, "127.0.0.1"), "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  const [program, ...args] = commandFor(String(port));
  const server = spawn(program, args, { stdio: "ignore" });
  const exited = once(server, "exit");
  const origin = `http://127.0.0.1:${port}`;
  onTestFinished(() => server.kill("SIGKILL") && exited);
  const answers = () =>
    fetch(origin).then(
      () => true,
      () => false,
    );
  await expect.poll(answers, { timeout: 50_000 }).toBe(true);
  return origin;
}

/** Starts such a server with the manual's command in front, and returns the URL for hosts. */
export async function behindServe(commandFor, flags = []) {
  const gate = await serve(["--upstream", await listening(commandFor), "--protocol", "mcp", ...flags]);
  return `${gate.url}/mcp`;
}

export const textOf = ({ content }) => content.map(({ text }) => text).join("\n");
export const verdictOf = ({ _meta }) =>
  _meta?.["writegate/reason"] ?? (_meta?.["writegate/replayed"] ? "replayed" : "ran");
