import cluster, { type Worker } from "node:cluster";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import type { Gateway } from "../gateway.ts";
import type { Log } from "../journal/log.ts";

/** Set in a worker that is to leave the start-up lines to the first one. */
export const QUIET_WORKER = "WRITEGATE_QUIET_WORKER";

/** So that a worker which dies at its start does not spin. */
const RESTART_PAUSE_MS = 500;

/** A worker ended before it was listening. It has said why. */
export class WorkerFailed extends Error {
  readonly exitCode: number;

  constructor(exitCode: number) {
    super("a worker could not start");
    this.exitCode = exitCode;
  }
}

/** Runs this command in `count` processes that share one port. Each is a whole gateway, and they meet only in the store. */
export async function startWorkers(count: number, env: Record<string, string>, log: Log): Promise<Gateway> {
  const { stdout } = process;
  const exits = new Map<Worker, Promise<unknown>>();
  let closing = false;
  // Long writes of several processes to one pipe can mix, so there the journal goes through this one.
  cluster.setupPrimary({ stdio: ["ignore", stdout.isTTY ? "inherit" : "pipe", "inherit", "ipc"] });
  stdout.on("error", (error) => log.warnRarely(`cannot write the journal: ${error.message}`));

  const start = async (quiet: boolean): Promise<string> => {
    const worker = cluster.fork({ ...env, [QUIET_WORKER]: quiet ? "true" : "" });
    const { stdout: input } = worker.process;
    if (input) createInterface({ input }).on("line", (line) => stdout.write(`${line}\n`));
    const exit = once(worker.process, "close").then(([code]) => (code ?? 1) as number);
    exits.set(
      worker,
      exit.finally(() => exits.delete(worker)),
    );

    const ready = await Promise.race([once(worker, "message").then(([url]) => url as string), exit]);
    if (typeof ready === "number") throw new WorkerFailed(ready);
    void exit.then(() => replace(worker));
    return ready;
  };

  const replace = async (worker: Worker): Promise<void> => {
    if (!closing) log.warn(`worker ${worker.process.pid} ended, and another is being started`);
    for (let started = false; !started && !closing; ) {
      started = await start(true).then(
        () => true,
        () => sleep(RESTART_PAUSE_MS, false),
      );
    }
  };

  const close = async (): Promise<void> => {
    closing = true;
    for (const worker of exits.keys()) worker.process.kill("SIGTERM");
    await Promise.all(exits.values());
  };

  try {
    // One goes first, so that a wrong setting is reported once.
    const url = await start(false);
    await Promise.all(Array.from({ length: count - 1 }, () => start(true)));
    log.info(`  workers   ${[...exits.keys()].map((worker) => worker.process.pid).join(", ")}`);
    return { url, close };
  } catch (error) {
    await close();
    throw error;
  }
}
