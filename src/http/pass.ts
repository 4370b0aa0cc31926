import { isSafe } from "../config/route.ts";
import { outcomeOfFailure } from "../engine/outcome.ts";
import { unguardedProblem } from "../flow/explain.ts";
import { layerOf } from "../flow/problem.ts";
import type { Summary } from "../flow/summary.ts";
import type { UpstreamCall } from "./channel.ts";
import type { Exchange } from "./exchange.ts";
import { problemFor } from "./message/problem-page.ts";
import type { Pass } from "./protocol.ts";
import { HUNG_UP, pump, relayTimeout } from "./relay.ts";
import { outcomeByStatus } from "./result.ts";

/** Sends the caller's request to the API unchanged, from the buffered body if it has been read, or else as a stream. */
export function sendUnchanged({ request, channel, body }: Exchange, route = request.route): UpstreamCall {
  if (body === undefined) return channel.sendAsItComes();
  const { method, target } = request;
  return channel.send({
    method,
    target,
    headers: channel.upstreamHeaders(),
    body: body.take(),
    timeout: relayTimeout(route),
  });
}

/** Relays the answer to a request that does not go through the engine. */
export async function pass(exchange: Exchange, how: Pass, call: UpstreamCall): Promise<void> {
  const { request, channel } = exchange;
  const { reply, memory } = channel;
  const { rule, unguarded } = how;
  const noted = how.onSend?.(reply);
  if (how.reads) channel.countAsRead();
  if (how.reads || rule) exchange.breaker?.watchRead(call);
  if (!how.outlivesCaller) reply.onClose(() => call.abort(HUNG_UP));
  const [head] = await Promise.all([call.head, noted]);
  if (how.relay && "status" in head && head.status === 200) return how.relay(call, head, channel);
  // The request's share of `maxBuffered` is given back now, and not when the answer ends. The answer may be a
  // subscription that never ends, which would hold memory that writes need.
  memory.close();

  const observes = request.route.mode === "observe";
  const marked = unguarded === true && !observes;
  const journal = async (summary: Summary): Promise<void> => {
    const mode = observes ? "observe" : marked ? "unguarded" : undefined;
    if (rule || unguarded)
      await exchange.end({ ...summary, rule, mode, outcome: rule ? undefined : summary.outcome });
  };
  if ("sent" in head) {
    const problem = unguardedProblem(isSafe(request.method), head);
    const response = problemFor(request.headers, problem);
    if (marked) response.headers.set("Write-Unguarded", "true");
    reply.send(response);
    const { outcome } = outcomeOfFailure(head);
    return journal({
      verdict: problem.reason,
      status: response.status,
      layer: layerOf(problem.reason),
      outcome,
    });
  }
  const { status, headers } = head;
  reply.start(status, marked ? headers.set("Write-Unguarded", "true") : headers);
  const outcome = outcomeByStatus(head, exchange);
  await Promise.all([pump(call, reply), journal({ verdict: "forwarded", status, outcome })]);
}
