import type { Stopped } from "./admission.ts";
import type { Engine } from "./engine.ts";
import type { Ms, Policy } from "./policy.ts";
import { type Mark, notesAnswers } from "./rules/answered.ts";
import type { Attempt, Duplicate } from "./rules/plan.ts";

/** The connection over which a write's caller receives its answer. */
export interface Recipient {
  /** True once the answer has been sent, or the caller has left. */
  readonly closed: boolean;
  /** Calls the listener when the recipient closes, or at once if it is closed already. */
  onClose(listener: () => void): void;
  /**
   * Calls the listener when the whole answer has gone out to a caller who is still there. It must be registered before
   * the answer begins.
   */
  onDelivered(listener: () => void): void;
  /**
   * Calls the listener when the caller leaves, or at once if it has left already. Most transports omit this method,
   * because `onClose` reports that the caller has left. Stdio needs it: the MCP host can go away while its request
   * stays open, waiting for the server's response.
   */
  onLeave?(listener: () => void): void;
}

/** Calls the listener if the caller leaves without its answer. */
export function onAbandon(recipient: Recipient, listener: () => void): void {
  let isDelivered = false;
  recipient.onDelivered(() => {
    isDelivered = true;
  });
  const unlessDelivered = (): void => void (isDelivered || listener());
  if (recipient.onLeave) recipient.onLeave(unlessDelivered);
  else recipient.onClose(unlessDelivered);
}

/** Tells the engine when a write's answer has reached its caller, or never will. */
export class Delivery {
  /** Whether the caller has said that it no longer waits for this answer. */
  cancelled: (() => Promise<boolean>) | undefined;
  /**
   * Marks a running tool call's answer as lost. Call it when the caller gives up. It is undefined until `awaits` has
   * been called.
   */
  giveUp: (() => void) | undefined;
  private readonly engine: Engine;
  private readonly reply: Recipient;
  private at: Ms | undefined;
  private onGoneOut: (() => void) | undefined;
  private write:
    | { readonly claimId: string; readonly policy: Policy; readonly marks: readonly Mark[] }
    | undefined;

  constructor(engine: Engine, reply: Recipient) {
    this.engine = engine;
    this.reply = reply;
    this.watch(reply);
  }

  /** True if the caller has left without its answer. */
  get isLost(): boolean {
    return this.at === undefined && this.reply.closed;
  }

  /** Declares that the caller is waiting for the attempt `claimId`. If it gives up, the answer is marked as lost. */
  awaits(claimId: string, policy: Policy): void {
    const markLost = (): void => this.engine.mark(claimId, policy, "lost");
    this.giveUp = markLost;
    // When the caller gives up, mark the answer as lost at once, even if the attempt is still running. Otherwise a
    // retry would look like a deliberate parallel call from a caller that is still waiting.
    onAbandon(this.reply, markLost);
  }

  /**
   * Notes when the answer has been delivered through `reply`. If the caller reconnects, call this again with the new
   * connection.
   */
  watch(reply: Recipient): void {
    reply.onDelivered(() => this.goneOut());
  }

  /**
   * Call this when the request is about to get the answer of the attempt `claimId`. Once the caller has received that
   * answer, `marks` are stored for the attempt. The usual mark is "answered". For a tool's error it is "failed".
   */
  answers(claimId: string | undefined, policy: Policy, marks: readonly Mark[] = ["answered"]): void {
    if (claimId === undefined || marks.length === 0 || this.write !== undefined) return;
    if (!policy.hasToolCalls && marks.includes("answered"))
      this.reply.onClose(() => this.isLost && this.engine.mark(claimId, policy, "lost"));
    this.expect(claimId, policy, notesAnswers(policy) ? marks : []);
  }

  /**
   * Declares that this request gets a replay. Once the replay is delivered, the earlier write is marked as answered.
   */
  replays({ first, lost }: Pick<Duplicate, "first" | "lost">, policy: Policy): void {
    const isHandle = "deferred" in first.record;
    if (this.write === undefined && !isHandle && (lost || notesAnswers(policy)))
      this.expect(first.record.claimId, policy, ["answered"]);
  }

  /**
   * In observe mode every request is forwarded, even a duplicate. This chooses which write is marked as answered when
   * the answer is delivered. `judged` is what enforce mode would have done with the request.
   */
  observes(judged: Attempt | Stopped, policy: Policy, marks: readonly Mark[]): void {
    // Even outside observe mode, this request would have been sent. So its own write is the one to mark.
    if (!("kind" in judged)) this.answers(judged.claimId, policy, marks);
    // The engine would have replayed an earlier write's answer, so that earlier write is marked as answered.
    else if (judged.kind === "replay" && marks.includes("answered")) this.replays(judged, policy);
  }

  /** Counts a streamed answer as delivered once its head has gone out, because a stream may never end. */
  streamBegan(): void {
    if (!this.reply.closed) this.goneOut();
  }

  /**
   * Waits up to `wait` for the answer to go out, and returns the time at which it did. Returns null if the answer will
   * never go out, or undefined if it still may.
   */
  async outcome(wait: Ms): Promise<Ms | null | undefined> {
    if (this.at === undefined) {
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => {
        timer = setTimeout(resolve, wait);
        this.onGoneOut = resolve;
        this.reply.onClose(resolve);
      });
      clearTimeout(timer);
    }
    return this.at ?? (this.reply.closed ? null : undefined);
  }

  private expect(claimId: string, policy: Policy, marks: readonly Mark[]): void {
    this.write = { claimId, policy, marks };
    this.tell();
  }

  private goneOut(): void {
    if (this.at !== undefined) return;
    this.at = this.engine.now();
    this.onGoneOut?.();
    this.tell();
  }

  private tell(): void {
    const { at, write } = this;
    // Storing the marks needs both `at` (when the answer went out) and `write`. Either may be set first, because
    // observe mode forwards a request without waiting for the engine.
    if (at === undefined || !write) return;
    const cancelled = this.cancelled?.();
    for (const mark of write.marks) this.engine.mark(write.claimId, write.policy, mark, at, cancelled);
  }
}
