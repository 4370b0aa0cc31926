import { Worker } from "node:worker_threads";
import type { Ms } from "../../engine/policy.ts";
import { strictlyRising } from "../../engine/store.ts";
import { StoreError } from "../../engine/store-error.ts";
import { builtFile } from "../../util/built-file.ts";
import { within } from "../batcher.ts";
import { SteadyClock } from "../steady-clock.ts";
import { OPENED, type Operations, type ThreadOptions, type ThreadReply } from "./messages.ts";

const THREAD = builtFile("#sqlite-thread");
const CLOSE_TIMEOUT: Ms = 30_000;
const TICK: Ms = 1000;
const RESTART_PAUSE: Ms = 500;
/** Limits the requests that can pile up while the thread is stuck on its disk. */
const MAX_UNANSWERED = 10_000;

/**
 * Sends the gateway's requests to SQLite's worker thread. If that thread ends, requests fail until a new thread has
 * opened the database file.
 */
export class ThreadClient {
  /**
   * The store's clock in this thread. It must agree with the worker thread's clock, which fake timers cannot reach. So
   * it keeps the original `Date.now`, and ignores fake timers too.
   */
  readonly now = strictlyRising(new SteadyClock(Date.now).now);
  /**
   * A timer that calls `now` every second. A clock follows a jump of the system time ten minutes after first seeing it.
   * Without the timer, an idle gateway would see the jump late, and disagree with the worker thread's clock.
   */
  private ticking: NodeJS.Timeout | undefined;
  private options: ThreadOptions;
  private readonly awaited = new Map<number, (reply: ThreadReply) => void>();
  private thread: Worker | undefined;
  /** The message with which requests fail while there is no thread. */
  private failure = "the store is not open";
  private lastId = OPENED;
  private restartTimer: NodeJS.Timeout | undefined;
  private restarting: Promise<void> | undefined;
  private closed = false;

  constructor(options: ThreadOptions) {
    this.options = options;
  }

  async start(): Promise<void> {
    if (THREAD === undefined)
      throw new StoreError(
        "the embedded store cannot run from a bundle. Mark writegate as external, or use Redis or Postgres",
      );
    // The host program's own flags, such as --input-type, could keep the thread from starting.
    const thread = new Worker(THREAD, { workerData: this.options, execArgv: [] });
    let cause = "it exited";
    // Without a listener, an error would end the process.
    thread.on("error", (error) => {
      cause = error instanceof Error ? error.message : String(error);
    });
    const ended = new Promise<string>((resolve) =>
      thread.once("exit", () => resolve(`the store's thread ended: ${cause}`)),
    );
    const reply = await new Promise<ThreadReply>((resolve) => {
      thread.once("message", resolve);
      void ended.then((failure) => resolve({ id: OPENED, failure }));
    });
    if ("failure" in reply) {
      await thread.terminate();
      throw new StoreError(reply.failure);
    }
    this.options = { ...this.options, fileId: reply.results[0] as string };
    this.thread = thread.on("message", (answer: ThreadReply) => {
      this.awaited.get(answer.id)?.(answer);
      this.awaited.delete(answer.id);
    });
    // The thread need not keep the process alive, because each pending request has a timer that does.
    thread.unref();
    this.ticking ??= setInterval(this.now, TICK).unref();
    void ended.then((failure) => this.restartLater(failure));
  }

  async ask<Kind extends keyof Operations>(
    kind: Kind,
    items: Operations[Kind][0][],
    deadline: Ms,
  ): Promise<Operations[Kind][1][]> {
    if (this.closed && kind !== "close") throw new StoreError("the store is closed");
    if (this.thread === undefined) throw new StoreError(this.failure);
    if (this.awaited.size >= MAX_UNANSWERED) throw new StoreError("the store has stopped answering");
    const id = ++this.lastId;
    this.thread.postMessage({ id, kind, items, deadline });
    const replied = new Promise<ThreadReply>((resolve) => this.awaited.set(id, resolve));
    const reply = await within(deadline - this.now(), replied).catch((error: Error) => ({
      failure: error.message,
    }));
    if ("failure" in reply) throw new StoreError(reply.failure);
    return reply.results as Operations[Kind][1][];
  }

  async close(): Promise<void> {
    if (this.closed) return;
    this.closed = true;
    clearTimeout(this.restartTimer);
    await this.restarting;
    clearInterval(this.ticking);
    const { thread } = this;
    if (thread) await this.ask("close", [], this.now() + CLOSE_TIMEOUT).finally(() => thread.terminate());
  }

  private restartLater(failure: string): void {
    this.thread = undefined;
    this.failure = failure;
    for (const [id, answer] of this.awaited) answer({ id, failure });
    this.awaited.clear();
    if (this.closed) return;
    this.restartTimer = setTimeout(() => {
      this.restarting = this.start().catch((error: Error) => this.restartLater(error.message));
    }, RESTART_PAUSE).unref();
  }
}
