import type { Ms } from "../engine/policy.ts";
import { strictlyRising } from "../engine/store.ts";

/** The server's clock, carried forward between readings by this process's monotonic one. */
export class ServerClock {
  /** The gateway's own wall clock serves only until the server has first answered. */
  private offset: Ms = performance.timeOrigin;
  readonly now = strictlyRising(() => Math.floor(performance.now() + this.offset));

  /** The server read its clock between the question and the answer, so a slow answer corrects little. */
  async correct(read: () => Promise<Ms>): Promise<void> {
    const asked = performance.now();
    const time = await read();
    const answered = performance.now();
    this.offset = Math.min(Math.max(this.offset, time - answered), time - asked);
  }
}
