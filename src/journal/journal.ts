import { hostname } from "node:os";
import type { Writable } from "node:stream";
import type { WriteStream } from "node:tty";
import { Backlog } from "./backlog.ts";
import { type JournalEntry, jsonLine } from "./line.ts";
import type { Log } from "./log.ts";
import { Pseudonyms } from "./pseudonyms.ts";
import { terminalLine } from "./terminal.ts";

const MAX_BACKLOG_BYTES = 64 * 2 ** 20;

/** The verdict under which `watch` sees a timed-out request again, once its write has become unknown. */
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
  /** False if the journal has neither an output nor a watcher, in which case callers can skip building entries. */
  readonly isRead: boolean;
  private readonly output: Writable | undefined;
  private readonly backlog: Backlog | undefined;
  private readonly log: Log;
  private readonly format: (entry: JournalEntry) => string;
  private readonly watch: ((entry: JournalEntry) => void) | undefined;
  private pending: JournalEntry[] = [];

  /** `watch` is called with the entry of each request, even if there is no `output`. */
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
   * Tells the watcher that a timed-out request got no late answer. Nothing is printed, because the request's line was
   * printed when it timed out.
   */
  noteBecameUnknown(timedOut: JournalEntry): void {
    this.watch?.({ ...timedOut, verdict: BECAME_UNKNOWN });
  }

  /**
   * Prints a line without telling the watcher. Use it directly for what is not a request, such as an operator's ruling.
   */
  print(entry: JournalEntry): void {
    // The lines of one turn of the event loop are formatted together, and written with one system call.
    if (this.output && this.pending.push(entry) === 1) setImmediate(() => this.flush());
  }

  close(): void {
    this.flush();
    this.backlog?.endGap();
    // The error listener stays for one more turn, because a failure of the last write is reported asynchronously.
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
