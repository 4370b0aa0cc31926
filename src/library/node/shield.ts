import type { IncomingMessage } from "node:http";
import { Socket } from "node:net";
import type { Head, Response } from "../../http/channel.ts";
import { endOfTurn } from "../../util/turn.ts";
import { LocalCall } from "../local-call.ts";

/**
 * Keeps a caller's hang-up from the application while its write runs, by not reading the connection. Otherwise Node would
 * drop a body that the application has not parsed yet, and frameworks would drop an answer that a retry needs.
 */
export class Shield {
  private socket: Socket | undefined;
  private lowering: Promise<void> | undefined;

  /** The whole request must have arrived. HTTP/2 shares its connection, and keeps the body of a stream that is reset. */
  raise({ socket, httpVersionMajor }: IncomingMessage): void {
    if (httpVersionMajor === 1 && socket instanceof Socket) this.socket = socket.pause();
  }

  /** Calls `then` once a hang-up that was held back has been seen. Calls keep their order. */
  lower(then: () => void = () => undefined): void {
    // The event loop reads its sockets once between the end of this turn and the end of the next.
    if (this.socket?.resume()) this.lowering = endOfTurn().then(endOfTurn);
    this.socket = undefined;
    if (this.lowering) void this.lowering.then(then);
    else then();
  }
}

/** A call of the application's handler. The guard hears of an answer only once it can tell whether the caller is still there. */
export class ShieldedCall extends LocalCall {
  /** The handler has given the head of its answer. */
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

  /** An answer with a length reaches its caller only once it is whole, so the shield can stay up. */
  override start(head: Head): void {
    this.hasHead = true;
    if (head.headers.get("content-length")) super.start(head);
    else this.shield.lower(() => super.start(head));
  }

  override finish(state: "complete" | "broken"): void {
    this.shield.lower(() => super.finish(state));
  }
}
