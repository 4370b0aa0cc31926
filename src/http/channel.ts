import type { BasicSettings, Route } from "../config/route.ts";
import type { Recipient } from "../engine/delivery.ts";
import type { Failure } from "../engine/outcome.ts";
import type { Ms } from "../engine/policy.ts";
import type { RequestBody } from "./body/large-body.ts";
import type { HeaderList } from "./message/header-list.ts";
import type { Verb } from "./rest/verbs.ts";
import { verbOf } from "./rest/verbs.ts";

// The proxy, the middleware and `fetch` each hand the guard a Request and a Channel, and keep their sockets to themselves.

/** A body up to this size is read on the main thread, and sent in one piece. The worst takes about 15 ms. */
export const SMALL_BODY = 32 * 1024;

/** A request as it arrived, without its body, and the options that hold for it. */
export interface Request {
  /** On the clock of `performance.now`. */
  readonly startedAt: Ms;
  readonly method: string;
  /** The path and query, as the caller spelled them. */
  readonly target: string;
  readonly headers: HeaderList;
  readonly route: Route;
  /** The end of the path, for a POST of plain HTTP. */
  readonly verb?: Verb;
  /** What tells callers without credentials apart. */
  readonly addresses: readonly string[];
  /** Where it came from, for the journal. */
  readonly peer: string;
  readonly isHttp10?: boolean;
  /** Where the request goes, and the site that it is for. They are set where several are served, whose writes stand apart. */
  readonly origin?: string;
  readonly site?: string;
}

/** The end of the path, where its words may say what the request does. */
export function verbOfRequest(method: string, target: string, { protocol }: BasicSettings): Verb | undefined {
  return method === "POST" && protocol === "http" ? verbOf(target) : undefined;
}

export interface Head {
  readonly status: number;
  /** End-to-end headers only. */
  readonly headers: HeaderList;
}

export interface Response extends Head {
  readonly body: Uint8Array;
}

/** One request's ways to its caller and to the API. */
export interface Channel {
  readonly reply: Reply;
  readonly memory: Reservation;
  /** The request arrived during a shutdown. */
  readonly draining: boolean;
  /**
   * The whole body, or undefined if the caller hangs up before its end. Throws a Refusal past a limit.
   * After one for its size, under `onOversize: forward`, `sendAsItComes` still sends all of it.
   */
  readBody(): Promise<RequestBody | undefined>;
  /** The request's headers as the API is to get them. Each call gives a new list. */
  upstreamHeaders(): HeaderList;
  /** Sends a request to the API, once. The memory that its body was charged comes back when that has gone out. */
  send(request: UpstreamRequest): UpstreamCall;
  /** Sends the request itself, with its body as that arrives. `readBody` still works, if it is called at once. */
  sendAsItComes(): UpstreamCall;
  /** For a POST that only reads. It may be a subscription, so a shutdown must not wait for it. */
  countAsRead(): void;
}

export interface UpstreamRequest {
  readonly method: string;
  readonly target: string;
  readonly headers: HeaderList;
  readonly body?: RequestBody;
  /** From the end of the request to the head of the answer. Default: none. */
  readonly timeout?: Ms;
  /** Asked once there is a connection, right before the first byte is written. */
  readonly maySend?: () => boolean;
}

/** One request to the API, and its answer. */
export interface UpstreamCall {
  readonly startedAt: Ms;
  readonly head: Promise<Head | Failure>;
  /** Whether any byte of the request may have left. */
  readonly sent: boolean;
  /** `open` until `next` has nothing more to wait for. */
  readonly state: "open" | "complete" | "broken";
  /** Whether any of the body, or its end, has arrived and not been read. */
  readonly readable: boolean;
  /** The next bytes of the body, or undefined at its end or on `interrupt`. */
  next(): Promise<Uint8Array | undefined>;
  /** The bytes that have arrived and not been read, without waiting for more. */
  take(): Uint8Array | undefined;
  interrupt(): void;
  abort(cause: string): void;
}

/** The way back to the caller. Once the caller has hung up, all of this does nothing. */
export interface Reply extends Recipient {
  readonly started: boolean;
  /** Sends a whole answer. The rest is for one that is sent piece by piece. */
  send(response: Response): void;
  start(status: number, headers: HeaderList): void;
  /** Sends the head now, and not with the first bytes of the body. */
  flush(): void;
  /** False if the caller is behind, and `drained` should be awaited. */
  write(chunk: Uint8Array): boolean;
  drained(): Promise<void>;
  end(): void;
  /** Breaks off after what has been written, so that the caller can tell that the answer is not whole. */
  cut(): void;
}

/** For what is bounded in another way. */
export const UNCOUNTED: Reservation = {
  caller: "",
  take: () => true,
  waitFor: async () => true,
  giveBack: () => undefined,
  close: () => undefined,
};

/** One request's share of `maxBuffered`. */
export interface Reservation {
  /** Whose share of the limit it counts against. It is set before anything is taken. */
  caller: string;
  /** False if there is no room. With `regardless` the limit is overdrawn, and others must wait. */
  take(bytes: number, regardless?: boolean): boolean;
  /** Takes the bytes once there is room. False if there is none for a long time. */
  waitFor(bytes: number): Promise<boolean>;
  giveBack(bytes: number): void;
  /** Gives back all that was taken. */
  close(): void;
}
