import type { Stopped } from "./admission.ts";
import type { Engine } from "./engine.ts";
import type { Ms, Policy } from "./policy.ts";
import { type Mark, notesAnswers } from "./rules/answered.ts";
import type { Attempt, Duplicate } from "./rules/plan.ts";

/** The way to a write's caller. */
export interface Recipient {
  /** The answer has been sent, or the caller has left. */
  readonly closed: boolean;
  /** The listener runs at once if it is closed already. */
  onClose(listener: () => void): void;
  /** The listener runs when the whole answer has gone out to a caller who is still there. Call this before the answer begins. */
  onDelivered(listener: () => void): void;
  /** A caller that can leave without this closing has it. The listener runs at once if it has left already. */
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
 * Tells the engine when a write's answer has reached its caller, or never will. An observer's answer may be gone before the engine
 * has said whose it is, so the two facts come in either order.
 */
export class Delivery {
  /** Whether the caller has said that it no longer waits for this answer. */
  cancelled: (() => Promise<boolean>) | undefined;
  /** After `awaits`, this notes that the call has ended for its caller, though it runs on. */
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

  /** The caller has left without its answer. */
  get isLost(): boolean {
    return this.at === undefined && this.reply.closed;
  }

  /** The store learns at once if the caller gives this attempt up, so that its retry is not taken for an overlapping call. */
  awaits(claimId: string, policy: Policy): void {
    const markLost = (): void => this.engine.mark(claimId, policy, "lost");
    this.giveUp = markLost;
    onAbandon(this.reply, markLost);
  }

  /** A caller that has come back on another connection is watched there too. */
  watch(reply: Recipient): void {
    reply.onDelivered(() => this.goneOut());
  }

  /** The answer to this request is that of the write with this claim, which gets `marks` once it has arrived. */
  answers(claimId: string | undefined, policy: Policy, marks: readonly Mark[] = ["answered"]): void {
    if (claimId === undefined || marks.length === 0 || this.write !== undefined) return;
    if (!policy.hasToolCalls && marks.includes("answered"))
      this.reply.onClose(() => this.isLost && this.engine.mark(claimId, policy, "lost"));
    this.expect(claimId, policy, notesAnswers(policy) ? marks : []);
  }

  /** The answer to this request is a replay. */
  replays({ first, lost }: Pick<Duplicate, "first" | "lost">, policy: Policy): void {
    const isHandle = "deferred" in first.record;
    if (this.write === undefined && !isHandle && (lost || notesAnswers(policy)))
      this.expect(first.record.claimId, policy, ["answered"]);
  }

  /** The answer is the API's own, to a request that was sent whatever the engine said. */
  observes(judged: Attempt | Stopped, policy: Policy, marks: readonly Mark[]): void {
    if (!("kind" in judged)) this.answers(judged.claimId, policy, marks);
    else if (judged.kind === "replay" && marks.includes("answered")) this.replays(judged, policy);
  }

  /** A stream may never end, so it counts from its head. */
  streamBegan(): void {
    if (!this.reply.closed) this.goneOut();
  }

  /** When the answer went out. Null if it never will, and undefined if it has not within `wait`. */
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
