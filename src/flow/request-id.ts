import type { KeySettings } from "../config/route.ts";
import { JsonDocument } from "../json/document.ts";
import { plainText } from "../json/text.ts";
import { ProblemError, setting } from "./problem.ts";

export const VALID_ID = /^[\x20-\x7e]{1,255}$/;

/** A request id that was sent inside a body, as JSON text. `place` says where in the body, for error messages. */
export interface Enclosed {
  readonly place: string;
  readonly json: string | undefined;
}

/** Returns the request id from the payload, if the route's `requestIdFrom` is a JSON pointer and an id is there. */
export function idAtPointer({ requestIdFrom: from }: KeySettings, payload: Uint8Array): string | undefined {
  return typeof from === "string"
    ? idIn({ place: from, json: new JsonDocument(payload).textAt(from) })
    : undefined;
}

export function idIn({ place, json }: Enclosed): string | undefined {
  if (json === undefined || json === "null") return undefined;
  if (/^("|-?\d)/.test(json)) return plainText(json) || undefined;
  throw invalidId(`The request id at ${place} must be a string or a number.`);
}

/**
 * Returns the request id unchanged. Throws a ProblemError if it is malformed, or missing where the route requires one.
 */
export function checkedId(
  id: string | undefined,
  { requireRequestId, requestIdFrom: from }: KeySettings,
  usualPlace: string,
): string | undefined {
  if (id === undefined && requireRequestId) {
    const place = typeof from === "string" ? `${from} in the body` : usualPlace;
    const detail = `This write needs a request id. Send a unique one as ${place}, and the same one on each retry.${setting("requireRequestId: false")}`;
    throw new ProblemError({ reason: "request_id_required", detail });
  }
  if (id !== undefined && !VALID_ID.test(id))
    throw invalidId("A request id is 1 to 255 printable ASCII characters.");
  return id;
}

export function invalidId(detail: string): ProblemError {
  return new ProblemError({ reason: "invalid_request_id", detail });
}
