import type { BasicSettings, Route } from "../config/route.ts";
import type { Recipient } from "../engine/delivery.ts";
import type { Failure } from "../engine/outcome.ts";
import type { Ms } from "../engine/policy.ts";
import type { RequestBody } from "./body/large-body.ts";
import type { HeaderList } from "./message/header-list.ts";
import type { Verb } from "./rest/verbs.ts";
import { verbOf } from "./rest/verbs.ts";

// The proxy, the middleware and the `fetch` wrapper each describe a request as a Request and a Channel, and pass both
// to `guard` in guard.ts. That lets one implementation serve all three, without touching a socket.

/**
 * A body up to this size is parsed and hashed on the main thread, which takes about 15 ms at worst, and is sent to the
 * API in one piece. A larger body is inspected on a worker thread.
 */
export const SMALL_BODY = 32 * 1024;

/** A request as it arrived, without its body, and the options that hold for it. */
export interface Request {
  /** When the request arrived, by `performance.now()`. */
  readonly startedAt: Ms;
  readonly method: string;
  /** The path and query, as the caller spelled them. */
  readonly target: string;
  readonly headers: HeaderList;
  readonly route: Route;
  /**
   * The last words of the path, which may say what the request does, such as `cancel` in `/orders/7/cancel`. It is set
   * only for a POST on a route with `protocol: http`.
   */
  readonly verb?: Verb;
  /** The network addresses that tell callers apart when they have no credentials. */
  readonly addresses: readonly string[];
  /** Where the request came from, for the journal: an address, or the process id if there is none. */
  readonly peer: string;
  readonly isHttp10?: boolean;
  /**
   * For an outgoing `fetch`, the origin that it calls. It becomes part of the tenant, so that equal writes to different
   * hosts are not taken for duplicates.
   */
  readonly origin?: string;
  /**
   * In the middleware, the host name that the request is addressed to. Like `origin`, it becomes part of the tenant.
   */
  readonly site?: string;
}

/**
 * Returns the action that a POST's path names at its end, such as `cancel` in `/orders/7/cancel`. Returns undefined for
 * any other method, and on a route whose `protocol` is not `http`.
 */
export function verbOfRequest(method: string, target: string, { protocol }: BasicSettings): Verb | undefined {
  return method === "POST" && protocol === "http" ? verbOf(target) : undefined;
}

export interface Head {
  readonly status: number;
  /** The end-to-end headers. Hop-by-hop headers have been removed. */
  readonly headers: HeaderList;
}

export interface Response extends Head {
  readonly body: Uint8Array;
}

/** The input and output of one request: reading its body, sending it to the API, and replying to its caller. */
export interface Channel {
  readonly reply: Reply;
  readonly memory: Reservation;
  /** True if the request arrived during a shutdown. */
  readonly draining: boolean;
  /**
   * Returns the whole body, or undefined if the caller hangs up before the body ends. Throws a ProblemError if the body
   * is too large, arrives too slowly, or does not fit in the memory or disk space that is left.
   */
  readBody(): Promise<RequestBody | undefined>;
  /** The request's headers as the API is to get them. Each call gives a new list. */
  upstreamHeaders(): HeaderList;
  /**
   * Sends a request to the API, and never retries it. Once the body has been sent, it no longer counts against
   * `maxBuffered`.
   */
  send(request: UpstreamRequest): UpstreamCall;
  /**
   * Streams the caller's request to the API as its body arrives. To get a copy of the body as well, call `readBody`
   * straight afterwards.
   * Under `onOversize: forward`, this method can also forward a body that `readBody` has rejected as too large,
   * provided that the part read so far is all in memory.
   */
  sendAsItComes(): UpstreamCall;
  /**
   * Records that this POST only reads, so that a shutdown does not wait for it. The POST may be a subscription that
   * never ends.
   */
  countAsRead(): void;
}

export interface UpstreamRequest {
  readonly method: string;
  readonly target: string;
  readonly headers: HeaderList;
  readonly body?: RequestBody;
  /** The longest wait from the end of the request to the head of the answer. By default there is no limit. */
  readonly timeout?: Ms;
  /**
   * A last check, made once there is a connection and right before the first byte is written. If it returns false, the
   * request is not sent.
   */
  readonly maySend?: () => boolean;
}

/** One request to the API, and its answer. */
export interface UpstreamCall {
  readonly startedAt: Ms;
  readonly head: Promise<Head | Failure>;
  /** Whether any byte of the request may have been sent to the API. */
  readonly sent: boolean;
  /** The state is `open` while more of the answer may still arrive. */
  readonly state: "open" | "complete" | "broken";
  /** Whether any of the body, or its end, has arrived and not been read. */
  readonly readable: boolean;
  /** Waits for the next bytes of the body. Returns undefined at the body's end, or when `interrupt` is called. */
  next(): Promise<Uint8Array | undefined>;
  /** Returns the bytes that have arrived and not been read, without waiting for more. */
  take(): Uint8Array | undefined;
  interrupt(): void;
  abort(cause: string): void;
}

/** Sends an answer to the caller. Once the caller has hung up, the methods do nothing. */
export interface Reply extends Recipient {
  readonly started: boolean;
  /** Sends a whole answer. The methods below send an answer piece by piece instead. */
  send(response: Response): void;
  start(status: number, headers: HeaderList): void;
  /** Sends the head now, instead of with the first bytes of the body. */
  flush(): void;
  /** Returns false if the caller reads too slowly. The writer should then await `drained`. */
  write(chunk: Uint8Array): boolean;
  drained(): Promise<void>;
  end(): void;
  /** Breaks off after what has been written, so that the caller can tell that the answer is not whole. */
  cut(): void;
}

/** A reservation that always has room, for work whose memory is limited in another way. */
export const UNCOUNTED: Reservation = {
  assignTo: () => undefined,
  take: () => true,
  waitFor: async () => true,
  giveBack: () => undefined,
  close: () => undefined,
};

/** One request's share of `maxBuffered`, the limit on the memory that all buffered bodies and answers may take. */
export interface Reservation {
  /**
   * Counts this request's memory against `caller`'s part of `maxBuffered`. That includes bytes that were reserved
   * before the caller was known.
   */
  assignTo(caller: string): void;
  /** Reserves this many bytes, or returns false if that would exceed the limit. `regardless` ignores the limit. */
  take(bytes: number, regardless?: boolean): boolean;
  /** Waits until `maxBuffered` has room for this many bytes, and reserves them. Returns false if the wait times out. */
  waitFor(bytes: number): Promise<boolean>;
  giveBack(bytes: number): void;
  /** Gives back all the bytes that this reservation still holds. */
  close(): void;
}
