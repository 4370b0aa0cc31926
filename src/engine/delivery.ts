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
    // The answer is marked as lost even if the attempt is still running. Otherwise the caller would seem to be still
    // waiting, and its retry would be mistaken for a second call, made in parallel on purpose.
    onAbandon(this.reply, markLost);
  }

  /** Watches a connection for the delivery of the answer. A caller that reconnects is watched on the new one too. */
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
   * In observe mode, chooses the write to mark as answered once this request's answer is delivered. `judged` is what
   * the engine would have done with the request outside observe mode.
   */
  observes(judged: Attempt | Stopped, policy: Policy, marks: readonly Mark[]): void {
    // The engine would have forwarded this request too, so the marks go to the request's own write.
    if (!("kind" in judged)) this.answers(judged.claimId, policy, marks);
    // Outside observe mode, this request would have got an earlier write's answer. So that earlier write is the one to
    // mark as answered.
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
    // Observe mode forwards a request without waiting for the engine, so the answer can go out before `write` is set.
    // The marks are stored once both have happened.
    if (at === undefined || !write) return;
    const cancelled = this.cancelled?.();
    for (const mark of write.marks) this.engine.mark(write.claimId, write.policy, mark, at, cancelled);
  }
}
