import { lineOfObserved } from "../adapter/lines.ts";
import type { Problem } from "../adapter/problem.ts";
import { marksOf } from "../adapter/result.ts";
import type { Refused } from "../engine/admission.ts";
import type { LiveAttempt } from "../engine/lease.ts";
import type { Failure } from "../engine/outcome.ts";
import { outcomeOfFailure } from "../engine/outcome.ts";
import type { Attempt } from "../engine/rules/plan.ts";
import type { Write } from "../engine/write.ts";
import type { Rule } from "../journal/line.ts";
import type { Head, UpstreamCall } from "./channel.ts";
import { locationOfId } from "./evidence.ts";
import type { Ending, Exchange, Executed, Mode } from "./exchange.ts";
import type { Answer } from "./message/answer.ts";
import { HeaderList } from "./message/header-list.ts";
import { failureAnswer, interruptAtLimit, pump, readAnswer } from "./relay.ts";
import { outcomeByStatus, outcomeOfHead, resultOf } from "./result.ts";

interface Relayed {
  readonly heard: Answer | Failure;
  /** As the caller got it. */
  readonly status: number;
  readonly rest?: Promise<void>;
}

/**
 * `mode: observe`. The write has gone to the API untouched, and the engine says what it would have done. The
 * store ends up as if the route were enforced, so that turning it on later forgets nothing.
 */
export class Observer implements Mode {
  readonly probes = false;
  private readonly exchange: Exchange;
  private readonly call: UpstreamCall;
  private readonly relaying: Promise<Relayed>;

  constructor(exchange: Exchange, call: UpstreamCall) {
    this.exchange = exchange;
    this.call = call;
    this.relaying = relayAndRead(exchange, call);
    // An error in it is thrown where it is awaited, and must not end the process before.
    this.relaying.catch(() => undefined);
  }

  async relayed(): Promise<void> {
    await (await this.relaying).rest;
  }

  refuse({ reason }: Problem): Promise<Ending> {
    return this.note(reason, undefined);
  }

  /** Notes a request that enforcing would have let by without a claim. */
  pass(rule: Rule | undefined): Promise<Ending> {
    return this.note("forwarded", rule);
  }

  private async note(verdict: string, rule: Rule | undefined): Promise<Ending> {
    const { heard, status, rest } = await this.relaying;
    const outcome = "sent" in heard ? outcomeOfFailure(heard).outcome : outcomeByStatus(heard, this.exchange);
    return { line: { mode: "observe", verdict, status, rule, outcome: rule ? undefined : outcome }, rest };
  }

  execute(write: Write, attempt: LiveAttempt): Promise<Executed> {
    return this.hear(write, attempt);
  }

  async stop(write: Write, verdict: Refused): Promise<Ending> {
    return (await this.hear(write, verdict)).finish();
  }

  private async hear(write: Write, judged: Attempt | Refused): Promise<Executed> {
    const { exchange } = this;
    const { operation, delivery } = exchange;
    if (isAppliedStream(await this.call.head, exchange))
      delivery.observes(judged, write.policy, ["answered"]);
    const { heard, status, rest } = await this.relaying;
    if (!("sent" in heard)) await operation.codec.learn?.(heard);
    const result = resultOf(heard, write, exchange);
    delivery.observes(judged, write.policy, marksOf(result, exchange.parsed?.conduct?.declined()));
    const line = lineOfObserved(judged, result, "sent" in heard ? "network" : "upstream", status);
    exchange.location = line.id && locationOfId(heard as Answer, line.id, write, exchange);
    return { result, finish: () => ({ line, rest }) };
  }
}

async function relayAndRead(exchange: Exchange, call: UpstreamCall): Promise<Relayed> {
  const { request, channel, operation, delivery } = exchange;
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
  if (isAppliedStream(head, exchange)) delivery.streamBegan();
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

function isAppliedStream(head: Head | Failure, exchange: Exchange): boolean {
  return (
    "status" in head &&
    head.headers.get("content-length") === undefined &&
    outcomeOfHead(head, exchange) === "applied"
  );
}
