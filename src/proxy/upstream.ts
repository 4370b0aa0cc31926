import { maxHeaderSize } from "node:http";
import { Readable } from "node:stream";
import { type buildConnector, Pool } from "undici";
import { basePathOf } from "../config/values.ts";
import type { Ms } from "../engine/policy.ts";
import { withOneTraceparent } from "../flow/span.ts";
import { asLargeBody, type RequestBody } from "../http/body/large-body.ts";
import type { UpstreamRequest } from "../http/channel.ts";
import { behindOthers } from "../util/turn.ts";
import { HttpCall } from "./upstream-call.ts";

export interface HttpRequest extends Omit<UpstreamRequest, "body"> {
  readonly body?: Uint8Array | Readable;
  readonly upgrade?: string;
}

/**
 * The shortened keep-alive time for an API that has been seen to close idle connections before the gateway does. It is
 * below any server's idle timeout, yet long enough for connections to be reused under load.
 */
const WARY_KEEP_ALIVE: Ms = 25;
const WARY_PERIOD: Ms = 10 * 60_000;
const CLOSED_BY_PEER = ["UND_ERR_SOCKET", "ECONNRESET", "EPIPE"];
/**
 * The limit on the size of an answer's headers. It is generous, because an answer that exceeds it cannot be read, and
 * the write's outcome is then unknown.
 */
const MAX_HEAD_BYTES = Math.max(256 * 1024, maxHeaderSize);

/** The connections to one API. Nothing is ever retried here. */
export class Upstream {
  private readonly url: URL;
  private readonly basePath: string;
  /** The pool that is normally used. It closes idle connections after `upstreamKeepAlive`. */
  private readonly usual: Pool;
  /** A pool that closes idle connections sooner than `usual` does. */
  private readonly wary: Pool;
  private readonly reuse: boolean;

  private waryUntil = 0;

  constructor(upstream: URL, upstreamKeepAlive: Ms, connect: buildConnector.connector) {
    this.url = upstream;
    this.basePath = basePathOf(upstream);
    this.reuse = upstreamKeepAlive > 0;
    const poolWith = (keepAlive: Ms): Pool =>
      new Pool(upstream.origin, {
        connect,
        maxHeaderSize: MAX_HEAD_BYTES,
        keepAliveTimeout: keepAlive,
        keepAliveMaxTimeout: keepAlive,
        keepAliveTimeoutThreshold: 500,
      });
    this.usual = poolWith(Math.max(upstreamKeepAlive, 1));
    this.wary = poolWith(Math.min(Math.max(upstreamKeepAlive, 1), WARY_KEEP_ALIVE));
    // If the API closes an idle connection just as a write is sent, the write's outcome is unknown. So after the API
    // closes a connection, the gateway uses the `wary` pool for a while.
    this.usual.on("disconnect", (_origin, _targets, error) => {
      if (CLOSED_BY_PEER.includes(error.code)) this.waryUntil = performance.now() + WARY_PERIOD;
    });
  }

  send({ method, target, headers, body, timeout = 0, upgrade, maySend }: HttpRequest): HttpCall {
    const call = new HttpCall(maySend);
    const options = {
      method,
      path: this.basePath + target,
      headers: headers.flat,
      body,
      upgrade,
      headersTimeout: timeout,
      bodyTimeout: 0,
      reset: this.reuse ? undefined : true,
      // The TLS server name is set explicitly. undici would otherwise take it from the Host header, and reconnect
      // whenever that changes.
      servername: this.url.hostname,
    };
    const pool = call.startedAt < this.waryUntil ? this.wary : this.usual;
    behindOthers(() => withOneTraceparent(headers, () => pool.dispatch(options, call)));
    return call;
  }

  /** Closes the connections, and aborts the requests that are still under way. */
  async close(): Promise<void> {
    await Promise.all([this.usual.destroy(), this.wary.destroy()]);
  }
}

/**
 * Returns a stream of a large body. The stream lets go of the body once the API has read all of it. `onStall` is called
 * if the API reads nothing for `timeout`.
 */
export function uploadOf(body: RequestBody, timeout: Ms, onStall: () => void): Readable {
  let slices: AsyncIterator<Uint8Array> | undefined = asLargeBody(body).read()[Symbol.asyncIterator]();
  const stall = setTimeout(onStall, timeout);
  return new Readable({
    read(): void {
      stall.refresh();
      slices?.next().then(
        ({ done, value }) => this.push(done ? null : value),
        (error: Error) => this.destroy(error),
      );
    },
    destroy(error, done): void {
      clearTimeout(stall);
      slices = undefined;
      done(error);
    },
  });
}
