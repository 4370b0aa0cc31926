import type { Route } from "../../config/route.ts";
import type { Outcome } from "../../engine/outcome.ts";
import type { Disclosure } from "../../engine/rules/disclose.ts";
import type { DuplicateRequest, Replay } from "../../flow/flow.ts";
import type { Problem } from "../../flow/problem.ts";
import type { Channel, Head, Response, UpstreamCall } from "../../http/channel.ts";
import type { Answer } from "../../http/message/answer.ts";
import { isEventStream, isPlainEventStream, messageIn } from "../../http/message/events.ts";
import { jsonAnswer, statusOf, withAdvice } from "../../http/message/problem-answer.ts";
import type { AnswerReading, AnswerStream, Codec } from "../../http/protocol.ts";
import { REST_CODEC } from "../../http/rest/codec.ts";
import type { Wanted } from "../../json/document.ts";
import type { ToolAnswers } from "../answers.ts";
import { errorResponse } from "../answers.ts";
import type { GuardedCall } from "../guarded-call.ts";
import { responseTo } from "../message.ts";
import { readingOf } from "../response.ts";
import { asAnswer, ResponseStream } from "./response-stream.ts";

/**
 * The codec for requests that are not known to be tool calls. It refuses them with a JSON-RPC error whose id is null.
 */
export const JSON_RPC: Codec = {
  ...REST_CODEC,
  refusal: (problem) => withAdvice(jsonAnswer(statusOf(problem.reason), errorResponse(problem)), problem),
};

/** Finds the JSON-RPC response to a tool call in an HTTP answer, and wraps the gateway's own responses for HTTP. */
export class ToolCodec implements Codec {
  /** The server's event stream. It is set only if the answer turns out to be one. */
  stream: ResponseStream | undefined;
  private readonly target: string;
  private readonly route: Route;
  private readonly answers: ToolAnswers;
  private readonly guarded: GuardedCall | undefined;
  private readonly isResponse: Wanted;

  constructor(target: string, route: Route, answers: ToolAnswers, guarded?: GuardedCall) {
    this.target = target;
    this.route = route;
    this.answers = answers;
    this.guarded = guarded;
    this.isResponse = responseTo(answers.call.id);
  }

  streamOf(call: UpstreamCall, head: Head, channel: Channel): AnswerStream | undefined {
    if (head.status !== 200 || !isPlainEventStream(head)) return undefined;
    this.stream = new ResponseStream(call, channel, this.target, this.route, this.isResponse);
    return this.stream;
  }

  async learn(answer: Answer): Promise<Problem | undefined> {
    return this.guarded?.learn(messageIn(answer, this.isResponse));
  }

  read(answer: Answer): AnswerReading {
    const response = messageIn(answer, this.isResponse);
    const keep = response ? asAnswer(response, this.route) : answer;
    return { ...readingOf(response, this.answers.call.tool, this.route), keep };
  }

  withMintedId(answer: Answer, requestId: string, outcome: Outcome): Uint8Array | undefined {
    const response = isEventStream(answer) ? undefined : messageIn(answer, this.isResponse);
    const text = this.answers.withMintedId(response, requestId, outcome);
    return text === undefined ? undefined : Buffer.from(text);
  }

  replay(_answer: Answer, replay: Replay): Response | undefined {
    const text = this.answers.replay(replay);
    return text === undefined ? undefined : jsonAnswer(200, text);
  }

  /**
   * Returns a refusal with the status 200, because the MCP SDK's client throws on an error status. Only an expired
   * token gets a 401, so that the client refreshes it.
   */
  refusal(problem: Problem, disclosure: Disclosure, duplicate?: DuplicateRequest): Response {
    if (problem.reason === "token_expired") return JSON_RPC.refusal(problem, {});
    return jsonAnswer(200, this.answers.refusal(problem, disclosure, duplicate));
  }
}
