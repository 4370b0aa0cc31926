import type { Line } from "../adapter/lines.ts";
import { evidenceOf } from "../adapter/lines.ts";
import { textOf } from "../adapter/payload.ts";
import type { Write } from "../engine/write.ts";
import { lastSegmentOf } from "../key/path.ts";
import { sha256Hex } from "../key/sha256.ts";
import { maskCredentials } from "../secrets/mask.ts";
import { SMALL_BODY } from "./channel.ts";
import type { Exchange } from "./exchange.ts";
import type { Answer } from "./message/answer.ts";
import { saysRetry } from "./message/request-id.ts";
import { firstTimestampIn, withoutTimestamps } from "./rest/recognize.ts";

/** Unless it is told to, nginx adds none of these. But it speaks HTTP/1.0, as hardly any client does. */
const PROXY_HEADERS = ["x-forwarded-for", "x-forwarded-proto", "x-real-ip", "forwarded", "via"];

/** An observed request's line, with what the report needs to tell a retry from a repeat. */
export async function withEvidence(line: Line, exchange: Exchange): Promise<Line> {
  const { request, operation, write, delivery, arrivedAt, timelessKey } = exchange;
  const evidence = {
    ...(await evidenceOf(line, exchange, arrivedAt, delivery)),
    says_retry: saysRetry(request.headers) || undefined,
    // A secret must not enter a plain hash, and what a route leaves out of the key may be one.
    timeless_key:
      write && !write.holdsSecret && operation.route.bodyPointers.length === 0 ? timelessKey : undefined,
    location: exchange.location,
    proxied: request.isHttp10 || PROXY_HEADERS.some((name) => request.headers.get(name)) || undefined,
    preserve_host: operation.route.preserveHost || undefined,
  };
  return { ...line, evidence };
}

/** The same for two bodies that differ only in their timestamps. Undefined if this one has none. */
export function timelessKeyOf(body: Uint8Array): string | undefined {
  const text = body.length <= SMALL_BODY ? textOf(body) : "";
  const name = firstTimestampIn(text);
  return name && `${name}:${sha256Hex(withoutTimestamps(text)).slice(0, 16)}`;
}

/** The path of the answer's Location, if the id is its last segment. */
export function locationOfId(
  answer: Answer,
  id: string,
  write: Write,
  exchange: Exchange,
): string | undefined {
  const { codec, route } = exchange.operation;
  const location = answer.headers.get("location") && codec.read(answer, write).location;
  const holdsId = location && JSON.stringify(lastSegmentOf(location)) === id;
  return holdsId ? maskCredentials(location, route.secrets) : undefined;
}
