import { type OutgoingHttpHeaders, OutgoingMessage, type ServerResponse } from "node:http";
import type { BasicSettings } from "../../config/route.ts";
import type { Ms } from "../../engine/policy.ts";
import { HeaderList } from "../../http/message/header-list.ts";
import { streamOf } from "./http2.ts";
import type { ShieldedCall } from "./shield.ts";

type Method = (...args: never[]) => unknown;
type Callback = (() => void) | undefined;

const HEADER_METHODS = [
  "setHeader",
  "appendHeader",
  "removeHeader",
  "getHeader",
  "getHeaders",
  "getHeaderNames",
  "hasHeader",
] as const;

const DIVERTED = [...HEADER_METHODS, "writeHead", "flushHeaders", "write", "end", "destroy"] as const;
const DIVERSION = Symbol("writegate's diversion");

/**
 * If the caller hangs up after the handler has begun to answer, the response's `close` event is delayed so that the
 * handler can finish its answer. Returns the length of that delay. Under `mode: observe` there is no delay.
 */
export function closeDelayOf({ mode }: BasicSettings): Ms {
  return mode === "observe" ? 0 : 5000;
}

type Diverted = ServerResponse & { [DIVERSION]?: Diversion };
type Methods = Record<(typeof DIVERTED)[number], unknown>;

/**
 * The getters that replace `headersSent` and `writableEnded`. All responses share them. V8 keeps getters in its old
 * generation, so a getter made for one request would keep that request in memory until a full garbage collection.
 */
const FLAGS = { headersSent: flag("headersSent"), writableEnded: flag("writableEnded") };

function flag(name: "headersSent" | "writableEnded"): PropertyDescriptor {
  function get(this: Diverted): boolean {
    const diversion = this[DIVERSION];
    return diversion?.bypassing === false
      ? diversion[name]
      : Reflect.get(Object.getPrototypeOf(this), name, this);
  }
  return { get, configurable: true };
}

/**
 * Captures what a handler writes to a response, so that the answer can be stored before the caller gets it. Node has no
 * hook for this, so this class replaces the response's methods.
 */
export class Diversion {
  private readonly response: ServerResponse;
  private readonly call: ShieldedCall;
  /** The response's headers as the handler sees them: those that were set before the guard ran, plus its own. */
  private readonly headers = new OutgoingMessage();
  private readonly earlier: OutgoingHttpHeaders;
  private readonly real: unknown[];
  private status: number | undefined;
  private announced = false;
  private hasGoneOut = false;
  /** Emits the response's `close` event. It is set only while that event is being held back. */
  private release: (() => void) | undefined;
  /** The response's `writableEnded` as the handler sees it: true once the handler has called `end`. */
  writableEnded = false;
  bypassing = false;

  constructor(response: Diverted, call: ShieldedCall, closeDelay: Ms) {
    this.response = response;
    this.call = call;
    this.earlier = response.getHeaders();
    for (const [name, value] of Object.entries(this.earlier))
      this.headers.setHeader(name, structuredClone(value ?? ""));
    this.real = exchangeMethods(response, [
      ...HEADER_METHODS.map((name, at) => (...args: never[]): unknown => {
        // `getHeaders` should show the headers that were really sent, because loggers and Lambda adapters rely on it.
        // Getters such as `getHeader` do so only after `end`, because until then the handler may read back its own
        // headers.
        const asksSent = name === "getHeaders" || (this.writableEnded && /^(get|has)/.test(name));
        // The sent headers may differ from the handler's, as when the guard has answered with a timeout.
        if (this.hasGoneOut && asksSent) return (this.real[at] as Method).apply(response, args);
        const result = (this.headers[name] as Method)(...args);
        return result === this.headers ? response : result;
      }),
      this.writeHead,
      () => this.announce(),
      this.write,
      this.end,
      () => this.breakOff(),
    ]);
    response[DIVERSION] = this;
    Object.defineProperties(response, FLAGS);
    const emitDrain = (): boolean => response.emit("drain");
    call.onDrain = emitDrain;
    this.holdClose(closeDelay);
  }

  get headersSent(): boolean {
    return this.status !== undefined;
  }

  /**
   * Runs `work` with the response's original methods, such as `write` and `end`, so that it can send the real answer.
   */
  bypass<Result>(work: () => Result): Result {
    const { response, real } = this;
    if (this.bypassing) return work();
    // Restoring the original methods also skips any wrappers that later middleware has added. Those wrappers saw the
    // answer when the handler wrote it, and must not process it twice.
    const outer = exchangeMethods(response, real);
    this.bypassing = true;
    try {
      return work();
    } finally {
      this.hasGoneOut = response.headersSent;
      this.bypassing = false;
      exchangeMethods(response, outer);
    }
  }

