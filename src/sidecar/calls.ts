import { overloaded } from "../flow/problem.ts";
import { NotApplied, WriteRefused } from "../library/functions/errors.ts";
import { checkedCall, type FunctionCall } from "../library/functions/options.ts";
import type { OpenGuard } from "../library/open-guard.ts";
import { type CallMessage, MAX_OPEN_CALLS, type OnceMessage, type Send } from "./messages.ts";
import { FunctionThrew, RemoteFunction } from "./remote-function.ts";

const TOO_MANY = overloaded(`This process has ${MAX_OPEN_CALLS} calls open already.`);

/** Translates a client's messages into calls of `once`, and the ends of those calls back into messages. */
export class Calls {
  private readonly guard: OpenGuard;
  private readonly send: Send;
  private readonly open = new Map<number, RemoteFunction>();

  constructor(guard: OpenGuard, send: Send) {
    this.guard = guard;
    this.send = send;
  }

  receive(message: CallMessage): void {
    // A reply for a call that is not open is ignored, because the client may have sent it just as the call ended.
    if (message.type !== "once") this.open.get(message.id)?.receive(message);
    else if (this.open.has(message.id))
      this.send({ type: "error", kind: "protocol", message: `id: the call ${message.id} is still open` });
    else void this.run(message);
  }

  /** Ends all open calls, because the client is gone. */
  abandon(): void {
    for (const remote of this.open.values()) remote.abandon();
  }

  private async run(message: OnceMessage): Promise<void> {
    const { id } = message;
    const remote = new RemoteFunction(id, this.send);
    this.open.set(id, remote);
    try {
      if (this.open.size > MAX_OPEN_CALLS) throw new WriteRefused(TOO_MANY);
      const { replay } = await this.guard.once(callOf(message, remote), remote.work);
      this.send(
        replay ? { type: "replayed", id, value: replay.json || "null", by: replay.by } : { type: "done", id },
      );
    } catch (error) {
      this.send({ ...messageOf(error as Error), id });
    } finally {
      this.open.delete(id);
    }
  }
}

/**
 * Turns a `once` message into a call. The input's JSON text is passed on as the client sent it, and gets the same
 * content key as when a Node program calls `once` with that value.
 */
function callOf(message: OnceMessage, remote: RemoteFunction): FunctionCall {
  const { operation, input, bytes, requestId, caller, check, after } = message;
  if (input !== undefined && bytes !== undefined) throw new TypeError("give input or bytes, but not both");
  const body = bytes === undefined ? Buffer.from(input ?? "") : Buffer.from(bytes, "base64");
  const options = {
    operation,
    input: body,
    requestId,
    caller,
    check: check ? remote.check : undefined,
    after,
  };
  return { ...checkedCall(options, remote.work), isBytes: bytes !== undefined };
}

function messageOf(error: Error): Parameters<Send>[0] {
  if (error instanceof FunctionThrew || error instanceof NotApplied) return { type: "done" };
  const { message } = error;
  if (!(error instanceof WriteRefused))
    return { type: "error", kind: error instanceof TypeError ? "call" : "internal", message };
  const { reason, retryable, retryAfterMs, requestId } = error;
  return { type: "refused", reason, message, retryable, retryAfterMs, requestId, resultId: error.id };
}
