import { type OutgoingHttpHeaders, OutgoingMessage, type ServerResponse } from "node:http";
import type { BasicSettings } from "../../config/route.ts";
import type { Ms } from "../../engine/policy.ts";
import { HeaderList } from "../../http/message/header-list.ts";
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

/** How long an answer that has begun may go on after a hang-up, before its handler hears of that. An observer holds nothing back. */
export function closeDelayOf({ mode }: BasicSettings): Ms {
  return mode === "observe" ? 0 : 5000;
}

type Diverted = ServerResponse & { [DIVERSION]?: Diversion };
type Methods = Record<(typeof DIVERTED)[number], unknown>;

/** All responses share these. V8 keeps an accessor in its old heap, so one that held a request would keep that there too. */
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
 * Takes what a handler writes to a response into a call, because its caller may have the answer only once that is stored.
 * Node has no hook for that, so the response's methods are replaced. The handler sees a response like any other, and the real one is reached through `bypass`.
 */
export class Diversion {
  private readonly response: ServerResponse;
  private readonly call: ShieldedCall;
  /** The handler's headers, on top of those that were set before the guard. */
  private readonly headers = new OutgoingMessage();
  private readonly earlier: OutgoingHttpHeaders;
  private readonly real: unknown[];
  private status: number | undefined;
  private announced = false;
  private hasGoneOut = false;
  /** It passes on a `close` that is being held back. */
  private release: (() => void) | undefined;
  /** As the handler sees it. */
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
        // Loggers and the Lambda adapters ask afterwards what was sent. A late handler still reads its own headers.
        const asksSent = name === "getHeaders" || (this.writableEnded && /^(get|has)/.test(name));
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

  /** Later middleware may have wrapped the diverted methods, and has seen the answer already. So the real ones are put back meanwhile. */
  bypass<Result>(work: () => Result): Result {
    const { response, real } = this;
    if (this.bypassing) return work();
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

  /** A stream that hears of a hang-up stops, and its retry would have nothing to replay. So it gets time to end first. */
  private holdClose(delay: Ms): void {
    const { response, call } = this;
    const { emit } = response;
    const { socket } = response.req ?? {};
    const emitUnlessClose = (name: string, ...args: unknown[]): boolean => {
      if (name !== "close" || this.writableEnded || call.state !== "open")
        return emit.call(response, name, ...args);
      const isHangUp = socket?.readableEnded || socket?.errored || response.writableFinished;
      if (!isHangUp) call.abort("the handler closed the connection");
      const timer = setTimeout(() => this.release?.(), isHangUp && call.hasHead ? delay : 0);
      const release = (): void => {
        this.release = undefined;
        clearTimeout(timer);
        emit.call(response, "close");
        // A handler that has not begun to answer goes on, and its answer is still recorded.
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

  /** The caller is then answered as for any answer that was lost. */
  private breakOff(): ServerResponse {
    if (this.call.state === "open") this.call.abort("the handler gave up");
    else this.bypass(() => this.response.destroy());
    return this.response;
  }

  /** `length` is that of the whole body, if that is known. */
  private announce(length?: number): void {
    if (this.announced) return;
    // Through the response, because other middleware wraps this method to add its headers at the last moment.
    if (this.status === undefined) this.response.writeHead(this.response.statusCode);
    this.announced = true;
    const status = this.status as number;
    const own = changedHeaders(this.headers.getHeaders(), this.earlier);
    if (length !== undefined && status !== 204 && status !== 304) own.set("Content-Length", String(length));
    this.call.start({ status, headers: own });
  }
}

/** Puts these in the places of DIVERTED, and returns what was there. */
function exchangeMethods(response: Methods, methods: readonly unknown[]): unknown[] {
  return DIVERTED.map((name, at) => {
    const before = response[name];
    response[name] = methods[at];
    return before;
  });
}

/** A copy, because the handler may use its buffer again. */
function bytesOf(chunk: string | Uint8Array, encoding: unknown): Buffer {
  return typeof chunk === "string"
    ? Buffer.from(chunk, typeof encoding === "string" ? (encoding as BufferEncoding) : "utf8")
    : Buffer.from(chunk);
}

/** The handler's own headers. Those that were set before it, such as for CORS, belong to one request and are not stored. */
export function changedHeaders(now: OutgoingHttpHeaders, earlier: OutgoingHttpHeaders): HeaderList {
  const own = new HeaderList();
  for (const name in now) {
    const value = now[name];
    if (name in earlier && String(value) === String(earlier[name])) continue;
    for (const each of Array.isArray(value) ? value : [value]) own.add(name, String(each));
  }
  return own.endToEnd();
}
