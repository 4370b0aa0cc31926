import type { Dialect } from "../adapter/explain.ts";
import { explain, unavailable } from "../adapter/explain.ts";
import type { Intent } from "../adapter/intent.ts";
import type { Line } from "../adapter/lines.ts";
import { lineOfReplay, withMet } from "../adapter/lines.ts";
import { replayOf } from "../adapter/met.ts";
import type { Problem } from "../adapter/problem.ts";
import type { Refused } from "../engine/admission.ts";
import type { LiveAttempt } from "../engine/lease.ts";
import { NOT_APPLIED } from "../engine/outcome.ts";
import { discloseAttempt, discloseDuplicate, discloseNothing } from "../engine/rules/disclose.ts";
import type { Write } from "../engine/write.ts";
import type { Ending, Exchange, Executed, Mode } from "./exchange.ts";
import { Forwarder, refuse } from "./forward.ts";
import { setWriteHeaders } from "./message/write-headers.ts";
import { storedAnswer } from "./stored-answer.ts";

const HTTP: Dialect = { newId: "send a new Idempotency-Key", insist: " and Write-Repeat: true" };

/** `mode: enforce`. A write is sent only if the engine says so, and otherwise answered in the API's place. */
export class Enforcer implements Mode {
  readonly probes = true;
  private readonly exchange: Exchange;

  constructor(exchange: Exchange) {
    this.exchange = exchange;
  }

  refuse(problem: Problem): Ending {
    return refuse(this.exchange, problem, {});
  }

  execute(write: Write, attempt: LiveAttempt): Promise<Executed> {
    const { exchange } = this;
    // Asked after the claim, so that a duplicate still gets its verdict. The result releases the claim.
    const wait = exchange.breaker?.admit(exchange.operation.route, write);
    if (!wait) return new Forwarder(exchange, write, attempt).send();
    const disclosure = discloseAttempt(write, attempt, "not-applied");
    const finish = (): Ending => refuse(exchange, unavailable(wait), disclosure, attempt.requestId);
    return Promise.resolve({ result: NOT_APPLIED, finish });
  }

  stop(write: Write, verdict: Refused): Ending {
    return { line: withMet(this.answer(write, verdict).line, verdict) };
  }

  private answer(write: Write, verdict: Refused): { line: Line } {
    const { exchange } = this;
    if (!("first" in verdict)) return refuse(exchange, explain(write, verdict, HTTP), discloseNothing(write));

    const { request, operation, channel, delivery } = exchange;
    const met = { write, verdict, delivery };
    const disclosure = discloseDuplicate(write, verdict);
    const replay = replayOf(met, disclosure);
    const answer = replay && storedAnswer(verdict.first, exchange.parsed as Intent);
    const response = answer && operation.codec.replay(answer, replay, request);
    if (response === undefined) {
      const problem = explain(write, verdict, HTTP);
      const told = verdict.withheld === "guest" ? { ...problem, id: undefined } : problem;
      const { line } = refuse(exchange, told, disclosure, verdict.first.record.requestId, met);
      // The journal gets the id even if the caller does not.
      return { line: { ...line, id: problem.id } };
    }
    setWriteHeaders(response.headers, disclosure);
    delivery.replays(verdict, write.policy);
    channel.memory.take(response.body.length, true);
    channel.reply.send(response);
    return { line: lineOfReplay(verdict, response.status) };
  }
}
