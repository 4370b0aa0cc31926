import type { GuardedCall } from "../guarded-call.ts";
import { Refusal } from "../problems.ts";
import type { Reply } from "../reply.ts";
import { Envelope } from "./envelope.ts";
import { serveMcp } from "./mcp/serve-mcp.ts";

/** The path of a request on a route with `protocol: mcp` or `protocol: graphql`. */
export async function serveProtocol(guarded: GuardedCall, reply: Reply, draining: boolean): Promise<void> {
  const envelope = new Envelope(guarded, reply, draining);
  try {
    await serveMcp(envelope);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    await envelope.judge(error);
  }
}
