import { randomUUID } from "node:crypto";
import { templateOf } from "../config/probe.ts";
import type { AnswerSettings } from "../config/route.ts";
import type { ProbeResult } from "../engine/outcome.ts";
import type { ToolFailure, WriteFacts } from "../engine/record.ts";
import { findingOf, valuesOf } from "../flow/finding.ts";
import type { Intent } from "../flow/intent.ts";
import type { ProbeParams } from "../flow/probe-params.ts";
import type { Log } from "../journal/log.ts";
import { isRecord, JsonDocument } from "../json/document.ts";
import type { RawMembers } from "../json/text.ts";
import { plainText, valueAt, withMembers, withNewMembers } from "../json/text.ts";
import type { Hints } from "./hints.ts";
import type { ToolRequest } from "./message.ts";
import { resultIn, taskIn } from "./response.ts";
import type { Parameter } from "./schema.ts";
import { failureOfTask } from "./tasks.ts";

/** Sends the server a request of the gateway's own, such as a probe, in the caller's session. Returns the response. */
export type Ask = (question: Question) => Promise<JsonDocument | undefined>;

export interface Question {
  readonly method: string;
  /** The name of the tool or the task. */
  readonly name: string;
  readonly params: RawMembers;
  /** The tool's input schema. Over HTTP, it says which arguments must also be sent as `Mcp-Param-` headers. */
  readonly parameters?: Parameter;
}

/**
 * Builds the JSON-RPC request for a call that the gateway itself makes to the server, such as a probe. Returns the
 * request's body, and its id as JSON text.
 */
export function requestFor(
  { method, params }: Question,
  { protocolMeta }: ToolRequest,
): { id: string; body: Buffer } {
  const id = `"writegate-${randomUUID()}"`;
  const members = withMembers("{}", { ...params, _meta: protocolMeta });
  return { id, body: Buffer.from(`{"jsonrpc":"2.0","id":${id},"method":"${method}","params":${members}}`) };
}

/** Calls the tool that the route names as its probe, to find out whether the first attempt was applied. */
export async function probeByTool(
  ask: Ask,
  hints: Hints,
  { operation: { route }, content }: Intent,
  first: WriteFacts,
  log: Log,
): Promise<ProbeResult> {
  const { tool: name = "", arguments: template = {} } = route.probe ?? {};
  const params = {
    name: JSON.stringify(name),
    arguments: argumentsFrom(template, valuesOf(content.probeParams as ProbeParams, first)),
  };
  const response = await ask({
    method: "tools/call",
    name,
    params,
    parameters: (await hints.of(name))?.parameters,
  });
  return findingOf({ documents: documentsIn(response), whole: true, got: `the tool ${name}` }, route, log);
}

/**
 * Asks the server about the task in an earlier call's stored answer. Returns the task's failure, or undefined if it has
 * not failed or the answer holds no task.
 */
export async function failureOfStored(
  ask: Ask,
  stored: JsonDocument,
  route: AnswerSettings,
): Promise<ToolFailure | undefined> {
  const taskId = taskIn(resultIn(stored))?.taskId;
  if (typeof taskId !== "string") return undefined;
  const response = await ask({
    method: "tasks/get",
    name: taskId,
    params: { taskId: JSON.stringify(taskId) },
  });
  const failure = failureOfTask("tasks/get", response, route);
  // A task for which the server gives no status counts as failed too.
  return failure ?? (resultIn(response) ? undefined : { cause: "the server does not show its task" });
}

/**
 * Returns the documents in which a probe's pointers are looked up: the data in the tool's result, and the whole result.
 * Returns none if the tool failed.
 */
function documentsIn(response: JsonDocument | undefined): JsonDocument[] {
  const result = resultIn(response);
  if (!response || !result || result.isError === true) return [];
  const [block] = Array.isArray(result.content) ? result.content : [];
  const data = valueAt(response.text, ["result", "structuredContent"]) ?? (isRecord(block) && block.text);
  // Only `result` is kept. With the JSON-RPC `id` left in, a probe with `idFrom: /id` could take it for the write's id.
  const whole = new JsonDocument(`{"result":${valueAt(response.text, ["result"])}}`);
  return typeof data === "string" ? [new JsonDocument(data), whole] : [whole];
}

/**
 * Fills in the placeholders in a probe's arguments, and returns JSON text. If a string consists of one placeholder for
 * an argument of the original call, that argument keeps its JSON type, so that 5 does not become "5".
 */
function argumentsFrom(template: unknown, values: ProbeParams): string {
  if (Array.isArray(template)) return `[${template.map((item) => argumentsFrom(item, values)).join(",")}]`;
  if (isRecord(template))
    return withNewMembers(
      "{}",
      Object.fromEntries(
        Object.entries(template).map(([name, value]) => [name, argumentsFrom(value, values)]),
      ),
    );
  if (typeof template !== "string") return JSON.stringify(template);
  const parts = templateOf(template);
  const textOf = (name: string): string =>
    name.startsWith("body") ? plainText(values.get(name) ?? "") : (values.get(name) ?? "");
  if (template === `{${parts[1]}}` && parts[1].startsWith("body")) return values.get(parts[1]) ?? "null";
  return JSON.stringify(parts.map((part, at) => (at % 2 === 0 ? part : textOf(part))).join(""));
}
