import { invalidRequest, unambiguous } from "../flow/payload.ts";
import type { Wanted } from "../json/document.ts";
import { isRecord } from "../json/document.ts";
import { membersOf, objectOf, present, stringIn, withNewMembers } from "../json/text.ts";

export const REQUEST_ID_META = "writegate/request_id";
const VERSION_META = "io.modelcontextprotocol/protocolVersion";

/** A JSON-RPC message from a client. `id` and `params` are JSON text. */
export interface Message {
  readonly method: string | undefined;
  readonly id: string | undefined;
  readonly params: string | undefined;
}

/** A `tools/call`. `id` is JSON text. */
export interface ToolRequest {
  readonly id: string;
  readonly tool: string;
  readonly requestState: string | undefined;
  /**
   * True if the request names its protocol version in `_meta`, as requests do in version 2026-07-28 and later. A client
   * of those versions expects a `resultType` member in every result.
   */
  readonly wantsResultType: boolean;
  /**
   * True if the call asks for a task in place of a result, as protocol version 2025-11-25 allows. A task is a handle
   * with which the client fetches the result later.
   */
  readonly wantsTask: boolean;
  /**
   * The members of `_meta` whose names begin with `io.modelcontextprotocol/`, as JSON text. The gateway copies them
   * into its own requests to the server. Undefined if `_meta` names no protocol version.
   */
  readonly protocolMeta: string | undefined;
  /** True if the call's `inputResponses` decline something that the server asked the user. */
  readonly declines: boolean;
}

/** The parts of a tool call from which its content key and request id are taken. Each is JSON text. */
export interface ToolInput {
  readonly arguments: string;
  readonly inputResponses: string | undefined;
  readonly requestId: string | undefined;
}

/**
 * The longest JSON-RPC id that is accepted. Ids are parsed repeatedly to find the response, so a huge one is costly.
 */
export const MAX_ID_LENGTH = 4096;

/** Parses a JSON-RPC message. Throws a ProblemError if the server could read it differently from the gateway. */
export function messageOf(json: string): Message {
  const members = unambiguous(json, ["method", "id", "params"]);
  if ((members.get("id")?.length ?? 0) > MAX_ID_LENGTH)
    throw invalidRequest(`A JSON-RPC id may have ${MAX_ID_LENGTH} characters. Send a shorter one.`);
  return {
    method: stringIn(members.get("method")),
    id: present(members.get("id")),
    params: members.get("params"),
  };
}

/** Parses a `tools/call`. Throws a ProblemError if the call names no tool, or its parameters are ambiguous. */
export function toolCallOf(message: Message): ToolRequest & ToolInput {
  const params = unambiguous(message.params, [
    "name",
    "arguments",
    "inputResponses",
    "requestState",
    "task",
    "_meta",
  ]);
  const meta = unambiguous(params.get("_meta"), [REQUEST_ID_META, VERSION_META]);
  const ofProtocol = membersOf(params.get("_meta")).filter(([name]) =>
    name.startsWith("io.modelcontextprotocol/"),
  );
  const tool = stringIn(params.get("name"));
  // A name with a lone surrogate is refused, because two such names could become the same in UTF-8.
  if (message.id === undefined || !tool || /\p{Cs}/u.test(tool))
    throw invalidRequest("A tools/call needs an id, and the name of a tool as params.name.");
  return {
    id: message.id,
    tool,
    arguments: present(params.get("arguments")) ?? "{}",
    inputResponses: present(params.get("inputResponses")),
    requestState: stringIn(params.get("requestState")),
    requestId: meta.get(REQUEST_ID_META),
    wantsResultType: meta.has(VERSION_META),
    wantsTask: present(params.get("task")) !== undefined,
    protocolMeta: meta.has(VERSION_META) ? withNewMembers("{}", Object.fromEntries(ofProtocol)) : undefined,
    declines: membersOf(params.get("inputResponses")).some(([, response]) => isDeclined(response)),
  };
}

/** True if the user declined or cancelled an elicitation, which is a question from the server to the user. */
export function isDeclined(result: string | undefined): boolean {
  return /^"(decline|cancel)"$/.test(objectOf(result).get("action") ?? "");
}

/**
 * Normalises a JSON-RPC id for comparison, because a server may round a number or put it in quotes. The result may
 * differ from the client's id, so it must never be put in a message.
 */
export function looseId(id: string): string {
  return String(JSON.stringify(JSON.parse(id))).replace(/^"|"$/g, "");
}

/**
 * Returns a predicate that recognises the response to the request with this id. It also accepts an error without an id,
 * because the server may have failed before it read the request's id.
 */
export function responseTo(id: string): Wanted {
  const own = looseId(id);
  return (message) =>
    isRecord(message) &&
    (isRecord(message.result) || isRecord(message.error)) &&
    (message.id == null || looseId(JSON.stringify(message.id)) === own);
}
