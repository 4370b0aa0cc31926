import { explain, explainFailure, timedOut } from "../../adapter/explain.ts";
import { MAX_OWN_TIMEOUT } from "../../adapter/finding.ts";
import type { Line } from "../../adapter/lines.ts";
import { lineOfAttempt, lineOfObserved, lineOfRefusal, lineOfReplay, withMet } from "../../adapter/lines.ts";
import type { Met } from "../../adapter/met.ts";
import { replayOf } from "../../adapter/met.ts";
import type { Problem } from "../../adapter/problem.ts";
import { marksOf, resultOfJson } from "../../adapter/result.ts";
import type { Route } from "../../config/routes.ts";
import type { Refused } from "../../engine/admission.ts";
import type { Delivery } from "../../engine/delivery.ts";
import type { LiveAttempt } from "../../engine/lease.ts";
import type { Failure, Outcome, Result } from "../../engine/outcome.ts";
import { CANCELLED, HELD_UP, outcomeOfFailure, TIMEOUT } from "../../engine/outcome.ts";
import type { Disclosure } from "../../engine/rules/disclose.ts";
import { discloseAttempt, discloseDuplicate, discloseNothing } from "../../engine/rules/disclose.ts";
import type { Attempt } from "../../engine/rules/plan.ts";
import type { Write } from "../../engine/write.ts";
import type { Log } from "../../journal/log.ts";
import { JsonDocument } from "../../json/document.ts";
import { MCP } from "../answers.ts";
import type { GuardedCall } from "../guarded-call.ts";
import { responseTo } from "../message.ts";
import type { Ask, Question } from "../probe.ts";
import { requestFor } from "../probe.ts";
import { readingOf } from "../response.ts";
import { envelopeOf } from "./message.ts";
import type { ServerLink } from "./server.ts";
import type { Turn } from "./turn.ts";

/** Gives the host its answer, once the outcome is stored, and returns the journal's line. */
type Finish = () => Line | undefined;

/** Takes one guarded tool call from the host to the server, and its response back. */
export class StdioCall {
  private readonly call: GuardedCall;
  private readonly write: Write;
  private readonly turn: Turn;
  private readonly delivery: Delivery;
  private readonly log: Log;
  private readonly route: Route;

  constructor(call: GuardedCall, write: Write, turn: Turn, delivery: Delivery, log: Log) {
    this.call = call;
    this.write = write;
    this.turn = turn;
    this.delivery = delivery;
    this.log = log;
    this.route = call.running.route;
  }

  /** Past the route's `timeout`, the host is answered while the call goes on, and `onTimeout` gets the journal's line. */
  async enforce(server: ServerLink, onTimeout: (line: Line) => void): Promise<Line | undefined> {
    const { call, write, delivery } = this;
    const ask: Ask = (question) => this.ask(server, question);
    const verdict = await call.run(write, (attempt) => this.send(attempt, onTimeout), delivery, { ask });
    return verdict.kind === "executed" ? verdict.value.finish() : withMet(this.stop(verdict), verdict);
  }

  /** Journals what the engine would have done with a call that has already been sent. */
  async observe(relayed: Promise<Uint8Array | Failure>): Promise<Line> {
    const { call, write, delivery } = this;
    const hear = async (judged: Attempt | Refused): Promise<{ result: Result; line: Line }> => {
      const heard = await relayed;
      const { result } = await this.read(heard);
      delivery.observes(judged, write.policy, marksOf(result, call.running.declined));
      return { result, line: lineOfObserved(judged, result, "sent" in heard ? "network" : "upstream") };
    };
    const verdict = await call.run(write, hear, delivery, undefined);
    return (verdict.kind === "executed" ? verdict.value : await hear(verdict)).line;
  }

