import type { Ms } from "./policy.ts";
import { StoreError } from "./store-error.ts";

/** The engine's timers, random values and error reporting. They are passed in, so that a test can control them. */
export interface Runtime {
  /** Starts a timer, and returns a function that cancels it. A `weak` timer does not keep the process alive. */
  after(delay: Ms, run: () => void, weak?: boolean): () => void;
  /** Returns a unique string that no gateway has used before. */
  token(): string;
  /** Returns the total time that this process's event loop has been idle. */
  idleTime(): Ms;
  storeFailed(error: StoreError): void;
}

export function systemRuntime(storeFailed: Runtime["storeFailed"]): Runtime {
  const prefix = Buffer.from(crypto.getRandomValues(new Uint8Array(9))).toString("base64url");
  let tokens = 0;
  return {
    after: (delay, run, weak) => {
      const timer = setTimeout(run, delay);
      if (weak) timer.unref();
      return () => clearTimeout(timer);
    },
    token: () => prefix + (tokens++).toString(36),
    // Bun and Deno do not measure the event loop's idle time. On those runtimes, all elapsed time is reported as idle.
    // The gateway then never looks busy, so a timeout is blamed on the store rather than on the gateway's load.
    idleTime: () => performance.nodeTiming?.idleTime ?? performance.now(),
    storeFailed,
  };
}

/** Passes a failure of the store on to the operator. Any other error is a bug, and is thrown again. */
export function logStoreError(runtime: Runtime, error: unknown): undefined {
  if (!(error instanceof StoreError)) throw error;
  runtime.storeFailed(error);
}

export function sleep(runtime: Runtime, delay: Ms, weak?: boolean): Promise<void> {
  return new Promise((resolve) => runtime.after(delay, resolve, weak));
}
