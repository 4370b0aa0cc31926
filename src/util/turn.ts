import { setImmediate } from "node:timers/promises";

let end: Promise<void> | undefined;

/**
 * Resolves once the event loop has handled every socket that is readable in this turn. Requests that arrived together
 * and await this then continue as a batch: all run one step, then all run the next. That is faster, because each step's
 * code stays in the CPU's caches.
 */
export function endOfTurn(): Promise<void> {
  // The promise stays in place until the code that it wakes has run. That code is at the end of the turn already, and
  // would otherwise have to wait for another.
  end ??= setImmediate().then(() => process.nextTick(beginTurn));
  return end;
}

function beginTurn(): void {
  end = undefined;
}

/**
 * Runs `send` when all the requests that continue at the end of this turn have gone as far as they can. What they have
 * queued is then sent at once, and its receiver works on it while this process handles the next turn's requests.
 */
export function afterTurn(send: () => void): void {
  void endOfTurn().then(() => process.nextTick(send));
}

const RESOLVED = Promise.resolve();

/**
 * Delays a socket write by one microtask, so that the other requests in progress can queue their writes too. The writes
 * then happen back to back, and the receiving process is woken once instead of once for each.
 */
export function behindOthers(write: () => void): void {
  void RESOLVED.then(write);
}
