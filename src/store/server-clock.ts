import type { Ms } from "../engine/policy.ts";
import { strictlyRising } from "../engine/store.ts";

/** Estimates the store server's clock. Between readings, it advances with this process's monotonic clock. */
export class ServerClock {
  /** The server's time minus `performance.now()`. Until the server first answers, the local wall clock stands in. */
  private offset: Ms = performance.timeOrigin;
  readonly now = strictlyRising(() => Math.floor(performance.now() + this.offset));

  /**
   * Corrects the estimate with a new reading of the server's time. The server read its clock at some moment between the
   * request and the reply, which gives a range of possible offsets. If the current offset is outside that range, it
   * moves to the nearer end of the range. Otherwise it stays as it is. A slow reply gives a wide range, and so cannot
   * spoil a good estimate.
   */
  async correct(read: () => Promise<Ms>): Promise<void> {
    const asked = performance.now();
    const time = await read();
    const answered = performance.now();
    this.offset = Math.min(Math.max(this.offset, time - answered), time - asked);
  }
}
