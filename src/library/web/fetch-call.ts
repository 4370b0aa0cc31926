import { withOneTraceparent } from "../../flow/span.ts";
import type { UpstreamRequest } from "../../http/channel.ts";
import { HeaderList } from "../../http/message/header-list.ts";
import { LocalCall } from "../local-call.ts";
import { webHeaders } from "./reply.ts";

/**
 * The codes of errors that occur before a connection is ready. After one of them, the request is known to be unsent.
 */
const BEFORE_SENDING =
  /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT|ERR_TLS_CERT_ALTNAME_INVALID|\w*(CERT_|_CERT|LEAF_SIGNATURE)\w*)$/;
const DECODED = /^((x-)?gzip|deflate|br)$/;

/**
 * Sends one request with `fetch`. Redirects are not followed, because the write's outcome must be judged from its own
 * response, and not from that of the page it redirects to.
 */
export function fetchCall(
  send: typeof fetch,
  origin: string,
  request: UpstreamRequest,
  init: RequestInit = {},
): LocalCall {
  const call = new LocalCall();
  if (call.begin(request.maySend))
    void withOneTraceparent(request.headers, () => carryOut(call, send, origin, request, init));
  return call;
}

async function carryOut(
  call: LocalCall,
  send: typeof fetch,
  origin: string,
  request: UpstreamRequest,
  init: RequestInit,
): Promise<void> {
  const { method, target, body } = request;
  const stop = new AbortController();
  const abortFetch = (): void => stop.abort();
  call.onAbort = abortFetch;
  const headers = webHeaders(request.headers.without((name) => name === "content-length"));
  try {
    const sent = body?.length ? (body as Uint8Array<ArrayBuffer>) : undefined;
    const response = await send(origin + target, {
      ...withoutResending(),
      ...init,
      method,
      headers,
      body: sent,
      redirect: "manual",
      signal: stop.signal,
    });
    call.start({ status: response.status, headers: headersOf(response) });
    await call.pour(response.body ?? []);
  } catch (error) {
    const code = codeOf(error as NodeJS.ErrnoException);
    if (BEFORE_SENDING.test(code)) call.sent = false;
    call.abort(code);
  }
}

let denoClient: object | undefined;

/**
 * On Deno, returns `fetch` options that turn off connection reuse. If a reused connection breaks, Deno's `fetch`
 * resends a POST without being asked.
 */
function withoutResending(): object | undefined {
  const { Deno } = globalThis as { Deno?: { createHttpClient(options: object): object } };
  denoClient ??= Deno?.createHttpClient({ poolMaxIdlePerHost: 0 });
  return denoClient && { client: denoClient };
}

/**
 * Returns the code of a `fetch` error. Node puts it on the error's cause, and Bun on the error itself. Deno has only a
 * message, which names the step that failed.
 */
function codeOf(error: NodeJS.ErrnoException): string {
  const cause = error.cause as NodeJS.ErrnoException | undefined;
  if (cause?.message?.includes("): client error (Connect): ")) return "ECONNREFUSED";
  const code = cause?.code ?? error.code;
  return typeof code === "string" ? code : error.name;
}

/**
 * Returns a response's headers. If `fetch` has decompressed the body, the stale Content-Encoding and Content-Length are
 * removed.
 */
function headersOf(response: Response): HeaderList {
  const headers = new HeaderList([...response.headers].flat()).endToEnd();
  const codings = headers.tokens("content-encoding");
  const isDecoded = codings.length > 0 && codings.every((coding) => DECODED.test(coding));
  return isDecoded ? headers.set("Content-Encoding", undefined).set("Content-Length", undefined) : headers;
}
