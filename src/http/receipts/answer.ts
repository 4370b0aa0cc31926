import type { Route } from "../../config/route.ts";
import type { KeptAnswer } from "../../engine/outcome.ts";
import type { Receipt } from "../../engine/receipts/table.ts";
import type { Write } from "../../engine/write.ts";
import { fitsStore } from "../../flow/result.ts";
import { NO_BYTES } from "../../util/bytes.ts";
import { Answer } from "../message/answer.ts";
import { HeaderList } from "../message/header-list.ts";
import { REST_CODEC } from "../rest/codec.ts";
import { idAndLocationOf } from "../stored-answer.ts";

/** The characters that a header's name and value may have (RFC 9110, sections 5.1 and 5.5). */
const FIELD_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
const FIELD_VALUE = /^[\t\x20-\x7e\x80-\xff]*$/;

/** Returns the HTTP answer that the API's handler committed in its receipt. */
export function answerOf({ status, headers: json, answer, isTooLarge }: Receipt, route: Route): Answer {
  const bytes = status === 204 ? NO_BYTES : (answer ?? NO_BYTES);
  const headers = headersIn(json)
    .endToEnd()
    .set("Content-Encoding", undefined)
    .set("Content-Length", status === 204 ? undefined : String(bytes.length));
  if (bytes.length > 0 && !headers.get("content-type")) headers.set("Content-Type", "application/json");
  return new Answer({ status, headers }, { bytes, whole: !isTooLarge }, route);
}

/** Returns what the store keeps of a receipt's answer: the created record's id, and the answer itself if it fits. */
export function appliedBy(
  answer: Answer,
  write: Pick<Write, "resource">,
  keep: (answer: Answer) => KeptAnswer | undefined,
): { readonly id: string | undefined; readonly response: KeptAnswer | undefined } {
  const { body, route } = answer;
  return {
    id: idAndLocationOf(REST_CODEC.read(answer, write), route).id,
    response: body.whole && fitsStore(body.bytes, route) ? keep(answer) : undefined,
  };
}

/**
 * Reads a receipt's headers. An invalid header is only dropped, because the write has been applied and its caller must
 * still get the answer.
 */
function headersIn(json: string | null): HeaderList {
  const headers = new HeaderList();
  for (const [name, values] of Object.entries(JSON.parse(json ?? "{}")))
    for (const value of [values].flat()) {
      if (typeof value !== "string" && typeof value !== "number") continue;
      // Node sends each character of a header as one byte, so the value is turned into its UTF-8 bytes first.
      const bytes = Buffer.from(String(value)).toString("latin1");
      if (FIELD_NAME.test(name) && FIELD_VALUE.test(bytes)) headers.add(name, bytes);
    }
  return headers;
}
