import type { Write } from "../engine/write.ts";
import { textOf } from "../flow/payload.ts";
import { lastSegmentOf } from "../key/path.ts";
import { sha256Hex } from "../key/sha256.ts";
import { maskCredentials } from "../secrets/mask.ts";
import { type Request, SMALL_BODY } from "./channel.ts";
import type { Answer } from "./message/answer.ts";
import type { HttpOperation } from "./protocol.ts";
import { firstTimestampIn, withoutTimestamps } from "./rest/recognize.ts";

// The facts about an HTTP request that are journalled under `mode: observe`, so that the report can tell a retry from a
// repeat.

/**
 * Headers that show that a request came through a proxy. By default nginx adds none of them, but it gives itself away
 * by speaking HTTP/1.0, which hardly any client does.
 */
const PROXY_HEADERS = ["x-forwarded-for", "x-forwarded-proto", "x-real-ip", "forwarded", "via"];

export function cameThroughProxy({ isHttp10, headers }: Request): boolean {
  return isHttp10 || PROXY_HEADERS.some((name) => headers.get(name));
}

/**
 * Returns a hash of the body without its timestamps, prefixed by the name of the first timestamp field. With it the
 * report can spot retries that differ only in a timestamp. Returns undefined if the body has no timestamp, or is larger
 * than `SMALL_BODY`.
 */
export function timelessKeyOf(body: Uint8Array): string | undefined {
  const text = body.length <= SMALL_BODY ? textOf(body) : "";
  const name = firstTimestampIn(text);
  return name && `${name}:${sha256Hex(withoutTimestamps(text)).slice(0, 16)}`;
}

/** Returns the path in the answer's Location header, if its last segment is the id of the created record. */
export function locationOfId(
  answer: Answer,
  id: string,
  write: Write,
  { codec, route }: HttpOperation,
): string | undefined {
  const location = answer.headers.get("location") && codec.read(answer, write).location;
  const holdsId = location && JSON.stringify(lastSegmentOf(location)) === id;
  return holdsId ? maskCredentials(location, route.secrets) : undefined;
}
