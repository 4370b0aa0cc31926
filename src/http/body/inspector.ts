import { Worker } from "node:worker_threads";
import type { Ms } from "../../engine/policy.ts";
import type { Inspection } from "../../flow/content.ts";
import { NO_ROOM, tooLarge } from "../../flow/explain.ts";
import { overloaded, ProblemError } from "../../flow/problem.ts";
import { builtFile } from "../../util/built-file.ts";
import { NO_BYTES } from "../../util/bytes.ts";
import { type Request, type Reservation, SMALL_BODY } from "../channel.ts";
import { codingsOf, decode } from "../message/codings.ts";
import type { Body, Inspect } from "./body.ts";
import { contentOfLarge } from "./large.ts";
import { asLargeBody, type RequestBody } from "./large-body.ts";
import { type InspectionJob, type InspectionReport, jobOf } from "./messages.ts";

/** The worker thread's file. If it is missing, as in a bundle, large bodies are inspected on the main thread. */
const THREAD = builtFile("#inspect-thread");
/** A thread that has been idle for this long is stopped, to free its heap. */
const IDLE_LIFETIME: Ms = 10_000;
const MAX_WAIT: Ms = 30_000;

const TOO_BUSY = overloaded("Too many large bodies are waiting to be read.");
const THREAD_ENDED = overloaded("The gateway ran out of memory while it read this body.");

interface Queued {
  readonly job: InspectionJob;
  /** The most bytes that the job may have to read, after decompression. */
  readonly cost: number;
  readonly queuedAt: Ms;
  readonly finish: (report: InspectionReport) => void;
}

/**
 * Inspects large bodies on a worker thread, because parsing and hashing one can take seconds. The queue has no length
 * limit: each queued body counts against the memory limit `maxBuffered`, so the queue cannot grow without end.
 */
export class Inspector {
  private readonly queue: Queued[] = [];
  private thread: Worker | undefined;
  private current: Queued | undefined;
  private idle: NodeJS.Timeout | undefined;

  async inspect(request: Request, raw: Uint8Array, known?: unknown): Promise<Inspection> {
    const cost = codingsOf(request.headers).length > 0 ? request.route.maxBody : raw.length;
    const report = await new Promise<InspectionReport>((finish) => {
      // The queue is sorted with the cheapest job first. An ordinary upload therefore overtakes huge bodies that are
      // queued, and waits only for the one that may already be running.
      const at = this.queue.findLastIndex((queued) => queued.cost <= cost) + 1;
      this.queue.splice(at, 0, {
        job: jobOf(request, raw, known),
        cost,
        queuedAt: performance.now(),
        finish,
      });
      if (this.current === undefined) this.next();
    });
    if ("found" in report) return report.found;
    throw "problem" in report ? new ProblemError(report.problem) : report.error;
  }

  close(): void {
    for (const { finish } of this.queue.splice(0)) finish({ problem: TOO_BUSY });
    this.stopThread();
    this.finish({ problem: TOO_BUSY });
  }

  private next(): void {
    const overdue = performance.now() - MAX_WAIT;
    const waiting = this.queue.splice(0);
    for (const queued of waiting) {
      if (queued.queuedAt < overdue) queued.finish({ problem: TOO_BUSY });
      else this.queue.push(queued);
    }
    clearTimeout(this.idle);
    this.current = this.queue.shift();
    if (this.current === undefined) {
      this.thread?.unref();
      this.idle = setTimeout(() => this.stopThread(), IDLE_LIFETIME).unref();
      return;
    }
    this.thread ??= this.startThread();
    this.thread.ref();
    this.thread.postMessage(this.current.job);
  }

  private finish(report: InspectionReport): void {
    this.current?.finish(report);
    this.next();
  }

  private startThread(): Worker {
    const thread = new Worker(THREAD as string, { execArgv: [] });
    return thread
      .on("message", (report: InspectionReport) => this.finish(report))
      .on("error", (error: NodeJS.ErrnoException) => {
        if (this.thread !== thread) return;
        this.thread = undefined;
        this.finish(error.code === "ERR_WORKER_OUT_OF_MEMORY" ? { problem: THREAD_ENDED } : { error });
      });
  }

  private stopThread(): void {
    void this.thread?.removeAllListeners("message").terminate();
    this.thread = undefined;
  }
}

/**
 * A request body that has been read in full. Inspecting a compressed body reveals its decompressed size. That size then
 * counts against the memory limit `maxBuffered` until the body is sent.
 */
export class BufferedBody implements Body {
  /** The bytes as the caller sent them. They are dropped once `take` has been called. */
  private raw: RequestBody;
  private charged: number;
  private readonly inspector: Inspector;
  private readonly memory: Reservation;

  constructor(raw: RequestBody, inspector: Inspector, memory: Reservation) {
    this.raw = raw;
    this.charged = raw.length;
    this.inspector = inspector;
    this.memory = memory;
  }

  inspect<Found extends Inspection, Known>(
    inspect: Inspect<Found, Known>,
    request: Request,
    known?: Known,
  ): Found | Promise<Found> {
    const { raw } = this;
    if (!(raw instanceof Uint8Array) || raw.length > request.route.maxBody)
      return Promise.reject(new ProblemError(tooLarge(request.route.maxBody)));
    const isSmall =
      raw.length <= SMALL_BODY && decode(raw, codingsOf(request.headers), SMALL_BODY) !== "too-large";
    if (isSmall) return inspect(request, raw, known);
    const inspecting = THREAD
      ? this.inspector.inspect(request, raw, known)
      : Promise.resolve().then(() => inspect(request, raw, known));
    return inspecting.then((found) => {
      if (found.size > this.charged && !this.memory.take(found.size - this.charged))
        throw new ProblemError(NO_ROOM);
      this.charged = Math.max(this.charged, found.size);
      return found as Found;
    });
  }

  inspectAnySize<Found extends Inspection>(
    inspect: Inspect<Found>,
    request: Request,
    unparsed: (found: Inspection, request: Request) => Found,
  ): Found | Promise<Found> {
    const found = this.inspect(inspect, request);
    if (!(found instanceof Promise && request.route.spools)) return found;
    return found.catch(async (error: unknown) => {
      if (!(error instanceof ProblemError && error.problem.reason === "body_too_large")) throw error;
      return unparsed({ size: 0, content: await contentOfLarge(request, asLargeBody(this.raw)) }, request);
    });
  }

  /**
   * Hands the body over for sending and forgets it, so that a large body can be garbage-collected once it has gone out.
   */
  take(): RequestBody {
    const { raw } = this;
    this.raw = NO_BYTES;
    return raw;
  }
}
