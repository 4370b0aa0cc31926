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
  /** The listener runs when the whole answer has gone out to a caller who is still there. Call this before the answer begins. */
  onDelivered(listener: () => void): void;
  /**
   * Calls the listener when the caller leaves, or at once if it has left already. This method exists only if the caller
   * can leave while the connection stays open.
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

/**
 * Tells the engine when a write's answer has reached its caller, or never will. In observe mode the answer may go out
 * before the engine has said which write it belongs to, so this class waits until it knows both the write and the time
 * of delivery.
 */
export class Delivery {
  /** Whether the caller has said that it no longer waits for this answer. */
  cancelled: (() => Promise<boolean>) | undefined;
  /** Records that the caller has given up on a call that is still running. `awaits` sets this function. */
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

  /** Marks this attempt as lost as soon as its caller gives up, so that a retry is not mistaken for a concurrent call. */
  awaits(claimId: string, policy: Policy): void {
    const markLost = (): void => this.engine.mark(claimId, policy, "lost");
    this.giveUp = markLost;
    onAbandon(this.reply, markLost);
  }

  /** Watches a connection for the delivery of the answer. A caller that reconnects is watched on the new one too. */
  watch(reply: Recipient): void {
    reply.onDelivered(() => this.goneOut());
  }

  /**
   * Declares that this request gets the answer of the attempt `claimId`. Once that answer is delivered, `marks` are
   * stored for the attempt, to record what its caller has received.
   */
  answers(claimId: string | undefined, policy: Policy, marks: readonly Mark[] = ["answered"]): void {
    if (claimId === undefined || marks.length === 0 || this.write !== undefined) return;
    if (!policy.hasToolCalls && marks.includes("answered"))
      this.reply.onClose(() => this.isLost && this.engine.mark(claimId, policy, "lost"));
    this.expect(claimId, policy, notesAnswers(policy) ? marks : []);
  }

  /** Declares that this request gets a replay, whose delivery then marks the earlier write as answered. */
  replays({ first, lost }: Pick<Duplicate, "first" | "lost">, policy: Policy): void {
    const isHandle = "deferred" in first.record;
    if (this.write === undefined && !isHandle && (lost || notesAnswers(policy)))
      this.expect(first.record.claimId, policy, ["answered"]);
  }

  /** Declares that this request gets the API's own answer, because observe mode sent it whatever the engine decided. */
  observes(judged: Attempt | Stopped, policy: Policy, marks: readonly Mark[]): void {
    if (!("kind" in judged)) this.answers(judged.claimId, policy, marks);
    else if (judged.kind === "replay" && marks.includes("answered")) this.replays(judged, policy);
  }

  /** Counts a streamed answer as delivered once its head has gone out, because a stream may never end. */
  streamBegan(): void {
    if (!this.reply.closed) this.goneOut();
  }

  /** Returns when the answer went out, null if it never will, or undefined if it has not gone out within `wait`. */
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
    if (at === undefined || !write) return;
    const cancelled = this.cancelled?.();
    for (const mark of write.marks) this.engine.mark(write.claimId, write.policy, mark, at, cancelled);
  }
}
