import type { IncomingMessage } from "node:http";
import { Socket } from "node:net";
import type { Head, Response } from "../../http/channel.ts";
import { endOfTurn } from "../../util/turn.ts";
import { LocalCall } from "../local-call.ts";

/**
 * Hides a caller's hang-up from the application while its write runs, by pausing the socket. Otherwise Node would drop
 * a body that the application has not parsed yet, and frameworks would drop an answer that a retry needs.
 */
export class Shield {
  private socket: Socket | undefined;
  private lowering: Promise<void> | undefined;

  /**
   * Pauses the socket, so that Node does not notice a hang-up. Call this only once the whole request has arrived. An
   * HTTP/2 socket is left alone, because other requests share it. That is safe, because an HTTP/2 request keeps its
   * body after a hang-up.
   */
  raise({ socket, httpVersionMajor }: IncomingMessage): void {
    if (httpVersionMajor === 1 && socket instanceof Socket) this.socket = socket.pause();
  }

  /**
   * Resumes the socket, and calls `then` once Node has had time to notice any hang-up. If this is called several times,
   * the callbacks run in the order of the calls.
   */
  lower(then: () => void = () => undefined): void {
    // Two turns of the event loop are awaited, because Node reads its sockets, and so sees a hang-up, between the end
    // of this turn and the end of the next.
    if (this.socket?.resume()) this.lowering = endOfTurn().then(endOfTurn);
    this.socket = undefined;
    if (this.lowering) void this.lowering.then(then);
    else then();
  }
}

/**
 * One run of the application's handler, while a Shield keeps the caller's socket paused. The socket is resumed just
 * before the guard gets the complete answer, so that the guard knows by then whether the caller has hung up.
 */
export class ShieldedCall extends LocalCall {
  /** True once the handler has given its status and headers. */
  hasHead = false;
  private readonly shield: Shield;

  constructor(shield: Shield) {
    super();
    this.shield = shield;
  }

  override answer(response: Response): void {
    this.hasHead = true;
    this.shield.lower(() => {
      super.start({
        status: response.status,
        headers: response.headers.set("Content-Length", String(response.body.length)),
      });
      this.push(response.body);
      super.finish("complete");
    });
  }

  /**
   * Passes the handler's status and headers to the guard. If the answer has no Content-Length, it is streamed to the
   * caller from now on, so the socket is resumed first. If it has a Content-Length, it is sent only when it is
   * complete, so the socket stays paused until `finish`.
   */
  override start(head: Head): void {
    this.hasHead = true;
    if (head.headers.get("content-length")) super.start(head);
    else this.shield.lower(() => super.start(head));
  }

  override finish(state: "complete" | "broken"): void {
    this.shield.lower(() => super.finish(state));
  }
}
