import { setImmediate } from "node:timers/promises";

let end: Promise<void> | undefined;

/**
 * Resolves once this turn of the event loop has read all its sockets. The requests that wait for it then go through
 * each later step together, which is faster because that step's code stays in the processor's caches.
 */
export function endOfTurn(): Promise<void> {
  end ??= setImmediate().then(() => {
    end = undefined;
  });
  return end;
}

const RESOLVED = Promise.resolve();

/**
 * Defers a socket write to a microtask, so that the other requests that are ready now reach their writes first. The
 * writes are then made back to back, and wake the receiving process only once.
 */
export function behindOthers(write: () => void): void {
  void RESOLVED.then(write);
}