  /**
   * Delays the `close` event after a hang-up, so that a streaming handler has time to finish. Otherwise the handler
   * would stop, and a retry would have no whole answer to replay.
   */
  private holdClose(delay: Ms): void {
    const { response, call } = this;
    const { emit } = response;
    const { socket } = response.req ?? {};
    const http2 = response.req && streamOf(response.req);
    const emitUnlessClose = (name: string, ...args: unknown[]): boolean => {
      const isAnswering = !this.writableEnded && call.state === "open";
      // HTTP/2 emits `finish` even after a hang-up. That would make a handler's `pipe` stop in mid-answer.
      if (isAnswering && name === "finish" && http2?.aborted) return true;
      if (!isAnswering || name !== "close") return emit.call(response, name, ...args);
      const isHangUp =
        http2?.aborted || socket?.readableEnded || socket?.errored || response.writableFinished;
      if (!isHangUp) call.abort("the handler closed the connection");
      const timer = setTimeout(() => this.release?.(), isHangUp && call.hasHead ? delay : 0);
      const release = (): void => {
        this.release = undefined;
        clearTimeout(timer);
        emit.call(response, "close");
        // A streaming handler usually quits at `close`, so an answer that has begun is ended here. If the handler has
        // not begun to answer, the call stays open, so that a late answer can still be stored.
        if (call.hasHead) call.finish(this.writableEnded ? "complete" : "broken");
      };
      this.release = release;
      return true;
    };
    response.emit = emitUnlessClose;
  }

  private readonly writeHead = (status: number, ...rest: unknown[]): ServerResponse => {
    const given = rest.find((each) => typeof each === "object") ?? {};
    if (Array.isArray(given)) {
      const pairs = new HeaderList(given.flat().map(String));
      for (let at = 0; at < pairs.flat.length; at += 2) this.headers.removeHeader(pairs.flat[at]);
      for (let at = 0; at < pairs.flat.length; at += 2)
        this.headers.appendHeader(pairs.flat[at], pairs.flat[at + 1]);
    } else for (const [name, value] of Object.entries(given)) this.headers.setHeader(name, value);
    this.status ??= status;
    this.response.statusCode = status;
    return this.response;
  };

  private readonly write = (chunk: string | Uint8Array, ...rest: unknown[]): boolean => {
    this.announce();
    const done = rest.find((each) => typeof each === "function") as Callback;
    if (done) process.nextTick(done);
    return this.call.push(bytesOf(chunk, rest[0]));
  };

  private readonly end = (...args: unknown[]): ServerResponse => {
    const done = args.find((each) => typeof each === "function") as Callback;
    if (done) this.response.once("finish", done);
    const last = bytesOf(typeof args[0] === "function" ? "" : ((args[0] ?? "") as string), args[1]);
    this.announce(last.length);
    this.writableEnded = true;
    this.call.push(last);
    this.call.finish("complete");
    if (this.release) process.nextTick(() => this.release?.());
    return this.response;
  };

  /**
   * Replaces `response.destroy`. If the handler calls it before finishing its answer, the guard treats that like an API
   * that dropped the connection. The real connection stays open, so that the guard can still answer the caller.
   */
  private breakOff(): ServerResponse {
    if (this.call.state === "open") this.call.abort("the handler gave up");
    else this.bypass(() => this.response.destroy());
    return this.response;
  }

  /**
   * Passes the handler's status and headers to the guard, unless that has already been done. `length` is the size of
   * the whole body, if that is known.
   */
  private announce(length?: number): void {
    if (this.announced) return;
    // If the handler has not called `writeHead`, it is called here. The call goes through `response.writeHead`, because
    // other middleware may have wrapped that method to add headers at the last moment.
    if (this.status === undefined) this.response.writeHead(this.response.statusCode);
    this.announced = true;
    const status = this.status as number;
    const own = changedHeaders(this.headers.getHeaders(), this.earlier);
    if (length !== undefined && status !== 204 && status !== 304) own.set("Content-Length", String(length));
    this.call.start({ status, headers: own });
  }
}

/** Installs `methods` on a response under the names in DIVERTED, and returns the methods that they replace. */
function exchangeMethods(response: Methods, methods: readonly unknown[]): unknown[] {
  return DIVERTED.map((name, at) => {
    const before = response[name];
    response[name] = methods[at];
    return before;
  });
}

/** Copies a chunk into a new Buffer, because the handler may reuse its own. */
function bytesOf(chunk: string | Uint8Array, encoding: unknown): Buffer {
  return typeof chunk === "string"
    ? Buffer.from(chunk, typeof encoding === "string" ? (encoding as BufferEncoding) : "utf8")
    : Buffer.from(chunk);
}

/**
 * Returns the headers that the handler has added or changed. Headers that were set before it ran, such as those for
 * CORS, belong to one request and are not stored.
 */
export function changedHeaders(now: OutgoingHttpHeaders, earlier: OutgoingHttpHeaders): HeaderList {
  const own = new HeaderList();
  for (const name in now) {
    const value = now[name];
    if (name in earlier && String(value) === String(earlier[name])) continue;
    for (const each of Array.isArray(value) ? value : [value]) own.add(name, String(each));
  }
  return own.endToEnd();
}
