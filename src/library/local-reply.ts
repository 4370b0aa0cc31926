import type { Reply, Response } from "../http/channel.ts";
import { HeaderList } from "../http/message/header-list.ts";

/** The way back to a caller that takes its answer in one piece. */
export class LocalReply implements Reply {
  started = false;
  closed = false;
  private readonly deliver: (response: Response, delivered: () => void) => void;
  private readonly chunks: Uint8Array[] = [];
  private readonly listeners = { close: [] as (() => void)[], delivered: [] as (() => void)[] };
  private head = { status: 0, headers: new HeaderList() };

  /** `deliver` gets the whole answer, and what to call once that has reached the caller. */
  constructor(deliver: LocalReply["deliver"]) {
    this.deliver = deliver;
  }

  onClose(listener: () => void): void {
    if (this.closed) listener();
    else this.listeners.close.push(listener);
  }

  onDelivered(listener: () => void): void {
    this.listeners.delivered.push(listener);
  }

  send({ status, headers, body }: Response): void {
    this.start(status, headers);
    this.write(body);
    this.end();
  }

  start(status: number, headers: HeaderList): void {
    this.started = true;
    this.head = { status, headers };
  }

  flush(): void {
    // The head goes with the whole.
  }

  write(chunk: Uint8Array): boolean {
    if (!this.closed) this.chunks.push(chunk);
    return true;
  }

  drained(): Promise<void> {
    return Promise.resolve();
  }

  end(): void {
    if (!this.closed)
      this.deliver({ body: Buffer.concat(this.chunks.splice(0)), ...this.head }, () => this.delivered());
    this.cut();
  }

  cut(): void {
    this.closed = true;
    for (const listener of this.listeners.close.splice(0)) listener();
  }

  protected delivered(): void {
    for (const listener of this.listeners.delivered.splice(0)) listener();
  }
}
