import type { Write } from "../../engine/write.ts";
import { usualIdIn } from "../../flow/result.ts";
import { isJson, mediaType } from "../../key/media-type.ts";
import { lastSegmentOf } from "../../key/path.ts";
import type { Answer } from "../message/answer.ts";
import type { HeaderList } from "../message/header-list.ts";
import { resolveLocation } from "../message/location.ts";
import { problemAnswer } from "../message/problem-answer.ts";
import { problemPage } from "../message/problem-page.ts";
import type { Codec } from "../protocol.ts";

export const REST_CODEC: Codec = {
  read(answer, write) {
    const { json } = answer;
    const location = locationOf(answer, write);
    const segment = location && lastSegmentOf(location);
    const id = usualIdIn(json) ?? (segment && JSON.stringify(segment));
    return { json, id, location, keep: answer };
  },

  withMintedId: (answer, requestId, outcome) =>
    outcome === "applied" ? answer.withMissing({ request_id: JSON.stringify(requestId) }) : undefined,

  replay(answer, { mintedId }, { headers }) {
    if (!suitsAccept(answer.headers, headers)) return undefined;
    const marks = { request_id: JSON.stringify(mintedId), replayed: "true" };
    return answer.rewrittenFor(
      headers,
      answer.route.annotate === "body" ? answer.withMissing(marks) : undefined,
    );
  },

  refusal: (problem, { requestId, contentKey }) => problemAnswer(problem, requestId, contentKey),
};

/** Formats refusals as HTML pages, for a browser that will show the answer to a person. */
export const PAGE_CODEC: Codec = {
  ...REST_CODEC,
  refusal: (problem, { requestId }, duplicate) =>
    problemPage(problem, requestId, duplicate?.verdict.withheld),
};

/**
 * Returns true if the retry's Accept header allows the stored answer to be replayed. Returns false if the answer has
 * `Vary: Accept` and a media type that the retry does not accept.
 */
function suitsAccept(answer: HeaderList, request: HeaderList): boolean {
  if (!answer.tokens("vary").some((name) => name === "accept" || name === "*")) return true;
  const type = mediaType(answer.get("content-type") ?? "");
  const offers = request.tokens("accept");
  if (type === "" || offers.length === 0) return true;
  const closest = [type, ...(isJson(type) ? ["application/json"] : []), type.replace(/\/.*/, "/*"), "*/*"]
    .map((range) => offers.find((offer) => mediaType(offer) === range))
    .find(Boolean);
  // Any JSON type is taken to satisfy any other, because GitHub answers a request for its own JSON type with plain
  // JSON.
  if (closest === undefined) return isJson(type) && offers.some((offer) => isJson(mediaType(offer)));
  return !/;\s*q=0(\.0*)?$/.test(closest);
}

function locationOf(
  { headers, route: { upstream } }: Answer,
  write: Pick<Write, "resource">,
): string | undefined {
  const location = headers.get("location");
  return location ? resolveLocation(location, upstream, write.resource)?.path : undefined;
}
