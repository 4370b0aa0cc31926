import cluster, { type Worker } from "node:cluster";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import type { Collector } from "../admin/relay.ts";
import type { Values } from "../config/load.ts";
import type { Ms } from "../engine/policy.ts";
import type { Backlog } from "../journal/backlog.ts";
import type { Log } from "../journal/log.ts";
import { type FromWorker, IS_WORKER, type ToWorker } from "./worker.ts";

const RELOAD_TIMEOUT: Ms = 30_000;

export interface WorkerSinks {
  readonly journal: Backlog;
  readonly log: Log;
  readonly collector: Collector | undefined;
}

/** One worker, as the primary sees it. */
export class WorkerProcess {
  /** Resolves to the worker's exit status. */
  readonly exited: Promise<number>;
  /** Resolves to the worker's URL. It never resolves if the worker exits before it listens. */
  readonly listening: Promise<string>;
  private readonly worker: Worker;

  constructor(values: Values, quiet: boolean, { journal, log, collector }: WorkerSinks) {
    const worker = cluster.fork({ [IS_WORKER]: "true" });
    this.worker = worker;
    eachLine(worker.process.stdout, (line) => journal.write([line]));
    eachLine(worker.process.stderr, (line) => log.info(line));
    this.exited = once(worker.process, "close").then(([code]) => {
      collector?.remove(worker.id);
      return code ?? 1;
    });
    this.listening = new Promise((resolve) => {
      worker.on("message", (message: FromWorker) => {
        if (message.kind === "online") this.tell({ kind: "start", values, quiet });
        else if (message.kind === "listening") resolve(message.url);
        else if (message.kind === undefined) collector?.add(worker.id, message);
      });
    });
  }

  get pid(): number | undefined {
    return this.worker.process.pid;
  }

  get isAlive(): boolean {
    return !this.worker.isDead();
  }

  /** Asks the worker to prepare a reload. Returns the reason if the worker cannot take these settings. */
  prepare(reload: number, values: Values): Promise<string | undefined> {
    return this.ask({ kind: "prepare", reload, values }, reload);
  }

  async commit(reload: number): Promise<void> {
    await this.ask({ kind: "commit" }, reload);
  }

  stop(): void {
    this.worker.process.kill("SIGTERM");
  }

  /**
   * Sends a message about a reload, and returns the worker's refusal, if any. If the worker exits, that does not count
   * as a refusal, because its replacement starts with whatever settings are then in force.
   */
  private ask(question: ToWorker, reload: number): Promise<string | undefined> {
    const { worker } = this;
    if (!this.isAlive) return Promise.resolve(undefined);
    return new Promise((resolve) => {
      const finish = (refusal?: string): void => {
        clearTimeout(timer);
        worker.off("message", onMessage).off("exit", onExit);
        resolve(refusal);
      };
      const onMessage = (message: FromWorker): void => {
        if ("reload" in message && message.reload === reload) finish(message.refusal);
      };
      const onExit = (): void => finish();
      const timer = setTimeout(() => finish(`worker ${this.pid} did not answer`), RELOAD_TIMEOUT);
      worker.on("message", onMessage).on("exit", onExit);
      this.tell(question);
    });
  }

  private tell(message: ToWorker): void {
    // The error is ignored: sending fails only if the worker is ending, which its exit event reports.
    this.worker.send(message, () => undefined);
  }
}

function eachLine(input: Readable | null, listener: (line: string) => void): void {
  if (input) createInterface({ input }).on("line", listener);
}
