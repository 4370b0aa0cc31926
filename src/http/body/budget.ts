import type { Ms } from "../../engine/policy.ts";
import type { Reservation } from "../channel.ts";

/**
 * A request that holds more bytes than this counts as large. Large requests must leave `SHARE_OF_THE_SMALL` of the
 * budget free, so that a few big uploads cannot lock out all small requests.
 */
const LARGE_BYTES = 256 * 1024;
const SHARE_OF_THE_SMALL = 1 / 8;
const SHARE_OF_ONE_CALLER = 3 / 4;
/**
 * If a large answer would make one caller hold more than this fraction of the byte budget, the gateway waits before
 * reading on. The fraction is below `SHARE_OF_ONE_CALLER`, to leave room for that caller's new requests.
 */
const SHARE_TO_WAIT_FOR = 1 / 2;
/**
 * The longest that a write waits for memory to read the API's answer into. Without a limit, slow callers that hold the
 * memory could keep other callers' writes in flight.
 */
const MAX_WAIT: Ms = 30_000;

interface WaitingShare {
  readonly share: Share;
  readonly bytes: number;
  finish(granted: boolean): void;
}

/**
 * Limits the total bytes that requests hold, in memory or on disk. It also limits each caller's part of the total, so
 * that one caller cannot lock out the others.
 */
export class Budget {
  used = 0;
  /** How many unfinished requests have been given bytes from this budget after waiting in a queue. */
  granted = 0;
  private readonly maxBytes: number;
  private readonly byCaller = new Map<string, number>();
  /**
   * For each caller, its requests that are waiting for more bytes, oldest first. These queues need no length limit.
   * Each waiting request already holds some of the budget, so the budget limits how many can wait.
   */
  private readonly waiting = new Map<string, Set<WaitingShare>>();

  constructor(maxBytes: number) {
    this.maxBytes = maxBytes;
  }

  /**
   * Returns a `Share`, which tracks the bytes that one request holds. Close it when the request ends, or those bytes
   * never return to the budget.
   */
  reserve(caller = ""): Share {
    return new Share(this, caller);
  }

  hasRoom({ held, caller }: Share, bytes: number): boolean {
    const spare = this.maxBytes * SHARE_OF_THE_SMALL;
    const ofCaller = this.byCaller.get(caller) ?? 0;
    // One caller may hold only `SHARE_OF_ONE_CALLER` of the budget. The limit is waived while the caller's other
    // requests hold little, so that a lone request can use the whole budget.
    if (ofCaller - held > spare && ofCaller + bytes > this.maxBytes * SHARE_OF_ONE_CALLER) return false;
    // A large request must leave `spare` bytes free for small requests, unless all other requests together hold little.
    const mustSpare = held + bytes > LARGE_BYTES && this.used - held > spare;
    return this.used + bytes <= this.maxBytes - (mustSpare ? spare : 0);
  }

  /** Adds `bytes` to what is in use. A negative number gives bytes back. */
  charge({ caller }: Share, bytes: number): void {
    this.used += bytes;
    this.addFor(caller, bytes);
    if (bytes < 0) this.serveWaiters();
  }

  /**
   * Counts the bytes that a request already holds against the caller `to`, instead of against its current caller. This
   * is needed when a body is read before its sender is identified.
   */
  move({ caller, held }: Share, to: string): void {
    if (held === 0) return;
    this.addFor(caller, -held);
    this.addFor(to, held);
  }

  wait(share: Share, bytes: number): Promise<boolean> {
    return new Promise((resolve) => {
      const queue = this.waiting.get(share.caller) ?? new Set();
      const finish = (granted: boolean): void => {
        clearTimeout(timer);
        queue.delete(waiter);
        if (queue.size === 0) this.waiting.delete(share.caller);
        resolve(granted && share.grant(bytes));
      };
      const waiter = { share, bytes, finish };
      const timer = setTimeout(finish, MAX_WAIT, false);
      this.waiting.set(share.caller, queue.add(waiter));
      this.serveWaiters();
    });
  }

  private addFor(caller: string, bytes: number): void {
    const ofCaller = (this.byCaller.get(caller) ?? 0) + bytes;
    if (ofCaller > 0) this.byCaller.set(caller, ofCaller);
    else this.byCaller.delete(caller);
  }

  private serveWaiters(): void {
    for (const queue of this.waiting.values()) {
      for (const { share, bytes, finish } of queue) {
        const ofCaller = this.byCaller.get(share.caller) ?? 0;
        const fits = ofCaller + bytes <= this.maxBytes * SHARE_TO_WAIT_FOR && this.hasRoom(share, bytes);
        // An answer must be read even if it is larger than the whole budget. So a waiting request may exceed the
        // budget, but only when no other request holds bytes that it got by waiting.
        if (this.granted > 0 && !fits) break;
        finish(true);
      }
    }
  }
}

export class Share implements Reservation {
  held = 0;
  caller: string;
  private readonly budget: Budget;
  private hasGrant = false;
  private closed = false;
  private cleanUp: (() => void) | undefined;

  constructor(budget: Budget, caller: string) {
    this.budget = budget;
    this.caller = caller;
  }

  assignTo(caller: string): void {
    this.budget.move(this, caller);
    this.caller = caller;
  }

  take(bytes: number, regardless = false): boolean {
    if (this.closed || !(regardless || this.budget.hasRoom(this, bytes))) return false;
    this.held += bytes;
    this.budget.charge(this, bytes);
    return true;
  }

  waitFor(bytes: number): Promise<boolean> {
    return this.budget.wait(this, bytes);
  }

  grant(bytes: number): boolean {
    if (!this.take(bytes, true)) return false;
    if (!this.hasGrant) this.budget.granted++;
    this.hasGrant = true;
    return true;
  }

  giveBack(bytes: number): void {
    const given = Math.min(bytes, this.held);
    this.held -= given;
    if (given > 0) this.budget.charge(this, -given);
  }

  onClose(cleanUp: () => void): void {
    this.cleanUp = cleanUp;
  }

  close(): void {
    if (this.closed) return;
    this.closed = true;
    if (this.hasGrant) this.budget.granted--;
    this.giveBack(this.held);
    this.cleanUp?.();
  }
}
