import type { UnderlyingSource } from "node:stream/web";
import type { Head, Reply, Response as WholeAnswer } from "../../http/channel.ts";
import type { HeaderList } from "../../http/message/header-list.ts";

const WITHOUT_BODY = [204, 205, 304];
const HIGH_WATER_BYTES = 64 * 1024;

export function webHeaders(list: HeaderList): Headers {
  const headers = new Headers();
  list.forEach((name, value) => {
    headers.append(name, value);
  });
  return headers;
}

export function webResponse(
  { status, headers }: Head,
  body: Uint8Array | ReadableStream<Uint8Array>,
): Response {
  const given = body instanceof Uint8Array ? new Uint8Array(body) : body;
  const length = body instanceof Uint8Array ? String(body.length) : headers.get("content-length");
  const isEmpty = WITHOUT_BODY.includes(status) || length === "0";
  return new Response(isEmpty ? null : given, { status, headers: webHeaders(headers) });
}

/**
 * Turns the guard's answer into a web Response. If the request's AbortSignal fires, the caller is taken to have hung
 * up, but the write goes on.
 */
export class WebReply implements Reply {
  readonly response: Promise<Response>;
  started = false;
  closed = false;
  private readonly listeners = { close: [] as (() => void)[], delivered: [] as (() => void)[] };
  private body: ReadableStreamDefaultController<Uint8Array> | undefined;
  private resolve!: (response: Response) => void;
  private reject!: (error: unknown) => void;
  private wakeWriter: (() => void) | undefined;

  constructor(signal: AbortSignal) {
    this.response = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
    const onAbort = (): void => this.fail(signal.reason);
    signal.addEventListener("abort", onAbort);
    this.onClose(() => signal.removeEventListener("abort", onAbort));
    if (signal.aborted) onAbort();
  }

  onClose(listener: () => void): void {
    if (this.closed) listener();
    else this.listeners.close.push(listener);
  }

  onDelivered(listener: () => void): void {
    this.listeners.delivered.push(listener);
  }

  send(answer: WholeAnswer): void {
    this.started = true;
    this.resolve(webResponse(answer, answer.body));
    this.end();
  }

  start(status: number, headers: HeaderList): void {
    this.started = true;
    const source: UnderlyingSource<Uint8Array> = {
      start: (controller) => {
        this.body = controller;
      },
      pull: () => this.wakeWriter?.(),
      cancel: () => this.close(),
    };
    const stream = new ReadableStream(
      source,
      new ByteLengthQueuingStrategy({ highWaterMark: HIGH_WATER_BYTES }),
    );
    this.resolve(webResponse({ status, headers }, stream));
  }

  flush(): void {
    // There is nothing to flush, because the status and headers were handed over with the Response.
  }

  write(chunk: Uint8Array): boolean {
    if (this.closed) return true;
    if (chunk.length > 0) this.body?.enqueue(new Uint8Array(chunk));
    return (this.body?.desiredSize ?? 1) > 0;
  }

  drained(): Promise<void> {
    return new Promise((resolve) => {
      this.wakeWriter = resolve;
    });
  }

  end(): void {
    if (this.closed) return;
    this.body?.close();
    for (const listener of this.listeners.delivered) listener();
    this.close();
  }

  cut(): void {
    this.fail(new TypeError("terminated"));
  }

  fail(error: unknown): void {
    if (this.closed) return;
    this.reject(error);
    this.body?.error(error);
    this.close();
  }

  private close(): void {
    this.closed = true;
    this.wakeWriter?.();
    for (const listener of this.listeners.close.splice(0)) listener();
  }
}
