import type { Route } from "../../config/routes.ts";
import type { Disclosure } from "../../core/disclose.ts";
import type { Outcome } from "../../core/outcome.ts";
import { isRecord, JsonDocument } from "../../json/document.ts";
import { itemsOf, objectOf, present, type RawMembers, valueAt, withMembers } from "../../json/text.ts";
import type { Answer } from "../../message/answer.ts";
import type { Channel, Head, Request, Response, UpstreamCall } from "../../message/channel.ts";
import { jsonAnswer, type Problem, statusOf, withAdvice } from "../../message/problems.ts";
import { isEventStream, isPlainEventStream, messageIn, type Wanted } from "../events.ts";
import type { AnswerStream, Codec, Met, Reading, Stored } from "../protocol.ts";
import { REST_CODEC } from "../rest/codec.ts";
import { ask } from "./ask.ts";
import { excerptOf, readingOf, resultIn, type ToolFailure, taskIn } from "./evidence.ts";
import type { Hints, ListedTool } from "./hints.ts";
import { REQUEST_ID_META, responseTo, type ToolCall } from "./message.ts";
import { ResponseStream } from "./response-stream.ts";
import type { Running } from "./running.ts";
import { failureOfTask } from "./tasks.ts";
import { adviceFor, alreadyDone, doneWithoutResult } from "./wording.ts";

const PARSE_ERROR = -32700;
const INVALID_REQUEST = -32600;
/** The member of `structuredContent` that has the notice of a replay. */
const NOTICE = "writegate_notice";

/** For a request that is not known to be a tool call. A refusal can then only be an error without an id. */
export const JSON_RPC: Codec = {
  ...REST_CODEC,
  refusal: (problem) => {
    const { reason, detail, retryable = false } = problem;
    const code = reason === "invalid_json" ? PARSE_ERROR : INVALID_REQUEST;
    const error = {
      code,
      message: detail,
      data: { "writegate/reason": reason, "writegate/retryable": retryable },
    };
    return withAdvice(
      jsonAnswer(statusOf(reason), JSON.stringify({ jsonrpc: "2.0", id: null, error })),
      problem,
    );
  },
};

/** What is known of a call once it has been found to be a write. */
interface Known {
  readonly tool: ListedTool | undefined;
  readonly hints: Hints;
  readonly running: Running;
  /** Notes what later requests must know of the call's response. */
  learn(response: JsonDocument | undefined): Promise<Problem | undefined>;
}

/** Reads the response to one tool call, and answers that call with tool results. */
export class ToolCodec implements Codec {
  private readonly request: Request;
  private readonly route: Route;
  private readonly call: ToolCall;
  private readonly known: Known | undefined;
  private readonly isResponse: Wanted;

  constructor(request: Request, route: Route, call: ToolCall, known?: Known) {
    this.request = request;
    this.route = route;
    this.call = call;
    this.known = known;
    this.isResponse = responseTo(call.id);
  }

  streamOf(call: UpstreamCall, head: Head, channel: Channel): AnswerStream | undefined {
    if (head.status !== 200 || !isPlainEventStream(head)) return undefined;
    const stream = new ResponseStream(call, channel, this.request.target, this.route, this.isResponse);
    if (this.known) this.known.running.stream = stream;
    return stream;
  }

  async learn(answer: Answer): Promise<Problem | undefined> {
    return this.known?.learn(messageIn(answer, this.isResponse));
  }

  read(answer: Answer): Reading {
    return readingOf(answer, messageIn(answer, this.isResponse), this.call.tool);
  }

  withMintedId(answer: Answer, requestId: string, outcome: Outcome): Uint8Array | undefined {
    const response = isEventStream(answer) ? undefined : messageIn(answer, this.isResponse);
    if (outcome === "not-applied" || !response || !resultIn(response)) return undefined;
    const result = withMeta(valueAt(response.text, ["result"]), {
      [REQUEST_ID_META]: JSON.stringify(requestId),
    });
    return Buffer.from(withMembers(response.text, { result }));
  }

