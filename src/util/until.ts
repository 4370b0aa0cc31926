import { setTimeout as sleep } from "node:timers/promises";

/** Waits until `done` returns true, or at most `timeout` milliseconds. */
export async function until(done: () => boolean, timeout: number): Promise<void> {
  const end = performance.now() + timeout;
  while (!done() && performance.now() < end) await sleep(5);
}
