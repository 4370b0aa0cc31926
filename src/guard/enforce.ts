import { NO_BYTES } from "../core/bytes.ts";
import { type Disclosure, discloseAttempt, discloseDuplicate, discloseNothing } from "../core/disclose.ts";
import { differences } from "../core/near-match.ts";
import { NOT_APPLIED } from "../core/outcome.ts";
import type { Duplicate } from "../core/plan.ts";
import { apiIdOf } from "../core/records.ts";
import type { StoredWrite } from "../core/snapshot.ts";
import { ticketFor } from "../core/tickets.ts";
import type { Write } from "../core/write.ts";
import type { Refused } from "../gate/admit.ts";
import type { LiveAttempt } from "../gate/gate.ts";
import { Answer } from "../message/answer.ts";
import type { Response } from "../message/channel.ts";
import { BEHIND, CALLER_CHANGED, explainDuplicate, REFUSALS, unavailable } from "../message/explain.ts";
import { HeaderList } from "../message/header-list.ts";
import type { Problem } from "../message/problems.ts";
import { setWriteHeaders } from "../message/write-headers.ts";
import type { Met } from "../protocols/protocol.ts";
import type { Context, Ending, Executed, Mode } from "./context.ts";
import { Forwarder, refuse } from "./forward.ts";
import { open } from "./seal.ts";

/** `mode: enforce`. A write is sent only if the gate says so, and otherwise answered in the API's place. */
export class Enforcer implements Mode {
  readonly probes = true;
  private readonly context: Context;

  constructor(context: Context) {
    this.context = context;
  }

  refuse(problem: Problem): Ending {
    return refuse(this.context, problem, {});
  }

  execute(write: Write, attempt: LiveAttempt): Promise<Executed> {
    const { context } = this;
    // Asked after the claim, so that a duplicate still gets its verdict. The result releases the claim.
    const wait = context.breaker?.admit(context.operation.route, write);
    if (!wait) return new Forwarder(context, write, attempt).send();
    const disclosure = discloseAttempt(write, attempt, "not-applied");
    const finish = (): Ending => refuse(context, unavailable(wait), disclosure, attempt.requestId);
    return Promise.resolve({ result: NOT_APPLIED, finish });
  }

  stop(write: Write, verdict: Refused): Ending {
    const { context } = this;
    if (!("first" in verdict)) return refuse(context, problemOf(verdict), discloseNothing(write));

    const { record } = verdict.first;
    const { requestId } = record;
    const disclosure = discloseDuplicate(write, verdict);
    // Only a model is shown the first answer in a refusal.
    const isNeeded = verdict.kind === "replay" || write.session !== undefined;
    const answer = isNeeded ? storedAnswer(verdict.first, context) : undefined;
    const replay =
      verdict.kind === "replay" && answer ? this.replayOf(verdict, answer, disclosure) : undefined;
    if (replay === undefined) return this.refuseDuplicate(write, verdict, answer, disclosure);
    setWriteHeaders(replay.headers, disclosure);
    context.delivery.replays(verdict, write.policy);
    context.channel.memory.take(replay.body.length, true);
    context.channel.reply.send(replay);
    const { attempt } = verdict;
    return {
      line: {
        verdict: "replayed",
        status: replay.status,
        outcome: "applied",
        requestId,
        attempt,
        id: apiIdOf(record),
      },
    };
  }

  private ticketFor({ first, by }: Duplicate): string | undefined {
    if (!this.context.operation.route.modelMayRepeat) return undefined;
    return ticketFor(first, by === "gist" ? "distinguished" : "lifted");
  }

  private replayOf(verdict: Duplicate, answer: Answer, disclosure: Disclosure): Response | undefined {
    const { first, by, answered = false, now } = verdict;
    const { record } = first;
    if (record.state !== "applied") return undefined;
    const { operation, request } = this.context;
    const mintedId = record.minted ? disclosure.requestId : undefined;
    const byContent = by === "content";
    const ticket = byContent ? this.ticketFor(verdict) : undefined;
    return operation.codec.replay({ answer, record, mintedId, byContent, answered, ticket, now }, request);
  }

  private refuseDuplicate(
    write: Write,
    verdict: Duplicate,
    answer: Answer | undefined,
    disclosure: Disclosure,
  ): Ending {
    const { context } = this;
    const { first, by, now, overtaken = false } = verdict;
    const { record } = first;
    const problem = explainDuplicate(write, verdict);
    const isHeld =
      problem.reason === "self_duplicate" || problem.reason === "outcome_unknown" || by === "content";
    const met: Met = {
      answer: record.state === "applied" && record.confirmedBy ? undefined : answer,
      age: now - record.sentAt,
      cause: record.state === "unknown" ? record.cause : undefined,
      error: record.state === "unknown" ? record.error : undefined,
      overtaken,
      differences: by === "gist" ? differences(record.call, write.call) : undefined,
      ticket: this.ticketFor(verdict),
    };
    // The refusal repeats the tool's error, which this caller may not have seen before.
    if (problem.reason === "outcome_unknown" && answer)
      context.delivery.answers(record.claim, write.policy, ["failed"]);
    return refuse(context, problem, disclosure, record.requestId, isHeld ? met : undefined);
  }
}

function problemOf(verdict: Exclude<Refused, Duplicate>): Problem {
  if ("callerChanged" in verdict) return CALLER_CHANGED;
  return "behind" in verdict ? BEHIND : REFUSALS[verdict.kind];
}

/** Undefined if none was kept, or this request cannot open it. */
export function storedAnswer({ record, entry }: StoredWrite, context: Context): Answer | undefined {
  const kept = "since" in record ? open(record, entry.body ?? NO_BYTES, context) : undefined;
  if (kept === undefined) return undefined;
  const head = { status: kept.head.status, headers: new HeaderList(kept.head.headers) };
  return new Answer(head, { bytes: kept.body, whole: true }, context.operation.route);
}
