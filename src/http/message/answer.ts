import type { AnswerSettings, Route } from "../../config/route.ts";
import { isRecord, JsonDocument } from "../../json/document.ts";
import { type RawMembers, withNewMembers } from "../../json/text.ts";
import { isJson, mediaType } from "../../key/media-type.ts";
import { latin1Of } from "../../util/bytes.ts";
import { type Head, type Response, SMALL_BODY } from "../channel.ts";
import { accepts, codingsOf, decode, encode } from "./codings.ts";
import type { HeaderList } from "./header-list.ts";

/** The body of an answer, or its beginning. */
export interface Captured {
  readonly bytes: Uint8Array;
  readonly whole: boolean;
}

const MIN_READ_BYTES = 4 * 2 ** 20;
/**
 * MCP and GraphQL answers get a higher read limit than plain HTTP, because only their whole body shows whether the
 * write succeeded.
 */
const MIN_PROTOCOL_READ_BYTES = 32 * 2 ** 20;

/**
 * Returns how many bytes of an answer are read. An answer that is too large to store is still read, to find the created
 * record's id and to add the request id to its body.
 */
export function readLimit(route: AnswerSettings): number {
  return Math.max(
    route.maxStoredResponse,
    route.protocol === "http" ? MIN_READ_BYTES : MIN_PROTOCOL_READ_BYTES,
  );
}

/** These headers hold checksums of the bytes that the API sent, so they are removed when the body is rewritten. */
const DIGESTS = ["content-md5", "content-digest", "repr-digest", "digest"];

/** An answer from the API, either just received or read from the store. Its body is decompressed at most once. */
export class Answer {
  readonly status: number;
  readonly headers: HeaderList;
  readonly body: Captured;
  readonly route: Route;
  private readonly codings: string[];
  /** The body, decompressed as its Content-Encoding header says. Undefined if it cannot be decompressed. */
  readonly plain: Uint8Array | undefined;
  private parsed: JsonDocument | undefined;

  constructor({ status, headers }: Head, body: Captured, route: Route) {
    this.status = status;
    this.headers = headers;
    this.body = body;
    this.route = route;
    this.codings = codingsOf(headers);
    const plain = decode(body.bytes, this.codings, readLimit(route));
    this.plain = typeof plain === "string" ? undefined : plain;
  }

  /** The body read as JSON whatever its Content-Type says, because many APIs send JSON as text/plain. */
  get json(): JsonDocument | undefined {
    if (this.parsed || !this.plain?.length) return this.parsed;
    this.parsed = new JsonDocument(this.plain, !this.body.whole);
    // A parsed document takes many times the body's size on the heap. So a large one is cached only until the running
    // synchronous code ends, and is not held in memory while the request waits for the store.
    if (this.plain.length > SMALL_BODY)
      queueMicrotask(() => {
        this.parsed = undefined;
      });
    return this.parsed;
  }

  /** Returns the answer with `plain` as its body, compressed as the original was. Without `plain` it is unchanged. */
  rewritten(plain: Uint8Array | undefined): Response {
    if (plain) return this.withBody(plain, this.codings);
    return { status: this.status, headers: this.headers, body: this.body.bytes };
  }

  /**
   * Returns the answer in an encoding that the request accepts. `plain` is an optional, uncompressed replacement for
   * the body. Returns undefined if the original body needs decompressing and that fails.
   */
  rewrittenFor(request: HeaderList, plain: Uint8Array | undefined): Response | undefined {
    if (accepts(request, this.codings)) return this.rewritten(plain);
    return this.plain && this.withBody(plain ?? this.plain, []);
  }

  /**
   * Returns the JSON body with `members` added, except those whose names the body already has. `members` must be ASCII.
   * Returns undefined if there is nothing to add or the body is not a JSON object.
   */
  withMissing(members: RawMembers): Uint8Array | undefined {
    const { plain, headers } = this;
    const object = isJson(mediaType(headers.get("content-type") ?? "")) ? this.json?.value : undefined;
    if (!plain || !isRecord(object)) return undefined;
    const missing: Record<string, string | undefined> = {};
    for (const name in members)
      if (members[name] && !Object.hasOwn(object, name)) missing[name] = members[name];
    if (Object.keys(missing).length === 0) return undefined;
    return Buffer.from(withNewMembers(latin1Of(plain), missing), "latin1");
  }

  private withBody(plain: Uint8Array, codings: readonly string[]): Response {
    const body = encode(plain, codings);
    const headers = this.headers.without((name) => DIGESTS.includes(name));
    if (codings.length === 0) headers.set("Content-Encoding", undefined);
    return { status: this.status, headers: headers.set("Content-Length", String(body.length)), body };
  }
}
