import { setImmediate as nextTurn } from "node:timers/promises";
import type { Reservation } from "../channel.ts";

/**
 * When the memory limit `maxBuffered` is reached, the gateway pauses reading the API's answers. An answer up to this
 * size is read anyway. Pausing would save no memory, because this many bytes arrive before a socket can be paused.
 */
const SMALL_ANSWER = 64 * 1024;
/** The size that is assumed when memory is reserved for a large answer without a Content-Length. */
const USUAL_ANSWER = 2 ** 20;
/**
 * An answer is charged to `maxBuffered` at this multiple of its size, because this many copies may exist at once: the
 * chunks as they arrived, the joined bytes, the stored copy, and the copy with the request id added.
 */
const COPIES = 4;

let lastTurn = Promise.resolve();

/**
 * Reserves memory ("room") under `maxBuffered` for one answer from the API. If a large answer does not fit, the gateway
 * pauses reading it until enough memory is free.
 */
export class AnswerRoom {
  private readonly memory: Reservation;
  private paidFor = 0;
  private hasWaited = false;

  constructor(memory: Reservation) {
    this.memory = memory;
  }

  /**
   * Call this when `size` bytes of the answer have arrived. The first time that `size` exceeds `SMALL_ANSWER`, this
   * returns a promise that waits for enough memory to hold the whole answer, estimated at `expected` bytes. Every other
   * call returns undefined.
   */
  waitAt(size: number, expected = USUAL_ANSWER): Promise<void> | undefined {
    // Reading pauses for memory only once per answer. If the answer later outgrows `expected`, it can take only memory
    // that is already free.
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
   * Call this when reading has ended at `size` bytes, to give back unused memory. If it returns a promise, await that
   * before parsing the answer.
   */
  endAt(size: number): Promise<void> | undefined {
    if (this.paidFor > size) this.memory.giveBack(COPIES * (this.paidFor - size));
    if (size <= SMALL_ANSWER) return undefined;
    // Only one large answer is parsed per turn of the event loop. Parsing many in one turn would block the thread and
    // delay the store's replies.
    lastTurn = lastTurn.then(() => nextTurn());
    return lastTurn;
  }
}
