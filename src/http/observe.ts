import type { Stopped } from "../engine/admission.ts";
import type { Failure } from "../engine/outcome.ts";
import { outcomeOfFailure } from "../engine/outcome.ts";
import type { Attempt } from "../engine/rules/plan.ts";
import type { Write } from "../engine/write.ts";
import type { Observed } from "../flow/flow.ts";
import { marksOf } from "../flow/result.ts";
import type { Rule } from "../journal/line.ts";
import type { Head, UpstreamCall } from "./channel.ts";
import { locationOfId } from "./evidence.ts";
import type { Exchange } from "./exchange.ts";
import type { Answer } from "./message/answer.ts";
import { HeaderList } from "./message/header-list.ts";
import { failureAnswer, interruptAtLimit, pump, readAnswer } from "./relay.ts";
import { outcomeByStatus, outcomeOfHead, resultOf } from "./result.ts";

interface Relayed {
  readonly received: Answer | Failure;
  /** The status that the caller was sent. */
  readonly status: number;
  readonly rest?: Promise<void>;
}

/** Passes the API's answer to the caller untouched, and reads it on the way. It serves `mode: observe`. */
export class Observer {
  private readonly exchange: Exchange;
  private readonly call: UpstreamCall;
  private readonly relaying: Promise<Relayed>;

  constructor(exchange: Exchange, call: UpstreamCall) {
    this.exchange = exchange;
    this.call = call;
    this.relaying = relayAndRead(exchange, call);
    // The error is thrown later, where `relaying` is awaited. Until then it must not count as an unhandled rejection.
    this.relaying.catch(() => undefined);
  }

  /** Resolves when the whole answer has been passed on. */
  async relayed(): Promise<void> {
    await (await this.relaying).rest;
  }

  /**
   * Journals an observed request that is not run through the engine. That happens in two cases:
   * - `mode: enforce` would have refused the request outright.
   * - A built-in rule exempts the request from guarding, for example because it is a POST that only searches. `rule`
   *   then names that rule.
   */
  async note(verdict: string, rule?: Rule): Promise<void> {
    const { received, status } = await this.relaying;
    const outcome =
      "sent" in received ? outcomeOfFailure(received).outcome : outcomeByStatus(received, this.exchange);
    await this.exchange.end({ mode: "observe", verdict, status, rule, outcome: rule ? undefined : outcome });
    await this.relayed();
  }

  async readOutcome(write: Write, judged: Attempt | Stopped): Promise<Observed> {
    const { exchange } = this;
    const { operation, delivery } = exchange;
    if (isAppliedStream(await this.call.head, exchange))
      delivery.observes(judged, write.policy, ["answered"]);
    const { received, status } = await this.relaying;
    if (!("sent" in received)) await operation.codec.learn?.(received);
    const result = resultOf(received, write, exchange);
    if (result.outcome === "applied" && result.id)
      exchange.location = locationOfId(received as Answer, result.id, write, operation);
    const marks = marksOf(result, exchange.parsed?.conduct?.declined());
    return { result, marks, layer: "sent" in received ? "network" : "upstream", status };
  }
}

async function relayAndRead(exchange: Exchange, call: UpstreamCall): Promise<Relayed> {
  const { request, channel, operation, delivery } = exchange;
  const { reply, memory } = channel;
  const head = await call.head;
  if ("sent" in head) {
    const response = failureAnswer(request, head);
    reply.send(response);
    return { received: head, status: response.status };
  }
  // `reply` gets a copy of the header list, because it adds headers of its own, which must not end up in the stored
  // answer.
  reply.start(head.status, new HeaderList(head.headers.flat));
  if (!call.readable) reply.flush();
  if (isAppliedStream(head, exchange)) delivery.streamBegan();
  const received = await interruptAtLimit(
    call,
    operation.route,
    readAnswer(call, head, operation.route, memory, {
      onChunk: (chunk) => reply.write(chunk),
      isLive: () => true,
    }),
  );
  return { received, status: head.status, rest: pump(call, reply) };
}

function isAppliedStream(head: Head | Failure, exchange: Exchange): boolean {
  return (
    "status" in head &&
    head.headers.get("content-length") === undefined &&
    outcomeOfHead(head, exchange) === "applied"
  );
}
