import { uptime } from "node:os";
import type { Ms } from "../engine/policy.ts";

/**
 * A change of the wall clock that is larger than this counts as a jump. A smaller one is an ordinary adjustment, and is
 * followed at once.
 */
const JUMP: Ms = 30_000;
/** A jump of the wall clock is accepted as the new time once it has lasted this long. */
const PATIENCE: Ms = 10 * 60_000;

/**
 * A wall clock that ignores a sudden jump until the jump has lasted a while. Entries expire by this clock, so a system
 * clock that is briefly days ahead does not erase them all.
 */
export class SteadyClock {
  private readonly wall: () => Ms;
  private readonly startedAt = performance.now();
  /**
   * The wall clock minus the monotonic clock. It is updated at each reading, except while a jump of the wall clock is
   * being ignored. The time then comes from the monotonic clock plus this offset.
   */
  private offset: Ms;
  /** When the machine booted, computed as the wall clock minus the uptime. */
  private bootedAt: Ms;
  private jumpedAt: Ms | undefined;

  constructor(wall: () => Ms) {
    this.wall = wall;
    this.offset = wall() - this.startedAt;
    this.bootedAt = bootTime(wall());
  }

  /**
   * Every thread or process that shares a store must call this every few seconds. A jump of the system time is
   * noticed only here, so a clock that is rarely read would adopt the new time later than the other clocks.
   */
  readonly now = (): Ms => {
    const wall = this.wall();
    const monotonic = performance.now();
    const step = wall - monotonic - this.offset;
    if (Math.abs(step) > JUMP && !this.believes(step, wall, monotonic))
      return Math.floor(monotonic + this.offset);
    this.offset = wall - monotonic;
    this.jumpedAt = undefined;
    return wall;
  };

  private believes(step: Ms, wall: Ms, monotonic: Ms): boolean {
    // Waking from a suspend looks like a jump, but the new time is right. The computed boot time tells the two apart: a
    // real jump changes it, and a suspend does not.
    const hasSlept = Math.abs(bootTime(wall) - this.bootedAt) < JUMP;
    // A jump is normally accepted only after it has lasted for `PATIENCE`. But a new process may have started while the
    // system clock was wrongly ahead. So it takes a backward jump for the correction, and accepts it at once.
    const mayEndJump = step < 0 && monotonic < this.startedAt + PATIENCE;
    if (hasSlept || mayEndJump) return true;
    this.jumpedAt ??= monotonic;
    if (monotonic < this.jumpedAt + PATIENCE) return false;
    this.bootedAt = bootTime(wall);
    return true;
  }
}

function bootTime(wall: Ms): Ms {
  return wall - uptime() * 1000;
}
