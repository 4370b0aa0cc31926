import { type Mark, notesAnswers } from "../core/answered.ts";
import type { Duplicate } from "../core/plan.ts";
import type { Ms, Policy } from "../core/policy.ts";
import type { Gate } from "../gate/gate.ts";
import type { Reply } from "../message/channel.ts";

/**
 * Tells the gate when a write's answer has reached its caller, or never will. An observer's answer may be gone before the gate
 * has said whose it is, so the two facts come in either order.
 */
export class Delivery {
  /** Whether the caller has said that it no longer waits for this answer. */
  cancelled: (() => Promise<boolean>) | undefined;
  private readonly gate: Gate;
  private readonly reply: Reply;
  private at: Ms | undefined;
  private onGoneOut: (() => void) | undefined;
  private write:
    | { readonly claim: string; readonly policy: Policy; readonly marks: readonly Mark[] }
    | undefined;

  constructor(gate: Gate, reply: Reply) {
    this.gate = gate;
    this.reply = reply;
    this.watch(reply);
  }

  /** The caller has left without its answer. */
  get isLost(): boolean {
    return this.at === undefined && this.reply.closed;
  }

  /** Also for a caller that has come back on another connection. */
  watch(reply: Reply): void {
    reply.onDelivered(() => this.goneOut());
  }

  /** The answer to this request is that of the write with this claim, which gets `marks` once it has arrived. */
  answers(claim: string | undefined, policy: Policy, marks: readonly Mark[] = ["answered"]): void {
    if (claim === undefined || this.write !== undefined) return;
    if (policy.replaysLost && marks.includes("answered"))
      this.reply.onClose(() => this.isLost && this.gate.mark(claim, policy, "lost"));
    this.expect(claim, policy, notesAnswers(policy) ? marks : []);
  }

  /** The answer to this request is a replay. */
  replays({ first, lost }: Pick<Duplicate, "first" | "lost">, policy: Policy): void {
    const isHandle = "deferred" in first.record;
    if (this.write === undefined && !isHandle && (lost || notesAnswers(policy)))
      this.expect(first.record.claim, policy, ["answered"]);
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

  private expect(claim: string, policy: Policy, marks: readonly Mark[]): void {
    this.write = { claim, policy, marks };
    this.tell();
  }

  private goneOut(): void {
    if (this.at !== undefined) return;
    this.at = this.gate.now();
    this.onGoneOut?.();
    this.tell();
  }

  private tell(): void {
    const { at, write } = this;
    if (at === undefined || !write) return;
    const cancelled = this.cancelled?.();
    for (const mark of write.marks) this.gate.mark(write.claim, write.policy, mark, at, cancelled);
  }
}
