import { maskCredentials } from "../core/mask.ts";
import { firstTimestampIn, withoutTimestamps } from "../core/recognize.ts";
import type { Write } from "../core/write.ts";
import type { Evidence } from "../journal/line.ts";
import { lastSegmentOf } from "../key/path.ts";
import { sha256Hex } from "../key/sha256.ts";
import type { Answer } from "../message/answer.ts";
import { SMALL_BODY } from "../message/channel.ts";
import { saysRetry } from "../message/request-id.ts";
import { textOf } from "../protocols/body.ts";
import type { Context, Line } from "./context.ts";

// What the report needs to tell a retry from a repeat. Only an observing gateway pays for it.

/** A caller that reads slowly must not hold its line back for longer than this. */
const DELIVERY_WAIT_MS = 1000;

export async function evidenceOf(context: Context, { requestId, location }: Line): Promise<Evidence> {
  const { request, operation, write, delivery, arrivedAt, timelessKey } = context;
  const answeredAt = write && (await delivery.outcome(DELIVERY_WAIT_MS));
  const broughtId = write?.minted === false;
  return {
    arrived_at: rounded(arrivedAt),
    answered_at: answeredAt && rounded(answeredAt),
    says_retry: saysRetry(request.headers) || undefined,
    new_request_id: (broughtId && requestId !== undefined && requestId !== write.requestId) || undefined,
    guest: (write?.anonymous && (write.form ?? write).blank) || undefined,
    // A secret must not enter a plain hash, and what a route leaves out of the key may be one.
    timeless_key:
      write && !write.holdsSecret && operation.route.bodyPointers.length === 0 ? timelessKey : undefined,
    location,
    preserve_host: operation.route.preserveHost || undefined,
    preset: operation.route.preset === "transparent" ? "transparent" : undefined,
  };
}

/** The same for two bodies that differ only in their timestamps. Undefined if this one has none. */
export function timelessKeyOf(body: Uint8Array): string | undefined {
  const text = body.length <= SMALL_BODY ? textOf(body) : "";
  const name = firstTimestampIn(text);
  return name && `${name}:${sha256Hex(withoutTimestamps(text)).slice(0, 16)}`;
}

/** The path of the answer's Location, if the id is its last segment. */
export function locationOfId(answer: Answer, id: string, write: Write, context: Context): string | undefined {
  const { codec, route } = context.operation;
  const location = answer.headers.get("location") && codec.read(answer, write).location;
  const holdsId = location && JSON.stringify(lastSegmentOf(location)) === id;
  return holdsId ? maskCredentials(location, route.secrets) : undefined;
}

function rounded(ms: number): number {
  return Math.round(ms * 1000) / 1000;
}
