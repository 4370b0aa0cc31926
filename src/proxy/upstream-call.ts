import type { Duplex } from "node:stream";
import type { Dispatcher } from "undici";
import type { Failure } from "../engine/outcome.ts";
import { HELD_UP, TIMEOUT } from "../engine/outcome.ts";
import type { Head, UpstreamCall } from "../http/channel.ts";
import { HeaderList } from "../http/message/header-list.ts";
import { endOfTurn } from "../util/turn.ts";
import { relabelTransferCodings } from "./transfer-codings.ts";

const PLAIN_CAUSES: Record<string, string> = {
  UND_ERR_HEADERS_TIMEOUT: TIMEOUT,
  UND_ERR_CONNECT_TIMEOUT: TIMEOUT,
  UND_ERR_HEADERS_OVERFLOW: "its headers are too large",
  UND_ERR_SOCKET: "connection closed",
  UND_ERR_DESTROYED: "the gateway stopped",
};

const HIGH_WATER_BYTES = 64 * 1024;

/** One request to the API. It turns undici's callbacks into promises for the answer's head and chunks. */
export class HttpCall implements UpstreamCall, Dispatcher.DispatchHandler {
  readonly startedAt = performance.now();
  readonly head: Promise<Head | Failure>;
  sent = false;
  /** The connection, if the API switched protocols. */
  socket: Duplex | undefined;
  state: "open" | "complete" | "broken" = "open";
  private resolveHead!: (head: Head | Failure) => void;
  private controller: Dispatcher.DispatchController | undefined;
  private readonly chunks: Buffer[] = [];
  private queuedBytes = 0;
  private wakeReader: (() => void) | undefined;
  private readonly maySend: (() => boolean) | undefined;

  constructor(maySend?: () => boolean) {
    this.maySend = maySend;
    this.head = new Promise((resolve) => {
      this.resolveHead = resolve;
    });
  }

  get readable(): boolean {
    return this.chunks.length > 0 || this.state !== "open";
  }

  async next(): Promise<Buffer | undefined> {
    if (!this.readable) this.controller?.resume();
    if (!this.readable) {
      await new Promise<void>((resolve) => {
        this.wakeReader = resolve;
      });
    }
    return this.take();
  }

  take(): Buffer | undefined {
    this.queuedBytes = 0;
    return this.chunks.length > 1 ? Buffer.concat(this.chunks.splice(0)) : this.chunks.pop();
  }

  interrupt(): void {
    this.wakeReader?.();
    this.wakeReader = undefined;
  }

  abort(cause: string): void {
    if (this.state !== "open") return;
    this.fail(cause);
    this.controller?.abort(new Error(cause));
  }

  /** undici calls this once it has a connection, right before it writes the first byte. */
  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.controller = controller;
    // undici restarts a request only when pipelining, which is off. This check prevents a second send even if that
    // changes.
    if (this.sent) this.fail("restarted");
    if (this.maySend?.() === false) this.fail(HELD_UP);
    if (this.state === "open") this.sent = true;
    else controller.abort(new Error("aborted"));
  }

  onRequestUpgrade(
    controller: Dispatcher.DispatchController,
    status: number,
    _headers: unknown,
    socket: Duplex,
  ): void {
    this.socket = socket;
    // Resolve `head` at once, instead of deferring it with `announce`. The code that awaits `head` adds the socket's
    // error handler, so a socket error during any delay would go unhandled.
    this.resolveHead({ status, headers: headersOf(controller) });
    this.finish("complete");
  }

  onResponseStart(controller: Dispatcher.DispatchController, status: number): void {
    if (status < 200) return;
    this.announce({ status, headers: headersOf(controller) });
  }

  onResponseData(controller: Dispatcher.DispatchController, chunk: Buffer): void {
    if (chunk.length === 0) return;
    this.chunks.push(chunk);
    this.queuedBytes += chunk.length;
    if (this.queuedBytes > HIGH_WATER_BYTES) controller.pause();
    this.interrupt();
  }

  onResponseEnd(): void {
    this.finish("complete");
  }

  onResponseError(_controller: unknown, error: NodeJS.ErrnoException): void {
    const code = error.code ?? error.name;
    this.fail(PLAIN_CAUSES[code] ?? code);
  }

  /**
   * Resolves `head` at the end of this turn of the event loop, so that answers that arrive together are processed
   * together, which is faster. Only the first call has an effect: if the connection fails after the status and headers
   * have arrived, `head` still gives them.
   */
  private announce(head: Head | Failure): void {
    void endOfTurn().then(() => this.resolveHead(head));
  }

  private fail(cause: string): void {
    this.announce({ sent: this.sent, cause });
    this.finish("broken");
  }

  private finish(state: "complete" | "broken"): void {
    if (this.state !== "open") return;
    this.state = state;
    this.interrupt();
  }
}

/**
 * Returns the answer's headers. They are built from the raw ones, because undici's parsed headers lose spelling and
 * order.
 */
function headersOf(controller: Dispatcher.DispatchController): HeaderList {
  const raw = controller.rawHeaders as Buffer[];
  return relabelTransferCodings(new HeaderList(raw.map((part) => part.toString("latin1")))).endToEnd();
}
