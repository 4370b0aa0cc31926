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
/** Where the outcome is in the body, only a whole answer shows it. */
const MIN_PROTOCOL_READ_BYTES = 32 * 2 ** 20;

/** An answer that is too large to store is still read this far, to find its id and to annotate it. */
export function readLimit(route: AnswerSettings): number {
  return Math.max(
    route.maxStoredResponse,
    route.protocol === "http" ? MIN_READ_BYTES : MIN_PROTOCOL_READ_BYTES,
  );
}

/** These describe the bytes as the API sent them, and would be false for any others. */
const DIGESTS = ["content-md5", "content-digest", "repr-digest", "digest"];

/** An answer of the API's, fresh or from the store, that is decoded at most once. */
export class Answer {
  readonly status: number;
  readonly headers: HeaderList;
  readonly body: Captured;
  readonly route: Route;
  private readonly codings: string[];
  /** Undefined if the codings cannot be undone. */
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

  /** Whatever the Content-Type says, since many APIs send JSON as text/plain. */
  get json(): JsonDocument | undefined {
    if (this.parsed || !this.plain?.length) return this.parsed;
    this.parsed = new JsonDocument(this.plain, !this.body.whole);
    // A parsed document takes many times its size, on the heap. A large one must not stay while the store is awaited.
    if (this.plain.length > SMALL_BODY)
      queueMicrotask(() => {
        this.parsed = undefined;
      });
    return this.parsed;
  }

  /** The answer with `plain` as its body, in its own coding. Without `plain`, as it was. */
  rewritten(plain: Uint8Array | undefined): Response {
    if (plain) return this.withBody(plain, this.codings);
    return { status: this.status, headers: this.headers, body: this.body.bytes };
  }

  /** The same, in a coding that this request accepts. Undefined if there is none. */
  rewrittenFor(request: HeaderList, plain: Uint8Array | undefined): Response | undefined {
    if (accepts(request, this.codings)) return this.rewritten(plain);
    return this.plain && this.withBody(plain ?? this.plain, []);
  }

  /** The body with those of `members` that it lacks, if it is a JSON object. They must be ASCII. */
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
