import { hostname } from "node:os";
import type { Writable } from "node:stream";
import type { WriteStream } from "node:tty";
import { Backlog } from "./backlog.ts";
import { type JournalEntry, jsonLine } from "./line.ts";
import type { Log } from "./log.ts";
import { Pseudonyms } from "./pseudonyms.ts";
import { terminalLine } from "./terminal.ts";

const MAX_BACKLOG_BYTES = 64 * 2 ** 20;

/**
 * A request that times out is logged at once, while its write goes on. If that write later ends as unknown, this
 * verdict tells the metrics. It never appears in the journal.
 */
export const BECAME_UNKNOWN = "became_unknown";

export function journalBacklog(output: Writable, log: Log): Backlog {
  return new Backlog(output, {
    maxBytes: MAX_BACKLOG_BYTES,
    onFull: () => log.warn("the journal is not being read, so lines are being dropped"),
    onGap: (dropped) => log.warn(`${dropped} lines of the journal were dropped`),
  });
}

/** Writes one line for each guarded request: readable text on a terminal, and JSON anywhere else. */
export class Journal {
  readonly gateway = `${hostname()}:${process.pid}`;
  readonly pseudonyms = new Pseudonyms();
  /** False if there is neither an `output` nor a `watch` callback. Nobody reads entries then, so none need be built. */
  readonly isRead: boolean;
  private readonly output: Writable | undefined;
  private readonly backlog: Backlog | undefined;
  private readonly log: Log;
  private readonly format: (entry: JournalEntry) => string;
  private readonly watch: ((entry: JournalEntry) => void) | undefined;
  private pending: JournalEntry[] = [];

  /** `watch` receives each request's entry, even if there is no `output`. The gateway counts its metrics with it. */
  constructor(
    output: (Writable & Partial<Pick<WriteStream, "isTTY" | "hasColors">>) | undefined,
    log: Log,
    watch?: (entry: JournalEntry) => void,
  ) {
    this.output = output;
    this.isRead = output !== undefined || watch !== undefined;
    this.backlog = output && journalBacklog(output, log);
    this.log = log;
    this.watch = watch;
    const coloured = output?.hasColors?.() ?? false;
    this.format = output?.isTTY ? (entry) => terminalLine(entry, coloured) : jsonLine;
    output?.on("error", this.onError);
  }

  add(entry: JournalEntry): void {
    this.print(entry);
    this.watch?.(entry);
  }

  /**
   * Reports to the `watch` callback that the write of a timed-out request has ended with an unknown outcome. Nothing is
   * printed, because the request already got its journal line when it timed out.
   */
  noteBecameUnknown(timedOut: JournalEntry): void {
    this.watch?.({ ...timedOut, verdict: BECAME_UNKNOWN });
  }

  /**
   * Prints a line without calling `watch`, so the metrics do not count it. Use this instead of `add` for an event that
   * is not a request, such as an operator's ruling.
   */
  print(entry: JournalEntry): void {
    // The lines of one turn of the event loop are formatted together, and written with one system call.
    if (this.output && this.pending.push(entry) === 1) setImmediate(() => this.flush());
  }

  close(): void {
    this.flush();
    this.backlog?.endGap();
    // If the flush above fails, the stream emits its error later, and without a listener that would crash the process.
    // So the listener is removed only in the next turn of the event loop.
    setImmediate(() => this.output?.off("error", this.onError));
  }

  private flush(): void {
    const { pending } = this;
    this.pending = [];
    if (pending.length > 0) this.backlog?.write(pending.map(this.format));
  }

  /**
   * An output error, such as a closed pipe, only causes a warning. Left unhandled, it would crash the gateway and make
   * every write in flight unknown.
   */
  private readonly onError = (error: Error): void => {
    this.log.warnRarely(`cannot write the journal: ${error.message}`);
  };
}
