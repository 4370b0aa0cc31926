import type { Route } from "../config/route.ts";
import { routeOfTool } from "../config/route.ts";
import type { Content, Inspection } from "../flow/content.ts";
import { argumentsOf, factsOfPayload, orProblem } from "../flow/content.ts";
import { tooLarge } from "../flow/explain.ts";
import { batchIn, jsonIn, keyOf, resourceOf } from "../flow/payload.ts";
import { ProblemError } from "../flow/problem.ts";
import type { Enclosed } from "../flow/request-id.ts";
import { isList, objectOf, stringIn } from "../json/text.ts";
import type { Fingerprint } from "../key/content-key.ts";
import { roundOf, toolOperation } from "../key/tool-call.ts";
import { SecretSearch } from "../secrets/search.ts";
import { alikeForm, hashOf, similarForm, similarInputs, wordingOf } from "./likeness.ts";
import {
  isDeclined,
  MAX_ID_LENGTH,
  type Message,
  messageOf,
  REQUEST_ID_META,
  type ToolRequest,
  toolCallOf,
} from "./message.ts";
import type { Parameter } from "./schema.ts";
import { ALLOW_TOOL } from "./wording.ts";

/**
 * What the store knows about a tool call. Looking it up requires the tool's name, so a call is inspected twice: first
 * to find the name, and then again with these facts.
 */
export interface KnownOfCall {
  /** Hashes of the `inputResponses` that the client has given in the call's rounds so far. */
  readonly rounds: Inputs;
  /** The tool's input schema. */
  readonly parameters: Parameter | undefined;
}

/**
 * Hashes of the replies (`inputResponses`) that the client has given to the server's questions during one call. Calls
 * with different replies are different calls.
 */
export interface Inputs {
  /** Hashes of the client's `inputResponses`, including any free text. They go into the content key. */
  readonly keys: readonly string[];
  /** Hashes of the client's `inputResponses` with any free text left out. They are used to find similar calls. */
  readonly similar: readonly string[];
}

/** The hashes by which two tool calls are compared. */
export interface LikenessKeys {
  /** Two calls are alike if this hash is equal. */
  readonly alike: string;
  /** Two calls are similar if this hash is equal. */
  readonly similar: string;
  /**
   * Maps the name of each argument that the comparison ignores, such as `reason`, to a hash of its value. A refusal
   * uses these hashes to tell the model which arguments changed.
   */
  readonly wording: Record<string, string>;
}

export interface CallInspection extends Inspection {
  readonly is: "call";
  readonly call: ToolRequest;
  readonly content: NonNullable<Inspection["content"]>;
  readonly round: Inputs;
  /**
   * The keys for matching alike and similar calls. Computing them needs the tool's schema, which comes from the store.
   * They are undefined until the store has been read and the message inspected a second time.
   */
  readonly likeness: LikenessKeys | undefined;
  /** The `ticket` argument. It is set only in a call of the gateway's own tool, `writegate_allow`. */
  readonly ticket: string | undefined;
}

/** What kind of message a client has sent. Each `id` is a JSON-RPC id as JSON text. */
export type McpInspection =
  | CallInspection
  | (Inspection &
      (
        | { readonly is: "list" | "cancellation"; readonly id: string }
        | { readonly is: "task"; readonly id: string; readonly method: string; readonly taskId: string }
        | { readonly is: "batch"; readonly tools: readonly string[] }
        | { readonly is: "decline" | "other message" | "no message" }
      ));

const TASK_METHODS = ["tasks/get", "tasks/result", "tasks/cancel"];
/**
 * A refusal lists the arguments in which two calls differ. The user's replies to a tool's requests for input are
 * compared too, and appear in that list under this name.
 */
const INPUTS = "inputResponses";

/** What the transport (HTTP or stdio) knows about a message, apart from its body. */
export interface Carriage {
  readonly route: Route;
  readonly target: string;
  readonly isSentAsJson: boolean;
  /**
   * Returns the call's request id, if it has one. Throws a ProblemError if the id is invalid, or is required and
   * missing.
   */
  requestIdOf(route: Route, payload: Uint8Array, enclosed: Enclosed): string | undefined;
}

export function inspectMessage(carriage: Carriage, body: Uint8Array, known?: KnownOfCall): McpInspection {
  const size = body.length;
  const json = jsonIn(body, carriage.route, carriage.isSentAsJson);
  if (json === undefined) return { is: "no message", size };
  if (isList(json)) {
    const calls = batchIn(json)
      .map(messageOf)
      .filter(({ method }) => method === "tools/call");
    return { is: "batch", size, tools: [...new Set(calls.map((message) => toolCallOf(message).tool))] };
  }

  const message = messageOf(json);
  const { method, id, params } = message;
  if (method === "tools/call") return inspectCall(carriage, message, size, known);
  if (method === "tools/list" && id !== undefined) return { is: "list", size, id };
  const taskId = TASK_METHODS.includes(method ?? "") ? stringIn(objectOf(params).get("taskId")) : undefined;
  if (method && taskId !== undefined && id !== undefined) return { is: "task", size, id, method, taskId };
  const cancelled = method === "notifications/cancelled" ? objectOf(params).get("requestId") : undefined;
  if (cancelled !== undefined && cancelled.length <= MAX_ID_LENGTH)
    return { is: "cancellation", size, id: cancelled };
  return {
    is: method === undefined && isDeclined(objectOf(json).get("result")) ? "decline" : "other message",
    size,
  };
}

function inspectCall(
  carriage: Carriage,
  message: Message,
  size: number,
  known: KnownOfCall | undefined,
): CallInspection {
  const { arguments: json, inputResponses, requestId: enclosed, ...call } = toolCallOf(message);
  const route = routeOfTool(carriage.route, call.tool);
  const payload = Buffer.from(json);
  const printOf = (
    body: Uint8Array | string,
    rounds: readonly string[],
    search?: SecretSearch,
  ): Fingerprint =>
    keyOf(
      { operation: toolOperation(call.tool, rounds), resource: resourceOf(carriage.target, route), body },
      route.keyOptions,
      search,
    );
  const likenessBy = ({ rounds, parameters }: KnownOfCall): LikenessKeys => {
    const alike = alikeForm(json, parameters);
    return {
      alike: printOf(alike, rounds.keys).key,
      similar: printOf(similarForm(alike, parameters), rounds.similar).key,
      wording: {
        ...wordingOf(json, parameters),
        ...(rounds.keys.length > 0 && { [INPUTS]: hashOf(JSON.stringify(rounds.keys)) }),
      },
    };
  };
  const content = orProblem((): Content => {
    if (size > route.maxBody) throw new ProblemError(tooLarge(route.maxBody));
    const place = `_meta["${REQUEST_ID_META}"]`;
    const requestId = carriage.requestIdOf(route, payload, { place, json: enclosed });
    const search = new SecretSearch(payload, route.secrets);
    return {
      print: printOf(payload, known?.rounds.keys ?? [], search),
      requestId,
      ...factsOfPayload(route, carriage.target, payload, search),
    };
  });
  const shown = size > route.maxBody ? undefined : argumentsOf(route, payload);
  return {
    is: "call",
    size,
    call,
    content,
    ticket:
      call.tool === ALLOW_TOOL ? stringIn(objectOf(json).get("ticket"))?.trim().toLowerCase() : undefined,
    round: {
      keys: inputResponses ? roundOf(inputResponses) : [],
      similar: inputResponses ? roundOf(similarInputs(inputResponses)) : [],
    },
    likeness: known && likenessBy(known),
    arguments: shown,
  };
}
