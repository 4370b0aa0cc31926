import type { Ms } from "../engine/policy.ts";
import { strictlyRising } from "../engine/store.ts";

/** Estimates the store server's clock. Between readings, it advances with this process's monotonic clock. */
export class ServerClock {
  /** The server's time minus `performance.now()`. Until the server first answers, the local wall clock stands in. */
  private offset: Ms = performance.timeOrigin;
  readonly now = strictlyRising(() => Math.floor(performance.now() + this.offset));

  /**
   * Corrects the estimate with a new reading of the server's time. The server took that reading at some point during
   * the round trip, so the offset moves only as far as is needed to agree with that. A slow answer thus does little
   * harm.
   */
  async correct(read: () => Promise<Ms>): Promise<void> {
    const asked = performance.now();
    const time = await read();
    const answered = performance.now();
    this.offset = Math.min(Math.max(this.offset, time - answered), time - asked);
  }
}
