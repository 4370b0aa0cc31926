import { bodyBytes } from "../key/body-bytes.ts";

export type Fetch = (url: string, init: RequestInit) => Promise<Response>;

export interface GatewayAccess {
  readonly baseUrl: URL;
  readonly headers: Headers;
  readonly fetch: Fetch;
}

/** The options of `fetch`, limited to those that work for a request that may be sent again. */
export interface Description extends Omit<RequestInit, "method" | "body" | "redirect"> {
  /** The HTTP method. Default: POST. */
  readonly method?: "POST" | "PUT" | "PATCH" | "DELETE";
  /** A string, bytes, a Blob, FormData or URLSearchParams. Any other value is sent as its JSON. */
  readonly body?: unknown;
}

/** A request that is the same, to the byte, each time that it is sent. */
export interface FixedRequest {
  readonly url: URL;
  readonly method: string;
  readonly headers: Headers;
  readonly body: Uint8Array<ArrayBuffer> | undefined;
}

const GUARDED_METHODS = ["POST", "PUT", "PATCH", "DELETE"];

export async function fixRequest(
  gateway: GatewayAccess,
  path: string,
  init: Description,
): Promise<FixedRequest> {
  const method = init.method?.toUpperCase() ?? "POST";
  if (!GUARDED_METHODS.includes(method)) throw new TypeError(`${method} is not a write. Use fetch for it.`);
  if (!path.startsWith("/")) throw new TypeError(`A path starts with "/", and "${path}" does not.`);
  // The path is appended to the gateway's URL as text. If it were resolved as a relative URL, a path such as
  // //other.example would send the credentials to another host.
  const { origin, pathname } = gateway.baseUrl;
  const url = new URL(origin + pathname.replace(/\/$/, "") + path);
  const headers = headersFor(gateway, init);
  if (init.body === undefined || init.body === null) return { url, method, headers, body: undefined };

  const { bytes, type } = await serialize(init.body);
  if (type && !headers.has("content-type")) headers.set("content-type", type);
  return { url, method, headers, body: bytes };
}

export function headersFor(gateway: GatewayAccess, init: Description): Headers {
  const headers = new Headers(gateway.headers);
  for (const [name, value] of new Headers(init.headers)) headers.set(name, value);
  return headers;
}

async function serialize(
  body: NonNullable<unknown>,
): Promise<{ bytes: Uint8Array<ArrayBuffer>; type: string | null }> {
  if (body instanceof ReadableStream || Symbol.asyncIterator in Object(body))
    throw new TypeError("A stream cannot be sent twice. Read it into bytes or a Blob first.");
  if (body instanceof Blob || body instanceof FormData || body instanceof URLSearchParams) {
    const encoded = new Response(body);
    return { type: encoded.headers.get("content-type"), bytes: new Uint8Array(await encoded.arrayBuffer()) };
  }
  // The bytes are copied, because the caller may change them between two attempts.
  return { type: "application/json", bytes: new Uint8Array(bodyBytes(body)) };
}
