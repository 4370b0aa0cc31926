import { setImmediate as nextTurn } from "node:timers/promises";
import type { Reservation } from "../channel.ts";

/** So much of an answer arrives before its socket can be held back, so it is read whether or not there is room. */
const SMALL_ANSWER = 64 * 1024;
/** The room that an answer waits for if it has no length. It takes more only if that is free. */
const USUAL_ANSWER = 2 ** 20;
/** An answer is in memory as it came, joined, on its way to the store, and annotated. */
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

  /** Undefined if an answer that has reached `size` need not wait. `expected` is its whole size, if that is known. */
  waitAt(size: number, expected = USUAL_ANSWER): Promise<void> | undefined {
    if (size <= SMALL_ANSWER || this.hasWaited) return undefined;
    this.hasWaited = true;
    const wanted = Math.max(size, expected);
    return this.memory.waitFor(COPIES * (wanted - this.paidFor)).then((granted) => {
      if (granted) this.paidFor = wanted;
    });
  }

  /** False if there is no room for so much. */
  growTo(size: number): boolean {
    if (size <= this.paidFor) return true;
    if (!this.memory.take(COPIES * (size - this.paidFor), size <= SMALL_ANSWER)) return false;
    this.paidFor = size;
    return true;
  }

  /**
   * Gives back what an answer of this size has not needed. A large one takes long to search and parse, so it then waits
   * for a turn of the event loop of its own. Were many done in one, the store's replies would be read too late.
   */
  endAt(size: number): Promise<void> | undefined {
    if (this.paidFor > size) this.memory.giveBack(COPIES * (this.paidFor - size));
    if (size <= SMALL_ANSWER) return undefined;
    lastTurn = lastTurn.then(() => nextTurn());
    return lastTurn;
  }
}
