import type { Ms } from "../engine/policy.ts";
import { strictlyRising } from "../engine/store.ts";

/** Estimates the store server's clock. Between readings, it advances with this process's monotonic clock. */
export class ServerClock {
  /** The server's time minus `performance.now()`. Until the server first answers, the local wall clock stands in. */
  private offset: Ms = performance.timeOrigin;
  readonly now = strictlyRising(() => Math.floor(performance.now() + this.offset));

  /** Corrects the estimate with the server's time, which `read` fetches. */
  async correct(read: () => Promise<Ms>): Promise<void> {
    const asked = performance.now();
    const time = await read();
    const answered = performance.now();
    // The server read its clock between `asked` and `answered`, which gives a range of possible offsets. The current
    // offset is clamped to that range instead of being replaced, so that a slow reply cannot spoil a good estimate.
    this.offset = Math.min(Math.max(this.offset, time - answered), time - asked);
  }
}
