import type { IncomingMessage, ServerResponse } from "node:http";
import type { Response } from "../../http/channel.ts";
import type { HeaderList } from "../../http/message/header-list.ts";
import { HttpReply } from "../../proxy/reply.ts";
import type { Diversion } from "./diversion.ts";
import type { Shield } from "./shield.ts";

/**
 * Writes the guard's answer to the application's real response. If a Diversion is capturing what the handler writes to
 * that response, these writes bypass it.
 */
export class AppReply extends HttpReply {
  diversion: Diversion | undefined;
  protected readonly shield: Shield;
  protected hasStarted = false;

  constructor(request: IncomingMessage, response: ServerResponse, shield: Shield) {
    super(request, response, () => undefined);
    this.shield = shield;
  }

  override get started(): boolean {
    return this.hasStarted;
  }

  override send(response: Response): void {
    this.hasStarted = true;
    this.shield.lower(() => this.sendNow(response));
  }

  protected sendNow(response: Response): void {
    if (this.diversion === undefined) super.send(response);
    else
      this.bypass(() => {
        this.start(response.status, response.headers);
        this.endWith(response.body);
      });
  }

  /** Starts the answer. Headers that were set before the guard ran, such as those for CORS, are kept. */
  override start(status: number, headers: HeaderList): void {
    this.hasStarted = true;
    this.shield.lower();
    this.bypass(() => {
      headers.forEach((name, value, spelling) => {
        this.response.setHeader(spelling, headers.get(name) === value ? value : headers.all(name));
      });
      this.response.writeHead(status);
    });
  }

  /**
   * Sends the body as bytes and not as a string, because middleware that wraps `end` may ignore the encoding argument.
   */
  protected override endWith(body: Uint8Array): void {
    this.response.end(body);
  }

  override flush(): void {
    this.bypass(() => this.response.flushHeaders());
  }

  override write(chunk: Uint8Array): boolean {
    return this.bypass(() => super.write(chunk));
  }

  override end(): void {
    this.bypass(() => super.end());
  }

  override cut(): void {
    this.bypass(() => super.cut());
  }

  private bypass<Result>(work: () => Result): Result {
    return this.diversion ? this.diversion.bypass(work) : work();
  }
}
