import Fastify from "fastify";
import { launch } from "./launch.ts";

export type Guarded = (requestId: string, input: object) => Promise<unknown>;

let ran = 0;

/** The guarded function calls this, so that a guard which skips it cannot win. */
export function countRun(): void {
  ran++;
}

/** Calls a guarded function in a loop, in this process. A request only starts a run, and fetches its figures. */
export function serveCalls(guarded: Guarded): Promise<void> {
  const app = Fastify();
  app.post<{ Body: { seconds: number; callers: number; input: object } }>("/", async ({ body }) => {
    const { seconds, callers, input } = body;
    const began = performance.now();
    let calls = 0;
    ran = 0;
    const caller = async (): Promise<void> => {
      for (; performance.now() - began < seconds * 1000; calls++) {
        const reference = crypto.randomUUID();
        await guarded(reference, { ...input, reference });
      }
    };
    await Promise.all(Array.from({ length: callers }, caller));
    return { calls, ran, ms: performance.now() - began };
  });
  return launch(app);
}