  replay(stored: Stored): Response | undefined {
    const { answer, record, mintedId, ticket } = stored;
    const { wantsTask, wantsResultType } = this.call;
    const marks = {
      "writegate/replayed": "true",
      "writegate/ticket": JSON.stringify(ticket),
      [REQUEST_ID_META]: JSON.stringify(mintedId),
    };
    if (record.confirmedBy !== undefined) {
      if (this.known?.tool?.structured || wantsTask) return undefined;
      const standIn = `{"content":[${textBlock(doneWithoutResult(record.id, ticket))}]}`;
      return this.respond(withMeta(standIn, { ...marks, "writegate/id": record.id }));
    }

    const result = objectOf(answer.json?.text).get("result") ?? "{}";
    const isTask = taskIn(resultIn(answer.json)) !== undefined;
    // A client cannot take a task for a result, or the other way round. Since 2026-07-28 it gets either.
    if (!wantsResultType && isTask !== wantsTask) return undefined;
    if (!this.route.tellsReplays) return this.respond(result);
    const told = isTask ? result : this.withNotice(result, stored);
    return told === undefined ? undefined : this.respond(withMeta(told, marks));
  }

  /** A tool result, which reaches the model. At an HTTP error the SDK's client throws. */
  refusal(problem: Problem, { requestId, replayed }: Disclosure, met?: Met): Response {
    // Only a 401 makes a client fetch a new token.
    if (problem.reason === "token_expired") return JSON_RPC.refusal(problem, {});
    const first = met && { ...met, said: excerptOf(met.answer?.json) || met.error };
    return this.respond(
      withMeta(textResult(adviceFor(problem, first), true), {
        "writegate/reason": JSON.stringify(problem.reason),
        "writegate/retryable": String(problem.retryable ?? false),
        "writegate/replayed": replayed ? "true" : undefined,
        "writegate/id": problem.id,
        "writegate/ticket": JSON.stringify(met?.ticket),
        [REQUEST_ID_META]: JSON.stringify(requestId),
      }),
    );
  }

  async failureOf(stored: Answer, channel: Channel): Promise<ToolFailure | undefined> {
    const taskId = taskIn(resultIn(stored.json))?.taskId;
    if (typeof taskId !== "string") return undefined;
    const question = { method: "tasks/get", name: taskId, params: { taskId: JSON.stringify(taskId) } };
    const response = await ask(channel, this.request, this.call, question);
    const failure = failureOfTask(question.method, response, this.route);
    return failure ?? (resultIn(response) ? undefined : { cause: "the server does not show its task" });
  }

  async callTool(channel: Channel, name: string, json: string): Promise<JsonDocument[]> {
    const question = { method: "tools/call", name, params: { name: JSON.stringify(name), arguments: json } };
    const parameters = (await this.known?.hints.of(name))?.parameters;
    const response = await ask(channel, this.request, this.call, { ...question, parameters });
    const result = resultIn(response);
    if (!response || !result || result.isError === true) return [];
    const [block] = Array.isArray(result.content) ? result.content : [];
    const data = valueAt(response.text, ["result", "structuredContent"]) ?? (isRecord(block) && block.text);
    // Without the id of the JSON-RPC response, which `/id` would take for the write's.
    const whole = new JsonDocument(`{"result":${valueAt(response.text, ["result"])}}`);
    return typeof data === "string" ? [new JsonDocument(data), whole] : [whole];
  }

  respond(result: string): Response {
    const { id, wantsResultType } = this.call;
    const untyped = wantsResultType && !present(objectOf(result).get("resultType"));
    const typed = untyped ? withMembers(result, { resultType: '"complete"' }) : result;
    return jsonAnswer(200, `{"jsonrpc":"2.0","id":${id},"result":${typed}}`);
  }

  /** Undefined if a host that shows only `structuredContent` could not be shown the notice. */
  private withNotice(result: string, { record, byContent, ticket, now }: Stored): string | undefined {
    const notice = alreadyDone(now - record.since, ticket);
    const members = objectOf(result);
    const blocks = itemsOf(members.get("content"));
    const told = withMembers(result, { content: `[${[textBlock(notice), ...blocks].join(",")}]` });
    const structured = present(members.get("structuredContent"));
    // By its request id the host has said that this is the same call, so no model can be misled.
    if (structured === undefined || !byContent) return told;
    if (this.known?.tool?.closed || !structured.startsWith("{")) return undefined;
    return withMembers(told, {
      structuredContent: withMembers(structured, { [NOTICE]: JSON.stringify(notice) }),
    });
  }
}

export function textResult(text: string, isError: boolean): string {
  return `{"content":[${textBlock(text)}],"isError":${isError}}`;
}

function withMeta(result: string | undefined, marks: RawMembers): string {
  return withMembers(result, { _meta: withMembers(objectOf(result).get("_meta"), marks) });
}

function textBlock(text: string): string {
  return JSON.stringify({ type: "text", text });
}
