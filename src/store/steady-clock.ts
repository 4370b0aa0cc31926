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
 * A wall clock that ignores a sudden jump until the jump has lasted a while, and meanwhile keeps counting from the old
 * time. Entries expire by this clock. If it followed a system clock that was briefly days ahead, all writes would be
 * erased. Each thread or process that shares a store must read its SteadyClock every few seconds, so that they all
 * accept a jump at about the same moment.
 */
export class SteadyClock {
  private readonly wall: () => Ms;
  private readonly startedAt = performance.now();
  /**
   * The wall clock minus the monotonic clock. It is updated at each reading, except while a jump of the wall clock is
   * being ignored. The time then comes from the monotonic clock plus this offset.
   */
  private offset: Ms;
  /**
   * When the machine booted, computed as the wall clock minus the uptime. It is used to tell a suspend from a real jump
   * of the wall clock. A suspend advances the wall clock and the uptime equally, so this value stays the same. A real
   * jump changes this value.
   */
  private bootedAt: Ms;
  private jumpedAt: Ms | undefined;

  constructor(wall: () => Ms) {
    this.wall = wall;
    this.offset = wall() - this.startedAt;
    this.bootedAt = bootTime(wall());
  }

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
    const hasSlept = Math.abs(bootTime(wall) - this.bootedAt) < JUMP;
    // A process that has just started accepts a backward jump at once. It may have started while the system clock was
    // wrongly ahead, and then this jump is the correction.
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
