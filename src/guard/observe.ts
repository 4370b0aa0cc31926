import type { Mark } from "../core/answered.ts";
import { type Failure, outcomeOfFailure } from "../core/outcome.ts";
import type { Rule } from "../core/recognize.ts";
import { apiIdOf } from "../core/records.ts";
import type { Result } from "../core/settle.ts";
import type { Write } from "../core/write.ts";
import type { Refused } from "../gate/admit.ts";
import type { LiveAttempt } from "../gate/gate.ts";
import type { Answer } from "../message/answer.ts";
import type { Head, UpstreamCall } from "../message/channel.ts";
import { HeaderList } from "../message/header-list.ts";
import type { Problem } from "../message/problems.ts";
import { failureAnswer, interruptAtLimit, pump, readAnswer } from "../message/relay.ts";
import type { Context, Ending, Executed, Line, Mode } from "./context.ts";
import { locationOfId } from "./evidence.ts";
import { marksOf, outcomeByStatus, outcomeOfHead, resultOf } from "./result.ts";

interface Relayed {
  readonly heard: Answer | Failure;
  /** As the caller got it. */
  readonly status: number;
  readonly rest?: Promise<void>;
}

type Verdict = Pick<Line, "verdict" | "attempt" | "requestId" | "firstId">;

/**
 * `mode: observe`. The write has gone to the API untouched, and the gate says what it would have done. The
 * store ends up as if the route were enforced, so that turning it on later forgets nothing.
 */
export class Observer implements Mode {
  readonly probes = false;
  private readonly context: Context;
  private readonly call: UpstreamCall;
  private readonly relaying: Promise<Relayed>;

  constructor(context: Context, call: UpstreamCall) {
    this.context = context;
    this.call = call;
    this.relaying = relayAndRead(context, call);
    // An error in it is thrown where it is awaited, and must not end the process before.
    this.relaying.catch(() => undefined);
  }

  async relayed(): Promise<void> {
    await (await this.relaying).rest;
  }

  refuse({ reason }: Problem): Promise<Ending> {
    return this.note(reason, undefined);
  }

  /** For a request that enforcing would have let by without a claim. */
  pass(rule: Rule | undefined): Promise<Ending> {
    return this.note("forwarded", rule);
  }

  private async note(verdict: string, rule: Rule | undefined): Promise<Ending> {
    const { heard, status, rest } = await this.relaying;
    const outcome = "sent" in heard ? outcomeOfFailure(heard).outcome : outcomeByStatus(heard, this.context);
    return { line: { mode: "observe", verdict, status, rule, outcome: rule ? undefined : outcome }, rest };
  }

  execute(write: Write, { claim, number, requestId }: LiveAttempt): Promise<Executed> {
    return this.hear(
      write,
      (marks) => this.context.delivery.answers(claim, write.policy, marks),
      claim ? { verdict: "forwarded", attempt: number, requestId } : { verdict: "store_unavailable" },
    );
  }

  async stop(write: Write, verdict: Refused): Promise<Ending> {
    const onAnswer = (marks: readonly Mark[]): void => {
      if (verdict.kind === "replay" && marks.includes("answered"))
        this.context.delivery.replays(verdict, write.policy);
    };
    return (await this.hear(write, onAnswer, verdictOf(verdict))).finish();
  }

  /** `onAnswer` is told what it will mean that the caller has the API's answer. */
  private async hear(
    write: Write,
    onAnswer: (marks: readonly Mark[]) => void,
    verdict: Verdict,
  ): Promise<Executed> {
    const { operation } = this.context;
    if (isAppliedStream(await this.call.head, this.context)) onAnswer(["answered"]);
    const { heard, status, rest } = await this.relaying;
    if (!("sent" in heard)) await operation.codec.learn?.(heard);
    const result = resultOf(heard, write, this.context);
    onAnswer(marksOf(result, this.context));
    const facts = factsOf(result, heard);
    const location = facts.id && locationOfId(heard as Answer, facts.id, write, this.context);
    const line: Line = { mode: "observe", status, location, ...verdict, ...facts };
    return { result, finish: () => ({ line, rest }) };
  }
}

async function relayAndRead(context: Context, call: UpstreamCall): Promise<Relayed> {
  const { request, channel, operation, delivery } = context;
  const { reply, memory } = channel;
  const head = await call.head;
  if ("sent" in head) {
    const response = failureAnswer(request, head);
    reply.send(response);
    return { heard: head, status: response.status };
  }
  // A copy, because the reply adds headers that must not be stored.
  reply.start(head.status, new HeaderList(head.headers.flat));
  if (!call.readable) reply.flush();
  if (isAppliedStream(head, context)) delivery.streamBegan();
  const heard = await interruptAtLimit(
    call,
    operation.route,
    readAnswer(call, head, operation.route, memory, {
      onChunk: (chunk) => reply.write(chunk),
      isLive: () => true,
    }),
  );
  return { heard, status: head.status, rest: pump(call, reply) };
}

function isAppliedStream(head: Head | Failure, context: Context): boolean {
  return (
    "status" in head &&
    head.headers.get("content-length") === undefined &&
    outcomeOfHead(head, context) === "applied"
  );
}

function verdictOf(verdict: Refused): Verdict {
  if (!("first" in verdict)) return { verdict: verdict.kind };
  const { kind, attempt, first } = verdict;
  const { requestId } = first.record;
  return {
    verdict: kind === "replay" ? "replayed" : kind,
    attempt,
    requestId,
    firstId: apiIdOf(first.record),
  };
}

function factsOf(result: Result, heard: Answer | Failure): Pick<Line, "outcome" | "id" | "layer"> {
  if (result.outcome === "applied") return { outcome: "applied", id: result.id };
  return { outcome: result.outcome, layer: "sent" in heard ? "network" : "upstream" };
}
