import type { IncomingMessage } from "node:http";
import type { Http2ServerRequest, ServerHttp2Stream } from "node:http2";

// Node gives an HTTP/2 request the same methods as an HTTP/1 request. But many HTTP/2 requests share one socket, so the
// state of a single request has to be read from its stream.

/** HTTP/2's error code INTERNAL_ERROR (RFC 9113, section 7). */
const INTERNAL_ERROR = 2;

/** Returns the request's HTTP/2 stream, or undefined for an HTTP/1 request. */
export function streamOf(request: IncomingMessage | Http2ServerRequest): ServerHttp2Stream | undefined {
  return "stream" in request && request.httpVersionMajor === 2 ? request.stream : undefined;
}

/** Calls `listener` once the whole answer has been written, unless the caller has reset the stream before that. */
export function onStreamDelivered(stream: ServerHttp2Stream, listener: () => void): void {
  stream.once("finish", () => {
    if (!stream.aborted && !stream.rstCode) listener();
  });
}

/** Breaks off an answer. The reset tells the caller that the answer is incomplete, and affects no other request. */
export function cutStream(stream: ServerHttp2Stream): void {
  stream.close(INTERNAL_ERROR);
}
