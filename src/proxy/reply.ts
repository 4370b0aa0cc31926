import type { IncomingMessage, ServerResponse } from "node:http";
import { type Reply, type Response, SMALL_BODY } from "../http/channel.ts";
import type { HeaderList } from "../http/message/header-list.ts";
import { latin1Of } from "../util/bytes.ts";
import { behindOthers } from "../util/turn.ts";
import { hasBody } from "./read-body.ts";

/**
 * If a caller is answered while it is still uploading, its connection stays open this long. Closing at once would reset
 * the connection, and the caller could lose the answer.
 */
export const LINGER_MS = 2000;

export class HttpReply implements Reply {
  private readonly request: IncomingMessage;
  protected readonly response: ServerResponse;
  private readonly finishHead: (status: number, headers: HeaderList) => void;
  private wakeWriter: (() => void) | undefined;

  /** `finishHead` may change the headers of the answer, right before they are sent. */
  constructor(
    request: IncomingMessage,
    response: ServerResponse,
    finishHead: (status: number, headers: HeaderList) => void,
  ) {
    this.request = request;
    this.response = response;
    this.finishHead = finishHead;
  }

  get started(): boolean {
    return this.response.headersSent;
  }

  get closed(): boolean {
    return this.response.destroyed || this.request.socket.destroyed;
  }

  onClose(listener: () => void): void {
    if (this.closed) {
      listener();
      return;
    }
    if (this.response.socket) {
      this.response.on("close", listener);
      return;
    }
    // A pipelined response that is still queued gets no `close` event when the connection closes, so the socket is
    // watched too.
    const emitters = [this.response, this.request.socket];
    const onClose = (): void => {
      for (const emitter of emitters) emitter.off("close", onClose);
      listener();
    };
    for (const emitter of emitters) emitter.on("close", onClose);
  }

  onDelivered(listener: () => void): void {
    const { socket } = this.request;
    // Node emits `finish` even if the connection broke, so the answer counts as delivered only if the socket is still
    // intact. This listener must run first, because Node's own `finish` listener may close a healthy connection.
    this.response.prependOnceListener("finish", () => {
      if (!socket.destroyed && !socket.errored && !socket.readableEnded) listener();
    });
  }

  send({ status, headers, body }: Response): void {
    const { request } = this;
    if (request.complete || !hasBody(request)) {
      this.start(status, headers);
      this.endWith(body);
      return;
    }
    // The caller is still uploading. The rest is read and discarded for a while, because closing at once would reset
    // the connection, and the caller would lose the answer.
    this.start(status, headers.set("Connection", "close"));
    this.response.write(body);
    const linger = setTimeout(() => this.response.end(), LINGER_MS);
    this.onClose(() => clearTimeout(linger));
    request
      .unpipe()
      .resume()
      .once("end", () => this.response.end());
  }

  /**
   * Sends a small body as a string, which Node joins to the head in one plain write. Bytes would need a slower vectored
   * write.
   */
  protected endWith(body: Uint8Array): void {
    behindOthers(() => this.response.end(body.length > SMALL_BODY ? body : latin1Of(body), "latin1"));
  }

  start(status: number, headers: HeaderList): void {
    this.finishHead(status, headers);
    // Content-Length is moved to the end, because Node garbles a non-ASCII Content-Disposition that comes after it.
    if (headers.get("content-disposition")) headers.set("Content-Length", headers.get("content-length"));
    this.response.writeHead(status, headers.flat);
  }

  flush(): void {
    // `flushHeaders` writes the headers in the socket's default encoding. UTF-8 would turn each non-ASCII byte of a
    // header into two bytes. Latin-1 leaves the bytes as they are.
    this.request.socket.setDefaultEncoding("latin1");
    this.response.flushHeaders();
  }

  write(chunk: Uint8Array): boolean {
    return this.closed || this.response.write(chunk);
  }

  drained(): Promise<void> {
    return new Promise((resolve) => {
      if (this.wakeWriter === undefined) this.onClose(() => this.wakeWriter?.());
      this.wakeWriter = resolve;
      this.response.once("drain", resolve);
    });
  }

  end(): void {
    this.response.end();
  }

  cut(): void {
    const { response } = this;
    if (response.headersSent) this.flush();
    if (response.socket) response.socket.destroySoon();
    else response.destroy();
  }
}
