import type { Failure } from "../engine/outcome.ts";
import { HELD_UP } from "../engine/outcome.ts";
import type { Head, Response, UpstreamCall } from "../http/channel.ts";

const HIGH_WATER_BYTES = 64 * 1024;

/** An UpstreamCall whose answer is supplied by code in this process, such as a handler, and not read from a socket. */
export class LocalCall implements UpstreamCall {
  readonly startedAt = performance.now();
  readonly head: Promise<Head | Failure>;
  sent = false;
  state: UpstreamCall["state"] = "open";
  /**
   * `onAbort` is called when the call is aborted. `onDrain` is called when there is room again after `push` returned
   * false.
   */
  onAbort: (() => void) | undefined;
  onDrain: (() => void) | undefined;
  private announce!: (head: Head | Failure) => void;
  private readonly chunks: Uint8Array[] = [];
  private queuedBytes = 0;
  private wakeReader: (() => void) | undefined;

  constructor() {
    this.head = new Promise((resolve) => {
      this.announce = resolve;
    });
  }

  get readable(): boolean {
    return this.chunks.length > 0 || this.state !== "open";
  }

  /**
   * Call this right before the handler or the `fetch` starts. If it returns false, do not start it: the call has
   * already failed, and counts as never sent.
   */
  begin(maySend?: () => boolean): boolean {
    if (maySend?.() === false) this.abort(HELD_UP);
    this.sent = this.state === "open";
    return this.sent;
  }

  answer({ status, headers, body }: Response): void {
    this.start({ status, headers: headers.set("Content-Length", String(body.length)) });
    this.push(body);
    this.finish("complete");
  }

  start(head: Head): void {
    this.announce(head);
  }

  push(chunk: Uint8Array): boolean {
    if (this.state !== "open" || chunk.length === 0) return true;
    this.chunks.push(chunk);
    this.queuedBytes += chunk.length;
    this.interrupt();
    return this.queuedBytes <= HIGH_WATER_BYTES;
  }

  /** Copies the answer's body from a stream, no faster than this call's reader takes it. */
  async pour(source: AsyncIterable<Uint8Array | string> | Iterable<never>): Promise<void> {
    try {
      for await (const chunk of source) {
        const hasRoom = this.push(typeof chunk === "string" ? Buffer.from(chunk) : chunk);
        if (!hasRoom)
          await new Promise<void>((resolve) => {
            this.onDrain = resolve;
          });
        if (this.state !== "open") return;
      }
      this.finish("complete");
    } catch {
      this.finish("broken");
    }
  }

  finish(state: "complete" | "broken"): void {
    if (this.state !== "open") return;
    this.state = state;
    this.interrupt();
  }

  async next(): Promise<Uint8Array | undefined> {
    if (!this.readable) {
      await new Promise<void>((resolve) => {
        this.wakeReader = resolve;
      });
    }
    return this.take();
  }

  take(): Uint8Array | undefined {
    const bytes = this.chunks.length > 1 ? Buffer.concat(this.chunks.splice(0)) : this.chunks.pop();
    const wasFull = this.queuedBytes > HIGH_WATER_BYTES;
    this.queuedBytes = 0;
    if (wasFull) this.onDrain?.();
    return bytes;
  }

  interrupt(): void {
    this.wakeReader?.();
    this.wakeReader = undefined;
  }

  abort(cause: string): void {
    if (this.state !== "open") return;
    this.announce({ sent: this.sent, cause });
    this.finish("broken");
    this.onAbort?.();
    this.onDrain?.();
  }
}
