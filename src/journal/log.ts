import type { Writable } from "node:stream";
import { Backlog } from "./backlog.ts";
import { printable } from "./terminal.ts";

const QUIET_PERIOD_MS = 10_000;
const REMEMBERED_WARNINGS = 100;
const MAX_BACKLOG_BYTES = 2 ** 20;

/** The gateway's messages and warnings for people. Requests are recorded in the journal instead. */
export class Log {
  private readonly backlog: Backlog;
  private readonly lastSaid = new Map<string, number>();

  /**
   * The messages logged during start-up. They are collected here after a call of `holdBack`, so that `begin` can print
   * its heading before them.
   */
  private held: { readonly quiet: boolean; readonly messages: string[] } | undefined;

  constructor(output: Writable) {
    this.backlog = new Backlog(output, {
      maxBytes: MAX_BACKLOG_BYTES,
      onGap: (dropped) => this.warn(`${dropped} lines of the log were dropped`),
    });
  }

  /**
   * Holds all messages back until `begin`, so that the log starts with the gateway's address. If `quiet` is true,
   * `begin` prints neither its heading nor the held messages.
   */
  holdBack(quiet: boolean): this {
    this.held = { quiet, messages: [] };
    return this;
  }

  begin(heading: string): void {
    const { held } = this;
    this.held = undefined;
    if (!held?.quiet) this.info([heading, ...(held?.messages ?? [])].join("\n"));
  }

  info(message: string): void {
    if (this.held) this.held.messages.push(message);
    else this.backlog.write(message.split("\n").map(printable));
  }

  warn(message: string): void {
    this.info(`warning: ${message}`);
  }

  /** Logs a warning, but at most once every ten seconds. Use it for a fault that every request would report. */
  warnRarely(message: string): void {
    this.warnEvery(QUIET_PERIOD_MS, message);
  }

  warnOnce(message: string): void {
    this.warnEvery(Number.POSITIVE_INFINITY, message);
  }

  private warnEvery(periodMs: number, message: string): void {
    const now = performance.now();
    const last = this.lastSaid.get(message);
    if (last !== undefined && now - last < periodMs) return;
    if (this.lastSaid.size >= REMEMBERED_WARNINGS) this.lastSaid.clear();
    this.lastSaid.set(message, now);
    this.warn(message);
  }
}
