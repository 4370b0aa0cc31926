import type { Ms } from "../engine/policy.ts";

const INTERVAL: Ms = 1000;

/** Runs `step` each second, and again at once for as long as it says that there is more. Returns what stops that. */
export function keepSweeping(step: () => Promise<boolean>): () => void {
  let timer: NodeJS.Timeout | undefined;
  const schedule = (delay: Ms): void => {
    timer = setTimeout(async () => {
      // A store that fails here fails the next write too, which reports it.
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
