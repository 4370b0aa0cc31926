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
   * Starts hiding hang-ups from the application, by pausing the socket. Call this only once the whole request has
   * arrived.
   */
  raise({ socket, httpVersionMajor }: IncomingMessage): void {
    // An HTTP/2 socket is not paused, because that would stall the other requests on it. Even without a pause, an
    // HTTP/2 body stays readable after a hang-up.
    if (httpVersionMajor === 1 && socket instanceof Socket) this.socket = socket.pause();
  }

  /**
   * Resumes the socket, and calls `then` once Node has had time to notice any hang-up. If this is called several times,
   * the callbacks run in the order of the calls.
   */
  lower(then: () => void = () => undefined): void {
    // Node notices a hang-up only when it next reads the socket. That read happens by the end of the next turn of the
    // event loop, so the callback waits until then.
    if (this.socket?.resume()) this.lowering = endOfTurn().then(endOfTurn);
    this.socket = undefined;
    if (this.lowering) void this.lowering.then(then);
    else then();
  }
}

/**
 * One run of the application's handler. The caller's socket is paused meanwhile, to hide a hang-up from the handler. It
 * is resumed just before the answer is sent, so that writegate learns whether the caller is still there.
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

  /** Passes the handler's status and headers to the guard. */
  override start(head: Head): void {
    this.hasHead = true;
    // The caller's socket is paused while the handler runs, and must be resumed before the answer is sent. An answer
    // without a Content-Length starts streaming now. An answer with one is buffered until `finish`.
    if (head.headers.get("content-length")) super.start(head);
    else this.shield.lower(() => super.start(head));
  }

  override finish(state: "complete" | "broken"): void {
    this.shield.lower(() => super.finish(state));
  }
}
