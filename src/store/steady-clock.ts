import { uptime } from "node:os";
import type { Ms } from "../engine/policy.ts";

/** A smaller step is an ordinary correction, and is followed at once. */
const JUMP: Ms = 30_000;
/** A jump that has not been taken back after this long is the new time. */
const PATIENCE: Ms = 10 * 60_000;

/**
 * A wall clock that waits before it believes a jump, and meanwhile counts on from the time before it. Every entry of a
 * store expires by the clock, so one that is days ahead for a moment would otherwise make the store forget all its writes.
 * The clock must be read every few seconds, so that all who share a store believe a jump at about the same moment.
 */
export class SteadyClock {
  private readonly wall: () => Ms;
  private readonly startedAt = performance.now();
  /** The wall clock less the monotonic one, when the wall clock was last believed. */
  private offset: Ms;
  /** The wall clock less the machine's uptime. Sleep does not change this, though it stops the monotonic clock. */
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
    // A process may have started during a jump ahead, and must then follow the clock back.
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
