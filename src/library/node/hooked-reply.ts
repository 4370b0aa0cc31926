import type { OutgoingHttpHeaders } from "node:http";
import { PassThrough, Readable } from "node:stream";
import type { FastifyReply } from "fastify";
import type { Route } from "../../config/route.ts";
import type { Head, Response as WholeAnswer } from "../../http/channel.ts";
import { HeaderList } from "../../http/message/header-list.ts";
import { drained } from "../../util/drained.ts";
import { changedHeaders, closeDelayOf, Diversion } from "./diversion.ts";
import { AppReply } from "./reply.ts";
import type { Shield, ShieldedCall } from "./shield.ts";

/** The `done` callback of a Fastify `onSend` hook. Calling it lets Fastify go on to send `payload`. */
export type Release = (error: null, payload: unknown) => void;

/**
 * Sends the guard's answers through Fastify's reply. The handler's answer is held in the route's last `onSend` hook
 * until it has been stored.
 */
export class HookedReply extends AppReply {
  isGuarded = false;
  private readonly reply: FastifyReply;
  private readonly route: Route;
  private onOwnAnswer: (() => void) | undefined;
  private call: ShieldedCall | undefined;
  private earlier: OutgoingHttpHeaders = {};
  /**
   * Set once the guard's `onSend` hook is holding back the handler's answer. It has the answer's headers, and the
   * callback that lets Fastify go on sending.
   */
  private held: { readonly headers: HeaderList; readonly release: Release } | undefined;
  /** An answer that the guard itself has sent, such as a replay or a refusal. It passes through Fastify's hooks too. */
  private own: WholeAnswer | undefined;
  private stream: PassThrough | undefined;

  constructor(reply: FastifyReply, shield: Shield, route: Route) {
    super(reply.request.raw, reply.raw, shield);
    this.reply = reply;
    this.route = route;
  }

  /**
   * Marks the request as guarded. `onOwnAnswer` is called if the guard sends an answer of its own, such as a replay or
   * a refusal, before the handler has answered.
   */
  guard(onOwnAnswer: () => void): void {
    this.isGuarded = true;
    this.onOwnAnswer = onOwnAnswer;
  }

  /** Calls the handler, and returns the value that Fastify should treat as the handler's result. */
  async run(call: ShieldedCall, handler: () => unknown): Promise<unknown> {
    const { reply } = this;
    const { hijack } = reply;
    this.call = call;
    this.earlier = reply.getHeaders() as OutgoingHttpHeaders;
    // A handler that hijacks its reply skips the `onSend` hooks, so its answer is captured from the raw response.
    const divertAndHijack = (): FastifyReply => {
      this.diversion ??= new Diversion(reply.raw, call, closeDelayOf(this.route));
      return hijack.call(reply);
    };
    reply.hijack = divertAndHijack;
    try {
      const result = handler();
      if (result === undefined || result === reply) return reply;
      const payload = await result;
      if (this.own && !call.hasHead) this.takeLate(payload);
      // If the handler or the guard has already called `reply.send`, this returns `reply`, which tells Fastify to send
      // nothing more. Fastify would send any other value as a second answer.
      return this.held || this.own ? reply : payload;
    } catch (error) {
      if (this.own && !call.hasHead) call.abort("the handler threw");
      throw error;
    }
  }

  /**
   * Runs as the route's last `onSend` hook. An answer from the handler is held back until it is stored. An answer that
   * the guard itself has sent, such as a replay, is let through.
   */
  hold(payload: unknown, release: Release): void {
    if (this.own) this.release(this.own, this.own.body, release);
    else if (!this.held) this.held = { headers: this.take(payload), release };
  }

  /**
   * Called when the response closes. If the handler wrote straight to Node's response, the guard has not seen the
   * answer, so the call ends with only the status, and no body is stored for a replay.
   */
  closedEarly(): void {
    const { call, response } = this;
    if (!call || call.hasHead || this.own || this.diversion || !response.headersSent) return;
    call.start({ status: response.statusCode, headers: new HeaderList() });
    call.finish("broken");
  }

