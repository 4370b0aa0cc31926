import type { IncomingMessage, ServerResponse } from "node:http";
import type { Response } from "../../http/channel.ts";
import type { HeaderList } from "../../http/message/header-list.ts";
import { HttpReply } from "../../proxy/reply.ts";
import type { Diversion } from "./diversion.ts";
import type { Shield } from "./shield.ts";

/** Writes to the real response, past any diversion. */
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

  /** Headers that were set before the guard, such as those for CORS, stay. */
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

  /** It goes as bytes, because earlier middleware that wraps `end` may overlook an encoding. */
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
