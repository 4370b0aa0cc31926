import { REFUSALS } from "../message/explain.ts";
import type { ParsedAllow } from "../protocols/protocol.ts";
import type { Context, Ending, GuardDeps } from "./context.ts";
import { refuse } from "./forward.ts";

/** A model hands back the ticket of a refusal, so that its next equal call runs. */
export async function allow(
  { gate, routes }: GuardDeps,
  context: Context,
  parsed: ParsedAllow,
): Promise<Ending> {
  context.operation = parsed.operation;
  const redeemed = await gate.redeem(parsed.ticket, parsed.identity, (record) => {
    const route = routes.of(record);
    return route.modelMayRepeat ? route : undefined;
  });
  if (redeemed === undefined) return refuse(context, REFUSALS.store_unavailable, {});
  const response = parsed.answer(redeemed.result);
  context.channel.reply.send(response);
  const { result, record } = redeemed;
  const verdict = result === "allowed" ? "allowed" : "invalid_ticket";
  return {
    line: {
      verdict,
      status: response.status,
      attempt: 0,
      requestId: record?.requestId,
      content: record,
    },
  };
}
