import type { AnswerSettings } from "../config/route.ts";
import type { ToolFailure } from "../engine/record.ts";
import type { BodyOutcome, Reading } from "../flow/result.ts";
import { isRecord, type JsonDocument } from "../json/document.ts";
import { plainText } from "../json/text.ts";
import { holdsCredential } from "../secrets/shapes.ts";
import {
  INTERNAL_ERROR,
  INVALID_PARAMS,
  INVALID_REQUEST,
  METHOD_NOT_FOUND,
  PARSE_ERROR,
} from "./error-codes.ts";

const MAX_EXCERPT = 2000;
const MAX_ERROR_FOR_OWNER = 200;

/**
 * JSON-RPC error codes that prove that the tool never ran. A server returns them either before it looks up the tool, or
 * to ask for something that it needs before it can run the tool.
 */
const REFUSALS = [
  PARSE_ERROR,
  -32020, // header mismatch
  -32022, // unsupported protocol version
  -32042, // URL elicitation required
];

/**
 * These error codes do not show whether the tool ran. A server uses them to reject a call, but a running tool may also
 * get such an error from a request of its own, and return it.
 */
const AMBIGUOUS = [
  INVALID_REQUEST,
  METHOD_NOT_FOUND,
  INVALID_PARAMS,
  -32021, // missing client capability
];

/** Matches the error messages with which the MCP SDKs reject a call before running its tool. */
const OF_THE_CALL =
  /unknown tool|tool \S+ (not found|disabled)|invalid arguments for tool|task augmentation/i;

/** An error with one of these phrases invites a retry, or admits that the tool does not know how far it got. */
const INVITES_RETRY =
  /\btry(ing)?\s+(\S+\s+){0,3}?(again|later)\b|\bre-?try(ing|able)?\b|\btemporar(il)?y\s+(unavailable|failure|error)|time[ds]?[\s_-]?out(error|exception|expired)?\b|deadline[\s_]?exceeded/i;

/**
 * Matches "retry" or "timeout" used as a name, as in "no such column: retry". Such an error does not invite a retry.
 */
const AS_A_NAME =
  /\b(column|table|relation|field|property|parameter|argument|variable|attribute|near)( named)?(:\s*|\s+(?=["'`]))["'`]?([\w-]+\.)?(retry|timeout)\b/gi;

/** Reads the outcome, the id and any error from the response to a tool call. */
export function readingOf(response: JsonDocument | undefined, tool: string, route: AnswerSettings): Reading {
  const id = response?.textAt("/result/structuredContent/id");
  const inBody = outcomeIn(response, tool);
  const deferred = taskIn(resultIn(response)) !== undefined;
  if (!("cause" in inBody && response)) return { inBody, json: response, id, deferred };
  const error = JSON.stringify({
    error: { message: route.maxStoredResponse > 0 ? excerptOf(response) : "" },
  });
  const { error: errorText, definite } = errorIn(response, route);
  return { inBody, json: response, id, error, errorText, definite };
}

/**
 * Returns what is stored about a tool's error. `error` is the start of its text. `definite` is true if the text
 * suggests neither a retry nor a timeout: it is set for "no such folder", but not for "try again later".
 */
export function errorIn(response: JsonDocument, route: AnswerSettings): Omit<ToolFailure, "cause"> {
  return {
    error: errorForOwner(response, route),
    definite: !INVITES_RETRY.test(textOf(response).replace(AS_A_NAME, "")) || undefined,
  };
}

/**
 * Returns the beginning of an error's text, for the operators' list of writes. Returns undefined if the text may hold a
 * credential, or if the settings say that answers are encrypted or not stored.
 */
function errorForOwner(response: JsonDocument | undefined, route: AnswerSettings): string | undefined {
  const text = excerptOf(response).replace(/\s+/g, " ");
  const isSecret =
    holdsCredential(text) || route.secrets.names.some((name) => text.toLowerCase().includes(name));
  if (isSecret || route.storeKey !== undefined || route.maxStoredResponse === 0) return undefined;
  return cut(text, MAX_ERROR_FOR_OWNER) || undefined;
}

export function resultIn(response: JsonDocument | undefined): Record<string, unknown> | undefined {
  const result = isRecord(response?.value) ? response.value.result : undefined;
  return isRecord(result) ? result : undefined;
}

/** Returns the object with a task's id and status, or undefined if the result is not a task. */
export function taskIn(result: Record<string, unknown> | undefined): Record<string, unknown> | undefined {
  if (result === undefined || (result.resultType !== "task" && !("task" in result && !("content" in result))))
    return undefined;
  return isRecord(result.task) ? result.task : result;
}

/** Returns the beginning of a response's text, to be quoted to a model. */
export function excerptOf(response: JsonDocument | undefined): string {
  return cut(textOf(response), MAX_EXCERPT);
}

function textOf(response: JsonDocument | undefined): string {
  const { content } = resultIn(response) ?? {};
  const texts = (Array.isArray(content) ? content : []).flatMap((block) =>
    typeof block?.text === "string" ? block.text : [],
  );
  const other =
    response?.textAt("/result/structuredContent") ??
    response?.textAt("/result/task") ??
    response?.textAt("/result/statusMessage") ??
    response?.textAt("/error/message");
  return texts.join("\n") || plainText(other ?? "");
}

function cut(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length).replace(/\p{Cs}$/u, "")}…` : text;
}

export function outcomeIn(response: JsonDocument | undefined, tool: string): BodyOutcome {
  if (response === undefined) return { says: "unclear", cause: "no JSON-RPC response" };
  const { id, result, error } = response.value as Record<string, unknown>;
  if (isRecord(error)) {
    const code = Number(error.code);
    const cause = `JSON-RPC error ${code}`;
    if (REFUSALS.includes(code)) return { says: "never ran" };
    if (!AMBIGUOUS.includes(code)) return { says: code === INTERNAL_ERROR ? "failed" : "unclear", cause };
    const message = String(error.message);
    // An error without an id means that the server failed before it read the request, so the tool never ran.
    if (id == null) return { says: "never ran" };
    // An error such as "unknown tool B" proves that the call never ran only if B is the tool that was called. If tool A
    // was called, A may have run and then failed to call B.
    const isRefusal = OF_THE_CALL.test(message) && message.includes(tool);
    return isRefusal ? { says: "never ran" } : { says: "failed", cause };
  }
  const { resultType, isError } = result as Record<string, unknown>;
  if (resultType === "input_required") return { says: "never ran" };
  if (isError === true) return { says: "failed", cause: "isError" };
  return { says: "done" };
}
