import type { Writable } from "node:stream";
import { printable } from "./terminal.ts";

const QUIET_PERIOD_MS = 10_000;
const REMEMBERED_WARNINGS = 100;

/** All that is not the journal. */
export class Log {
  private readonly output: Writable;
  private readonly lastSaid = new Map<string, number>();

  constructor(output: Writable) {
    this.output = output;
  }

  info(message: string): void {
    this.output.write(`${message.split("\n").map(printable).join("\n")}\n`);
  }

  warn(message: string): void {
    this.info(`warning: ${message}`);
  }

  /** For a fault that every request would report. */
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
