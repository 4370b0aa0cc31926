import {
  brotliCompressSync,
  brotliDecompressSync,
  constants,
  deflateSync,
  gunzipSync,
  gzipSync,
  inflateSync,
} from "node:zlib";
import { tooLarge } from "../../flow/explain.ts";
import { ProblemError } from "../../flow/problem.ts";
import type { Request } from "../channel.ts";
import type { HeaderList } from "./header-list.ts";

interface Coding {
  undo(bytes: Uint8Array, options: { maxOutputLength: number }): Uint8Array;
  apply(bytes: Uint8Array): Uint8Array;
}

// The synchronous zlib functions are used on purpose. With them a thread decompresses one body at a time, so the memory
// cannot be filled by many compression bombs arriving together. These functions block the thread, but only for a
// bounded time, because the decompressed size is limited.
const gzip: Coding = { undo: gunzipSync, apply: gzipSync };
const CODINGS = new Map<string, Coding>([
  ["gzip", gzip],
  ["x-gzip", gzip],
  ["deflate", { undo: inflateSync, apply: deflateSync }],
  [
    "br",
    {
      undo: brotliDecompressSync,
      apply: (bytes) => brotliCompressSync(bytes, { params: { [constants.BROTLI_PARAM_QUALITY]: 4 } }),
    },
  ],
]);

const MAX_LAYERS = 3;

export type Decoded = Uint8Array | "too-large" | "invalid";

/** Returns the codings in a message's Content-Encoding, such as `gzip`, in the order in which they were applied. */
export function codingsOf(headers: HeaderList): string[] {
  const named = headers.tokens("content-encoding");
  return named.length === 0 ? named : named.filter((name) => name !== "identity");
}

export function knowsCodings(headers: HeaderList): boolean {
  return codingsOf(headers).every((name) => CODINGS.has(name));
}

export function decode(bytes: Uint8Array, codings: readonly string[], maxBytes: number): Decoded {
  if (bytes.length === 0 || codings.length === 0) return bytes;
  if (codings.length > MAX_LAYERS) return "invalid";
  let decoded = bytes;
  for (const name of codings.toReversed()) {
    const coding = CODINGS.get(name);
    if (coding === undefined) return "invalid";
    try {
      decoded = coding.undo(decoded, { maxOutputLength: maxBytes });
    } catch (error) {
      return (error as NodeJS.ErrnoException).code === "ERR_BUFFER_TOO_LARGE" ? "too-large" : "invalid";
    }
  }
  return decoded;
}

/**
 * Returns a request's body, decompressed as its Content-Encoding header says. Throws a ProblemError if the compressed
 * data is invalid or the decompressed body is too large.
 */
export function plainBody({ headers, route }: Request, body: Uint8Array): Uint8Array {
  const plain = decode(body, codingsOf(headers), route.maxBody);
  if (plain === "too-large") throw new ProblemError(tooLarge(route.maxBody, " once it is decompressed"));
  if (plain === "invalid") {
    const detail =
      "The body's Content-Encoding cannot be undone. Send it plain, or as valid gzip, deflate or br.";
    throw new ProblemError({ reason: "invalid_encoding", detail });
  }
  return plain;
}

/**
 * Compresses a body that `decode` has decompressed. `codings` must all be supported: an unsupported one is silently
 * skipped, and the body then does not match its Content-Encoding.
 */
export function encode(bytes: Uint8Array, codings: readonly string[]): Uint8Array {
  return codings.reduce((encoded, name) => CODINGS.get(name)?.apply(encoded) ?? encoded, bytes);
}

export function accepts(request: HeaderList, codings: readonly string[]): boolean {
  const offers = request.tokens("accept-encoding");
  return codings.every((name) => {
    const offer = offers.find((each) => nameIn(each) === name) ?? offers.find((each) => nameIn(each) === "*");
    return offer !== undefined && !/;\s*q=0(\.0*)?$/.test(offer);
  });
}

/**
 * Removes from Accept-Encoding the codings that the gateway cannot decompress. If the API answered in one of them, the
 * gateway could not read the created record's id.
 */
export function offerOnlyKnownCodings(request: HeaderList): void {
  const offers = request.tokens("accept-encoding");
  const known = offers.filter((offer) => CODINGS.has(nameIn(offer)) || nameIn(offer) === "identity");
  if (known.length < offers.length) request.set("Accept-Encoding", known.join(", ") || "identity");
}

function nameIn(offer: string): string {
  return offer.split(";", 1)[0].trim();
}
