import type { Ms } from "../engine/policy.ts";

const INTERVAL: Ms = 1000;

/** Runs `step` every second, and again at once whenever it returns true. Returns a function that stops the sweeping. */
export function keepSweeping(step: () => Promise<boolean>): () => void {
  let timer: NodeJS.Timeout | undefined;
  const schedule = (delay: Ms): void => {
    timer = setTimeout(async () => {
      // The error can be ignored here, because the next write meets the same failure and reports it.
      const more = await step().catch(() => false);
      if (timer !== undefined) schedule(more ? 0 : INTERVAL);
    }, delay).unref();
  };
  schedule(INTERVAL);
  return () => {
    clearTimeout(timer);
    timer = undefined;
  };
}
