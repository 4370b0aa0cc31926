// An agent on the Vercel AI SDK, with a scripted model. It takes the same orders as the Python hosts.
import { AsyncLocalStorage } from "node:async_hooks";
import { existsSync, rmSync } from "node:fs";
import { createInterface } from "node:readline";
import { createMCPClient } from "@ai-sdk/mcp";
import { Experimental_StdioMCPTransport as StdioTransport } from "@ai-sdk/mcp/mcp-stdio";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { generateText } from "ai";
import { MockLanguageModelV3 } from "ai/test";

const TIMEOUT = 1000;

async function byTheGuide(url) {
  // The guide begins.
  const callId = new AsyncLocalStorage();
  const transport = new StreamableHTTPClientTransport(new URL(url));
  const send = transport.send.bind(transport);
  transport.send = (message, options) => {
    if (message.method === "tools/call") message.params._meta = { "writegate/request_id": callId.getStore() };
    return send(message, options);
  };
  const client = await createMCPClient({ transport });
  const all = await client.tools();
  const tools = {};
  for (const name of ["refund", "writegate_allow"])
    tools[name] = {
      ...all[name],
      needsApproval: name === "writegate_allow",
      execute: (args, call) => callId.run(call.toolCallId, () => all[name].execute(args, call)),
    };
  // The guide ends.
  return { client, tools };
}

/**
 * The SDK opens its event stream while it initialises, and takes a session id from any answer. Python's server refuses
 * that stream under the id of a dead session, which replaces the real one if it comes second.
 */
async function fetchWithoutDeadSessions(url, init) {
  const response = await fetch(url, init);
  return response.ok || init.method !== "GET"
    ? response
    : new Response(response.body, { status: response.status });
}

async function connect(target) {
  const transport =
    typeof target === "string"
      ? { type: "http", url: target, fetch: fetchWithoutDeadSessions }
      : new StdioTransport({ command: target[0], args: target.slice(1) });
  const client = await createMCPClient({ transport });
  return { client, tools: await client.tools() };
}

function modelThatCalls(calls) {
  const content = calls.map(({ id, name, args }) => ({
    type: "tool-call",
    toolCallId: id,
    toolName: name,
    input: JSON.stringify(args),
  }));
  const usage = { inputTokens: {}, outputTokens: {} };
  const finishReason = { unified: calls.length > 0 ? "tool-calls" : "stop" };
  return new MockLanguageModelV3({ doGenerate: { content, finishReason, usage, warnings: [] } });
}

/** Runs one step of the agent, and returns what its model is shown next. A step that times out ends with an error. */
async function step(calls, tools, timeout, approvals) {
  const messages = [{ role: "user", content: "Go." }];
  const first = await generateText({ model: modelThatCalls(calls), tools, messages, timeout });
  messages.push(...first.response.messages);
  for (const { type, approvalId, toolCall } of first.content) {
    if (type !== "tool-approval-request") continue;
    approvals.push(toolCall.toolName);
    messages.push({
      role: "tool",
      content: [{ type: "tool-approval-response", approvalId, approved: true }],
    });
    messages.push(...(await generateText({ model: modelThatCalls([]), tools, messages })).response.messages);
  }
  return messages
    .flatMap(({ content }) => content)
    .filter(({ type }) => type === "tool-result")
    .map(({ output: { value } }) =>
      Array.isArray(value) ? value.map(({ text }) => text).join("\n") : value,
    );
}

for await (const line of createInterface(process.stdin)) {
  const { target, turns, hold, recipe } = JSON.parse(line);
  const { client, tools } = await (recipe ? byTheGuide(target) : connect(target));
  const [seen, approvals] = [[], []];
  for (const turn of turns) {
    if (turn === "release") {
      rmSync(hold);
      continue;
    }
    const ticket = seen
      .join(" ")
      .match(/[\da-f]{44}/g)
      ?.at(-1);
    const calls = JSON.parse(JSON.stringify(turn).replace("TICKET", ticket));
    const timeout = existsSync(hold) ? { stepMs: TIMEOUT } : undefined;
    seen.push(...(await step(calls, tools, timeout, approvals).catch((error) => [String(error)])));
  }
  await client.close();
  process.stdout.write(`${JSON.stringify({ seen, approvals, error: null })}\n`);
}
