import type { Ms } from "../../engine/policy.ts";
import type { Reservation } from "../channel.ts";

/** Requests that hold more than this must leave a share of the limit to the others. */
const LARGE_BYTES = 256 * 1024;
const SHARE_OF_THE_SMALL = 1 / 8;
const SHARE_OF_ONE_CALLER = 3 / 4;
/** A caller's answers leave it room for new requests. */
const SHARE_TO_WAIT_FOR = 1 / 2;
/** Slow readers can hold the room for long, and a write must not stay in flight for their sake. */
const MAX_WAIT: Ms = 30_000;

interface Waiter {
  readonly share: Share;
  readonly bytes: number;
  finish(granted: boolean): void;
}

/** The bytes that all requests together may hold, in memory or on disk. No caller can use them up. */
export class Budget {
  used = 0;
  /** How many shares hold room that they have waited for. */
  granted = 0;
  private readonly maxBytes: number;
  private readonly byCaller = new Map<string, number>();
  /** By caller, oldest first. Each waiter is a request that holds some of the budget, which bounds them. */
  private readonly waiting = new Map<string, Set<Waiter>>();

  constructor(maxBytes: number) {
    this.maxBytes = maxBytes;
  }

  /** What one request holds. It must be closed. */
  reserve(caller = ""): Share {
    return new Share(this, caller);
  }

  hasRoom({ held, caller }: Share, bytes: number): boolean {
    const spare = this.maxBytes * SHARE_OF_THE_SMALL;
    const ofCaller = this.byCaller.get(caller) ?? 0;
    // A request that is all but alone may use the whole limit.
    if (ofCaller - held > spare && ofCaller + bytes > this.maxBytes * SHARE_OF_ONE_CALLER) return false;
    const mustSpare = held + bytes > LARGE_BYTES && this.used - held > spare;
    return this.used + bytes <= this.maxBytes - (mustSpare ? spare : 0);
  }

  /** `bytes` is negative for what is given back. */
  charge({ caller }: Share, bytes: number): void {
    const ofCaller = (this.byCaller.get(caller) ?? 0) + bytes;
    this.used += bytes;
    if (ofCaller > 0) this.byCaller.set(caller, ofCaller);
    else this.byCaller.delete(caller);
    if (bytes < 0) this.serveWaiters();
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

  private serveWaiters(): void {
    for (const queue of this.waiting.values()) {
      for (const { share, bytes, finish } of queue) {
        const ofCaller = this.byCaller.get(share.caller) ?? 0;
        const fits = ofCaller + bytes <= this.maxBytes * SHARE_TO_WAIT_FOR && this.hasRoom(share, bytes);
        // One at a time may overdraw the limit, so that an answer which is larger than all the room is still read.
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
