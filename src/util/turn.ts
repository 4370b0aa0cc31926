import { setImmediate } from "node:timers/promises";

let end: Promise<void> | undefined;
/** True while the requests that were waiting in `endOfTurn` are being resumed. */
let isEnding = false;

/**
 * Resolves once the event loop has handled every socket that is readable in this turn. Requests that await this then
 * run their next step back to back. That is faster, because the step's code stays in the CPU's caches.
 */
export function endOfTurn(): Promise<void> {
  end ??= setImmediate().then(() => {
    end = undefined;
    isEnding = true;
    process.nextTick(() => {
      isEnding = false;
    });
  });
  return end;
}

/**
 * Calls `send` at the very end of this turn of the event loop. By then this turn's requests have queued their store
 * calls, so `send` can send them as one batch.
 */
export function afterTurn(send: () => void): void {
  // `nextTick` runs `send` before the event loop reads its sockets again. The store can then work on the batch while
  // the gateway reads new requests.
  if (isEnding) process.nextTick(send);
  else void endOfTurn().then(() => process.nextTick(send));
}

const RESOLVED = Promise.resolve();

/**
 * Delays a socket write by one microtask, so that the other requests in progress can queue their writes too. The writes
 * then happen back to back, and the receiving process is woken once instead of once for each.
 */
export function behindOthers(write: () => void): void {
  void RESOLVED.then(write);
}
