import { setTimeout as sleep } from "node:timers/promises";

/** Waits for `done` to hold, or for `timeout` milliseconds. */
export async function until(done: () => boolean, timeout: number): Promise<void> {
  const end = performance.now() + timeout;
  while (!done() && performance.now() < end) await sleep(5);
}
