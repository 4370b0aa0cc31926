import type { Route } from "../../config/route.ts";
import type { LiveAttempt } from "../../engine/lease.ts";
import type { Failure, Result } from "../../engine/outcome.ts";
import { CANCELLED, HELD_UP, outcomeOfFailure, TIMEOUT } from "../../engine/outcome.ts";
import { explainFailure, timedOut } from "../../flow/explain.ts";
import { MAX_OWN_TIMEOUT } from "../../flow/finding.ts";
import type { Executed, Flow, Observed } from "../../flow/flow.ts";
import type { Problem } from "../../flow/problem.ts";
import { marksOf, resultOfJson } from "../../flow/result.ts";
import type { Log } from "../../journal/log.ts";
import { JsonDocument } from "../../json/document.ts";
import type { GuardedCall } from "../guarded-call.ts";
import { responseTo } from "../message.ts";
import type { Ask } from "../probe.ts";
import { requestFor } from "../probe.ts";
import { readingOf } from "../response.ts";
import { envelopeOf } from "./message.ts";
import type { ServerLink } from "./server.ts";
import type { Turn } from "./turn.ts";

/** Takes one guarded tool call from the host to the server, and its response back. */
export class StdioCall {
  private readonly call: GuardedCall;
  private readonly flow: Flow;
  private readonly turn: Turn;
  private readonly log: Log;
  private readonly route: Route;

  constructor(call: GuardedCall, flow: Flow, turn: Turn, log: Log) {
    this.call = call;
    this.flow = flow;
    this.turn = turn;
    this.log = log;
    this.route = call.running.route;
  }

  /**
   * Sends one attempt. After the route's `timeout` the host gets a timeout error, but the gateway keeps waiting for the
   * response, so that it can store the outcome.
   */
  async send(attempt: LiveAttempt): Promise<Executed> {
    const { call, flow, turn, route } = this;
    const guarded = attempt.claimId === undefined ? undefined : flow.write;
    let isLate = false;
    const timer = setTimeout(() => {
      isLate = true;
      flow.delivery.giveUp?.();
      flow.failAttempt(attempt, timedOut(guarded), "unknown");
    }, route.timeout);
    const received = await this.forward(attempt);
    clearTimeout(timer);
    const { result, response, problem } = await this.read(received, isLate);

    const finish = (): void => {
      if (isLate) this.log.info(`late answer for request ${attempt.requestId}: ${result.outcome}`);
      else if ("sent" in received)
        flow.failAttempt(attempt, explainFailure(received, guarded), result.outcome);
      else if (problem) flow.failAttempt(attempt, problem, result.outcome);
      else
        flow.answerAttempt(
          attempt,
          { result, marks: marksOf(result, call.running.declined) },
          ({ requestId }) => {
            const tellsId = attempt.minted && route.annotate === "body" && requestId;
            turn.answer(
              (tellsId && call.answers.withMintedId(response, tellsId, result.outcome)) || received,
            );
          },
        );
    };
    return { result, finish };
  }

  /** Reads the response to a call that was forwarded under `mode: observe`. */
  async readRelayed(relayed: Promise<Uint8Array | Failure>): Promise<Observed> {
    const received = await relayed;
    const { result } = await this.read(received);
    const marks = marksOf(result, this.call.running.declined);
    return { result, marks, layer: "sent" in received ? "network" : "upstream" };
  }

  /** Returns a function that sends the server a request of the gateway's own, such as a probe for this call. */
  askerOf(server: ServerLink): Ask {
    return async (question) => {
      const { body } = requestFor(question, this.call.answers.call);
      const sent = server.send(body, envelopeOf(body));
      const timer = setTimeout(() => sent.abort(TIMEOUT), Math.min(this.route.timeout, MAX_OWN_TIMEOUT));
      const received = await sent.response.finally(() => clearTimeout(timer));
      return "sent" in received ? undefined : new JsonDocument(received);
    };
  }

  private async forward(attempt: LiveAttempt): Promise<Uint8Array | Failure> {
    const stopped = this.call.running.stop?.signal;
    if (stopped?.aborted) return { sent: false, cause: CANCELLED };
    if (!attempt.maySend()) return { sent: false, cause: HELD_UP };
    const sent = this.turn.forward();
    const abortCall = (): void => sent.abort(TIMEOUT);
    attempt.onLimit = abortCall;
    // A server does not answer a cancelled call, so the gateway stops waiting for the response.
    stopped?.addEventListener("abort", () => sent.abort(CANCELLED));
    return sent.response;
  }

  private async read(
    received: Uint8Array | Failure,
    isLate = false,
  ): Promise<{ result: Result; response?: JsonDocument; problem?: Problem }> {
    if ("sent" in received) return { result: outcomeOfFailure(received) };
    const { intent, answers } = this.call;
    const document = new JsonDocument(received);
    const response = responseTo(answers.call.id)(document.value) ? document : undefined;
    const problem = await this.call.learn(response);
    const reading = readingOf(response, answers.call.tool, this.route);
    return {
      result: resultOfJson(reading, received, intent, this.log, isLate || this.flow.delivery.isLost),
      response,
      problem,
    };
  }
}
