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

/** The callback of an `onSend` hook. */
export type Release = (error: null, payload: unknown) => void;

/**
 * Answers through Fastify's own reply. The handler's answer waits in the route's last `onSend` hook until it is stored. Once
 * a handler hijacks its reply, no hook sees its answer, and this works as it does for any Node response.
 */
export class HookedReply extends AppReply {
  isGuarded = false;
  private readonly reply: FastifyReply;
  private readonly route: Route;
  private onOwnAnswer: (() => void) | undefined;
  private call: ShieldedCall | undefined;
  private earlier: OutgoingHttpHeaders = {};
  /** The handler's headers, and what lets its answer go on. */
  private held: { readonly headers: HeaderList; readonly release: Release } | undefined;
  /** An answer of the guard's own, on its way through the hooks. */
  private own: WholeAnswer | undefined;
  private stream: PassThrough | undefined;

  constructor(reply: FastifyReply, shield: Shield, route: Route) {
    super(reply.request.raw, reply.raw, shield);
    this.reply = reply;
    this.route = route;
  }

  /** The listener is told if the guard answers before the handler has. */
  guard(onOwnAnswer: () => void): void {
    this.isGuarded = true;
    this.onOwnAnswer = onOwnAnswer;
  }

  /** Calls the handler, and gives what Fastify is to make of its result. */
  async run(call: ShieldedCall, handler: () => unknown): Promise<unknown> {
    const { reply } = this;
    const { hijack } = reply;
    this.call = call;
    this.earlier = reply.getHeaders() as OutgoingHttpHeaders;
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
      // Fastify would send again if a handler that has sent its answer returned while that is held.
      return this.held || this.own ? reply : payload;
    } catch (error) {
      if (this.own && !call.hasHead) call.abort("the handler threw");
      throw error;
    }
  }

  /** The route's last `onSend` hook. */
  hold(payload: unknown, release: Release): void {
    if (this.own) this.release(this.own, this.own.body, release);
    else if (!this.held) this.held = { headers: this.take(payload), release };
  }

  /** A handler that has written to Node's response by itself has left nothing to replay. */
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
      // Fastify gives a type even to an empty Buffer.
      reply.send(answer.body.length > 0 ? answer.body : undefined);
      // After a timeout the handler goes on. Fastify would drop its answer, which a retry needs.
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
    // What has been written goes out first.
    if (this.stream) setImmediate(() => this.response.writableEnded || super.cut());
    else super.cut();
  }

  /** Puts the handler's answer into its call, and returns its headers. */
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
    // Other hooks may have compressed an answer that is already as it should be.
    if (own) reply.removeHeader("content-encoding");
    this.held?.headers.forEach((name) => void reply.removeHeader(name));
    this.setHead(head);
    release(null, payload);
    if (!own || !call) return;
    // The reply is now the late handler's to describe its answer with.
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
