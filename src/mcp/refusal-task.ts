import { isRecord, JsonDocument } from "../json/document.ts";
import { withMembers } from "../json/text.ts";
import { INVALID_PARAMS } from "./error-codes.ts";

// In protocol version 2025-11-25, a client that has asked for a task accepts no other kind of response. So to refuse
// its call, the gateway makes up a finished task whose result is the refusal.

const PREFIX = "writegate-refusal-";

/** Adds a made-up, finished task to a refusal. `result` is the refusal as a tool result, in JSON text. */
export function asRefusalTask(result: string): string {
  // The whole refusal is encoded in the task's id, so that any gateway can answer a later `tasks/result`. This also
  // keeps the refusal, which may quote an earlier result, out of the store.
  const task = taskOf(PREFIX + Buffer.from(result).toString("base64url"));
  return withMembers(result, { task: JSON.stringify(task) });
}

/**
 * Answers a request about a task that `asRefusalTask` made. Returns undefined for any other task. `id` is JSON text.
 */
export function responseOfRefusalTask(id: string, method: string, taskId: string): string | undefined {
  if (!taskId.startsWith(PREFIX)) return undefined;
  const refusal = new JsonDocument(Buffer.from(taskId.slice(PREFIX.length), "base64url"));
  const respond = (member: string, value: unknown): string =>
    `{"jsonrpc":"2.0","id":${id},"${member}":${JSON.stringify(value)}}`;
  if (!isRecord(refusal.value)) return respond("error", { code: INVALID_PARAMS, message: "Task not found" });
  if (method === "tasks/cancel")
    return respond("error", { code: INVALID_PARAMS, message: "The task has ended" });
  if (method === "tasks/get") return respond("result", taskOf(taskId));
  const { _meta } = refusal.value;
  const related = { ...(isRecord(_meta) && _meta), "io.modelcontextprotocol/related-task": { taskId } };
  return respond("result", { ...refusal.value, _meta: related });
}

/**
 * Returns the made-up task that carries a refusal. Its status is `completed`, because the official SDK does not fetch
 * the result of a `failed` task, and so would never show the refusal.
 */
function taskOf(taskId: string): object {
  const now = new Date().toISOString();
  return { taskId, status: "completed", ttl: null, createdAt: now, lastUpdatedAt: now };
}
