import { setImmediate } from "node:timers/promises";

let end: Promise<void> | undefined;

/**
 * Resolves, in the order of asking, once this turn of the event loop has read all its sockets. Requests that wait for
 * it go through each later step side by side, while that step's code is in the processor's caches.
 */
export function endOfTurn(): Promise<void> {
  end ??= setImmediate().then(() => {
    end = undefined;
  });
  return end;
}

const RESOLVED = Promise.resolve();

/** Puts a write to a socket behind the requests beside it, because a run of writes wakes the other side only once. */
export function behindOthers(write: () => void): void {
  void RESOLVED.then(write);
}
