import type { IncomingMessage, ServerResponse } from "node:http";
import type { ServerHttp2Stream } from "node:http2";
import type { Response } from "../../http/channel.ts";
import type { HeaderList } from "../../http/message/header-list.ts";
import { HttpReply } from "../../proxy/reply.ts";
import type { Diversion } from "./diversion.ts";
import { cutStream, onStreamDelivered, streamOf } from "./http2.ts";
import type { Shield } from "./shield.ts";

/**
 * Writes the guard's answer to the application's real response. If a Diversion is capturing what the handler writes to
 * that response, these writes bypass it.
 */
export class AppReply extends HttpReply {
  diversion: Diversion | undefined;
  protected readonly shield: Shield;
  protected hasStarted = false;
  private readonly http2: ServerHttp2Stream | undefined;

  constructor(request: IncomingMessage, response: ServerResponse, shield: Shield) {
    super(request, response, () => undefined);
    this.shield = shield;
    this.http2 = streamOf(request);
  }

  override get started(): boolean {
    return this.hasStarted;
  }

  override onDelivered(listener: () => void): void {
    if (this.http2) onStreamDelivered(this.http2, listener);
    else super.onDelivered(listener);
  }

  override send(response: Response): void {
    this.hasStarted = true;
    this.shield.lower(() => this.sendNow(response));
  }

  protected sendNow(response: Response): void {
    // Under HTTP/1, `super.send` closes the connection if the caller is still uploading. HTTP/2 has no need for that.
    if (this.diversion === undefined && this.http2 === undefined) super.send(response);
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
    if (this.http2) cutStream(this.http2);
    else this.bypass(() => super.cut());
  }

  private bypass<Result>(work: () => Result): Result {
    return this.diversion ? this.diversion.bypass(work) : work();
  }
}
