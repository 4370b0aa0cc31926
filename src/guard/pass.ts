import { outcomeOfFailure } from "../core/outcome.ts";
import type { UpstreamCall } from "../message/channel.ts";
import { unguardedProblem } from "../message/explain.ts";
import { layerOf, problemAnswer } from "../message/problems.ts";
import { HUNG_UP, pump, relayTimeout } from "../message/relay.ts";
import type { Pass } from "../protocols/protocol.ts";
import type { Context, Ending, Line } from "./context.ts";
import { outcomeByStatus } from "./result.ts";

/** Sends the request as the caller did, whether or not its body has been read. */
export function sendUnchanged({ request, channel, body }: Context, route = request.route): UpstreamCall {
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

/** Relays the answer to a request that does not go through the gate. */
export async function pass(context: Context, how: Pass, call: UpstreamCall): Promise<Ending> {
  const { request, channel } = context;
  const { reply, memory } = channel;
  const { rule, unguarded } = how;
  how.onSend?.(channel);
  if (how.reads) channel.countAsRead();
  if (how.reads || rule) context.breaker?.watchRead(call);
  if (!how.outlivesCaller) reply.onClose(() => call.abort(HUNG_UP));
  const head = await call.head;
  if (how.relay && "status" in head && head.status === 200) return { rest: how.relay(call, head, channel) };
  // The answer may be a subscription, which must not hold on to the memory of writes.
  memory.close();

  const observes = request.route.mode === "observe";
  const marked = unguarded === true && !observes;
  const lineOf = (line: Line): Line | undefined => {
    if (!rule && !unguarded) return undefined;
    const mode = observes ? "observe" : marked ? "unguarded" : undefined;
    return { ...line, rule, mode, outcome: rule ? undefined : line.outcome };
  };
  if ("sent" in head) {
    const problem = unguardedProblem(request.method, head);
    const response = problemAnswer(problem);
    if (marked) response.headers.set("Write-Unguarded", "true");
    reply.send(response);
    const { outcome } = outcomeOfFailure(head);
    return {
      line: lineOf({
        verdict: problem.reason,
        status: response.status,
        layer: layerOf(problem.reason),
        outcome,
      }),
    };
  }
  const { status, headers } = head;
  reply.start(status, marked ? headers.set("Write-Unguarded", "true") : headers);
  const outcome = outcomeByStatus(head, context);
  return { line: lineOf({ verdict: "forwarded", status, outcome }), rest: pump(call, reply) };
}