  protected override sendNow(answer: WholeAnswer): void {
    const { reply, held } = this;
    if (this.diversion) super.sendNow(answer);
    else if (held) this.release(answer, answer.body, held.release);
    else if (!reply.raw.headersSent) {
      this.own = answer;
      this.setHead(answer);
      // An empty body is sent as undefined, because Fastify would add a Content-Type even for an empty Buffer.
      reply.send(answer.body.length > 0 ? answer.body : undefined);
      // After a timeout the handler keeps running, and Fastify would drop its late answer. So `reply.send` is replaced
      // to capture the late answer, which can then be replayed to a retry.
      if (this.call) reply.send = this.takeLate.bind(this);
      this.onOwnAnswer?.();
    }
  }

  override start(status: number, headers: HeaderList): void {
    if (this.diversion) return void super.start(status, headers);
    this.hasStarted = true;
    this.shield.lower();
    this.stream = new PassThrough().on("error", () => undefined);
    if (this.held) this.release({ status, headers }, this.stream, this.held.release);
    else this.stream.destroy();
  }

  override flush(): void {
    if (this.diversion) super.flush();
    else setImmediate(() => this.closed || this.response.writableEnded || this.response.flushHeaders());
  }

  override write(chunk: Uint8Array): boolean {
    return this.stream ? this.stream.destroyed || this.stream.write(chunk) : super.write(chunk);
  }

  override drained(): Promise<void> {
    return this.stream ? drained(this.stream) : super.drained();
  }

  override end(): void {
    if (this.stream) this.stream.end();
    else super.end();
  }

  override cut(): void {
    // The connection is cut a turn later, so that what has already been written goes out first.
    if (this.stream) setImmediate(() => this.response.writableEnded || super.cut());
    else super.cut();
  }

  /** Passes the handler's answer to the guard through `call`, and returns the headers that the handler set. */
  private take(payload: unknown): HeaderList {
    const { reply } = this;
    const call = this.call as ShieldedCall;
    let body = payload ?? "";
    if (body instanceof Response) {
      reply.code(body.status);
      for (const [name, value] of body.headers) reply.header(name, value);
      body = body.body ?? "";
    }
    const headers = changedHeaders(reply.getHeaders() as OutgoingHttpHeaders, this.earlier);
    const head = { status: reply.statusCode, headers: new HeaderList(headers.flat) };
    if (typeof body === "string" || body instanceof Uint8Array)
      call.answer({
        status: head.status,
        headers: head.headers,
        body: typeof body === "string" ? Buffer.from(body) : body,
      });
    else {
      const source = body instanceof ReadableStream ? Readable.fromWeb(body as never) : (body as Readable);
      const destroySource = (): void => void source.destroy();
      call.onAbort = destroySource;
      call.start(head);
      void call.pour(source);
    }
    return headers;
  }

  private takeLate(payload?: unknown): FastifyReply {
    const { reply, call } = this;
    const isReady =
      typeof payload !== "object" || payload instanceof Uint8Array || payload instanceof Readable;
    if (payload instanceof Error) call?.abort("the handler failed");
    else if (!call?.hasHead) this.take(isReady ? payload : reply.type("application/json").serialize(payload));
    return reply;
  }

  private release(head: Head, payload: unknown, release: Release): void {
    const { reply, own, call } = this;
    // An `onSend` hook may have compressed the guard's own answer, such as a replay. The hook's output is discarded and
    // the original body is sent, so the hook's Content-Encoding must be removed.
    if (own) reply.removeHeader("content-encoding");
    this.held?.headers.forEach((name) => void reply.removeHeader(name));
    this.setHead(head);
    release(null, payload);
    if (!own || !call) return;
    // The guard has answered while the handler is still running, as after a timeout. The handler will set its status
    // and headers on this same reply. The reply is reset, so that the guard's status and headers are not stored as part
    // of the handler's late answer.
    reply.code(200);
    this.earlier = {};
    for (const name in reply.getHeaders()) reply.removeHeader(name);
  }

  private setHead({ status, headers }: Head): void {
    const { reply } = this;
    reply.code(status);
    headers.forEach((name, value) => {
      reply.header(name, name === "set-cookie" || headers.get(name) === value ? value : headers.all(name));
    });
  }
}