  private async send(
    attempt: LiveAttempt,
    onTimeout: (line: Line) => void,
  ): Promise<{ result: Result; finish: Finish }> {
    const { call, write, turn, route } = this;
    const guarded = attempt.claim === undefined ? undefined : write;
    const refuse = (problem: Problem, outcome: Outcome): Line =>
      this.refuse(problem, discloseAttempt(write, attempt, outcome), attempt.requestId);
    let isLate = false;
    const timer = setTimeout(() => {
      isLate = true;
      this.delivery.giveUp?.();
      onTimeout(refuse(timedOut(guarded), "unknown"));
    }, route.timeout);
    const heard = await this.forward(attempt);
    clearTimeout(timer);
    const { result, response, problem } = await this.read(heard, isLate);

    const finish: Finish = () => {
      if (isLate)
        return void this.log.info(`late answer for request ${attempt.requestId}: ${result.outcome}`);
      if ("sent" in heard) return refuse(explainFailure(heard, guarded), result.outcome);
      if (problem) return refuse(problem, result.outcome);
      const disclosure = discloseAttempt(write, attempt, result.outcome);
      const tellsId = attempt.minted && route.annotate === "body" ? disclosure.requestId : undefined;
      this.delivery.answers(attempt.claim, route, marksOf(result, call.running.declined));
      turn.answer((tellsId && call.answers.withMintedId(response, tellsId, result.outcome)) || heard);
      return lineOfAttempt(attempt, result, disclosure);
    };
    return { result, finish };
  }

  private async forward(attempt: LiveAttempt): Promise<Uint8Array | Failure> {
    const stopped = this.call.running.stop?.signal;
    if (stopped?.aborted) return { sent: false, cause: CANCELLED };
    if (!attempt.maySend()) return { sent: false, cause: HELD_UP };
    const sent = this.turn.forward();
    attempt.onLimit = () => sent.abort(TIMEOUT);
    // A server does not answer a call that was cancelled.
    stopped?.addEventListener("abort", () => sent.abort(CANCELLED));
    return sent.response;
  }

  private async read(
    heard: Uint8Array | Failure,
    isLate = false,
  ): Promise<{ result: Result; response?: JsonDocument; problem?: Problem }> {
    if ("sent" in heard) return { result: outcomeOfFailure(heard) };
    const { intent, answers } = this.call;
    const document = new JsonDocument(heard);
    const response = responseTo(answers.call.id)(document.value) ? document : undefined;
    const problem = await this.call.learn(response);
    const reading = readingOf(response, answers.call.tool, this.route);
    return {
      result: resultOfJson(reading, heard, intent, this.log, isLate || this.delivery.isLost),
      response,
      problem,
    };
  }

  private stop(verdict: Refused): Line {
    const { call, write, delivery } = this;
    if (!("first" in verdict)) return this.refuse(explain(write, verdict, MCP), discloseNothing(write));
    const met = { write, verdict, delivery };
    const disclosure = discloseDuplicate(write, verdict);
    const replay = replayOf(met, disclosure);
    const text = replay && call.answers.replay(replay);
    if (!text)
      return this.refuse(explain(write, verdict, MCP), disclosure, verdict.first.record.requestId, met);
    delivery.replays(verdict, write.policy);
    this.turn.answer(text);
    return lineOfReplay(verdict);
  }

  private refuse(problem: Problem, disclosure: Disclosure, requestId?: string, met?: Met): Line {
    this.turn.answer(this.call.answers.refusal(problem, disclosure, met));
    return lineOfRefusal(problem, disclosure, requestId);
  }

  private async ask(server: ServerLink, question: Question): Promise<JsonDocument | undefined> {
    const { body } = requestFor(question, this.call.answers.call);
    const sent = server.send(body, envelopeOf(body));
    const timer = setTimeout(() => sent.abort(TIMEOUT), Math.min(this.route.timeout, MAX_OWN_TIMEOUT));
    const heard = await sent.response.finally(() => clearTimeout(timer));
    return "sent" in heard ? undefined : new JsonDocument(heard);
  }
}
