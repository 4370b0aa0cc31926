import { setImmediate as nextTurn } from "node:timers/promises";
import type { Reservation } from "../channel.ts";

/** This much of an answer arrives before its socket can be paused, so it is read whether or not there is room. */
const SMALL_ANSWER = 64 * 1024;
/**
 * The size that is assumed for an answer without a Content-Length. If the answer grows larger, it does not wait again,
 * and gets more room only if some is available at once.
 */
const USUAL_ANSWER = 2 ** 20;
/**
 * How many copies of an answer may be in memory: its chunks, the joined bytes, the stored form and the annotated form.
 */
const COPIES = 4;

let lastTurn = Promise.resolve();

/** One answer's part of `maxBuffered`. A large answer waits in its socket until there is room for it. */
export class AnswerRoom {
  private readonly memory: Reservation;
  private paidFor = 0;
  private hasWaited = false;

  constructor(memory: Reservation) {
    this.memory = memory;
  }

  /**
   * Waits for room for an answer that has reached `size`, or returns undefined if it need not wait. `expected` is the
   * answer's whole size, if that is known.
   */
  waitAt(size: number, expected = USUAL_ANSWER): Promise<void> | undefined {
    if (size <= SMALL_ANSWER || this.hasWaited) return undefined;
    this.hasWaited = true;
    const wanted = Math.max(size, expected);
    return this.memory.waitFor(COPIES * (wanted - this.paidFor)).then((granted) => {
      if (granted) this.paidFor = wanted;
    });
  }

  /** Reserves room for an answer of `size` bytes. Returns false if there is not enough. */
  growTo(size: number): boolean {
    if (size <= this.paidFor) return true;
    if (!this.memory.take(COPIES * (size - this.paidFor), size <= SMALL_ANSWER)) return false;
    this.paidFor = size;
    return true;
  }

  /**
   * Gives back the room that the finished answer did not need. A large answer then waits for its own turn of the event
   * loop, because parsing many of them in one turn would delay the store's replies for too long.
   */
  endAt(size: number): Promise<void> | undefined {
    if (this.paidFor > size) this.memory.giveBack(COPIES * (this.paidFor - size));
    if (size <= SMALL_ANSWER) return undefined;
    lastTurn = lastTurn.then(() => nextTurn());
    return lastTurn;
  }
}
