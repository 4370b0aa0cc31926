import type { Recipient } from "../../engine/delivery.ts";
import type { Envelope } from "./message.ts";
import { envelopeOf } from "./message.ts";
import type { Sent, ServerLink } from "./server.ts";

/** The gateway's stdio connection to the MCP host. */
export interface HostLink {
  /** This signal is aborted once the MCP host has closed the connection. */
  readonly gone: AbortSignal;
  /** Sends a line to the host. Calls `done` only if the write succeeds and the host has not disconnected. */
  write(line: Uint8Array, done: () => void): void;
}

/** One message from the host, and the means to send its response. */
export class Turn implements Recipient {
  readonly startedAt = performance.now();
  readonly line: Uint8Array;
  readonly envelope: Envelope;
  /**
   * Resolves once the message has been sent to the server, or once the gateway has finished with the message without
   * sending it.
   */
  readonly dispatched: Promise<void>;
  closed = false;
  /** True while the message is, or may turn out to be, a guarded call. A shutdown waits for such messages. */
  isPending = true;
  /** True if the host has cancelled this request. */
  isUnwanted = false;
  private readonly host: HostLink;
  private readonly server: ServerLink;
  private readonly finished = new AbortController();
  private readonly listeners = { close: [] as (() => void)[], delivered: [] as (() => void)[] };
  private dispatch!: () => void;

  constructor(line: Uint8Array, host: HostLink, server: ServerLink) {
    this.line = line;
    this.envelope = envelopeOf(line);
    this.host = host;
    this.server = server;
    this.dispatched = new Promise((resolve) => {
      this.dispatch = resolve;
    });
  }

  /** Sends the message to the server. */
  forward(): Sent {
    this.dispatch();
    return this.server.send(this.line, this.envelope);
  }

  /** Gives the host its response, if it still wants one. */
  answer(response: Uint8Array | string | undefined): void {
    const { delivered } = this.listeners;
    if (response?.length && !this.closed && !this.isUnwanted)
      this.host.write(typeof response === "string" ? Buffer.from(response) : response, () => {
        for (const listener of delivered) listener();
      });
    this.close();
  }

  close(): void {
    this.closed = true;
    for (const listener of this.listeners.close.splice(0)) listener();
  }

  onClose(listener: () => void): void {
    if (this.closed) listener();
    else this.listeners.close.push(listener);
  }

  onDelivered(listener: () => void): void {
    this.listeners.delivered.push(listener);
  }

  onLeave(listener: () => void): void {
    if (this.host.gone.aborted) listener();
    else this.host.gone.addEventListener("abort", listener, { signal: this.finished.signal });
  }

  /** Ends the gateway's work on this message, and drops its listeners. */
  finish(): void {
    this.finished.abort();
    this.isPending = false;
    this.dispatch();
  }
}
