import { NotApplied } from "../library/functions/errors.ts";
import { EncodedValue, type Work } from "../library/functions/options.ts";
import type { CallMessage, Send } from "./messages.ts";

/**
 * Thrown in the sidecar when the client's function has thrown. The real error is never sent to the sidecar: the client
 * keeps it, and throws it to its own caller.
 */
export class FunctionThrew extends Error {
  override readonly name = "FunctionThrew";
}

/** How long the client's function runs before the sidecar starts to watch for the loss of its claim. */
const WATCH_AFTER_MS = 20;

type Ending = Extract<CallMessage, { type: "returned" | "threw" }>;

/**
 * A `once` call has two callbacks: the function that makes the write, and `check`, which asks whether the write was
 * applied. Both run in the client's process. This class stands in for them in the sidecar, by sending a message to the
 * client and awaiting the reply.
 */
export class RemoteFunction {
  private readonly id: number;
  private readonly send: Send;
  private wasAsked = false;
  private ending: Ending | undefined;
  private onEnding: ((ending: Ending) => void) | undefined;
  /**
   * The checks that await a reply, oldest first. A check that timed out stays in the queue, so that its late reply is
   * not taken for that of a later check.
   */
  private readonly checks: ((json: string | undefined) => void)[] = [];

  constructor(id: number, send: Send) {
    this.id = id;
    this.send = send;
  }

  readonly work: Work<EncodedValue> = async (attempt) => {
    if (this.ending) throw new NotApplied("the client gave the call up before its function was due");
    const { id } = this;
    this.wasAsked = true;
    this.send({ type: "run", id, requestId: attempt.requestId, effectKey: attempt.effectKey });
    // The watch for a lost claim starts after a delay, because `attempt.signal` is slow to create. Most functions end
    // sooner, and never pay that cost.
    const watch = setTimeout(() => this.reportLoss(attempt.signal), WATCH_AFTER_MS);
    const ending = await new Promise<Ending>((resolve) => {
      this.onEnding = resolve;
    });
    clearTimeout(watch);
    if (ending.type === "returned") return new EncodedValue(ending.value);
    throw ending.notApplied ? new NotApplied() : new FunctionThrew();
  };

  readonly check = async (): Promise<EncodedValue> => {
    if (this.ending) throw new FunctionThrew();
    this.send({ type: "check", id: this.id });
    const json = await new Promise<string | undefined>((resolve) => this.checks.push(resolve));
    if (json === undefined) throw new FunctionThrew();
    return new EncodedValue(json);
  };

  receive(message: Exclude<CallMessage, { type: "once" }>): void {
    if (message.type === "checked") this.checks.shift()?.(message.value);
    else this.end(message);
  }

  /**
   * Ends the call because the client has disconnected. If the client had already been told to run the function, it may
   * have done so, and the outcome is unknown. Otherwise the write was not applied.
   */
  abandon(): void {
    this.end({ type: "threw", id: this.id, notApplied: !this.wasAsked });
  }

  /** Records how the function ended. Later reports are ignored, because an interrupted client may send a second one. */
  private end(ending: Ending): void {
    if (this.ending) return;
    this.ending = ending;
    this.onEnding?.(ending);
    for (const reply of this.checks.splice(0)) reply(undefined);
  }

  private reportLoss(signal: AbortSignal): void {
    const sendLost = (): void => {
      if (!this.ending) this.send({ type: "lost", id: this.id });
    };
    if (signal.aborted) sendLost();
    else signal.onabort = sendLost;
  }
}
