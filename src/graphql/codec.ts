import type { Request } from "../http/channel.ts";
import type { Answer } from "../http/message/answer.ts";
import { jsonAnswer, statusOf, withAdvice } from "../http/message/problem-answer.ts";
import type { Codec } from "../http/protocol.ts";
import { isRecord } from "../json/document.ts";
import { isList, itemsOf, objectOf, withMembers, withNewMembers } from "../json/text.ts";
import { readingOf } from "./response.ts";

const RESPONSE_TYPE = "application/graphql-response+json";

/**
 * Returns the codec that reads the API's answer to a mutation, and formats replays and refusals as GraphQL responses.
 * `shape` is the number of requests in a batch, `single` for a lone request, or `unread` if the body has not been read.
 */
export function graphqlCodec({ headers }: Request, shape: number | "single" | "unread"): Codec {
  return {
    read: readingOf,

    withMintedId: (answer, requestId, outcome) =>
      outcome === "applied" ? extended(answer, { request_id: requestId }) : undefined,

    replay(answer, { record, mintedId }) {
      // A probe or an operator has confirmed that the mutation was applied, but the gateway does not have the `data`
      // that the mutation returned. So there is no GraphQL response to replay.
      if (record.confirmedBy !== undefined) return undefined;
      const annotates = answer.route.annotate === "body";
      return answer.rewrittenFor(
        headers,
        annotates ? extended(answer, { request_id: mintedId, replayed: true }) : undefined,
      );
    },

    refusal(problem, { requestId, contentKey, replayed }) {
      const { reason, detail, retryable = false, offset, id } = problem;
      const facts = { code: reason, retryable, offset, request_id: requestId, content_key: contentKey };
      const error = `{"message":${JSON.stringify(detail)},"extensions":${withNewMembers(JSON.stringify(facts), { id })}}`;
      const response = `{"errors":[${error}]${replayed ? ',"extensions":{"replayed":true}' : ""}}`;
      // The refusal of a batch has one response for each request in the batch.
      const json = typeof shape === "number" ? `[${Array(shape).fill(response).join(",")}]` : response;

      // A client that does not accept application/graphql-response+json treats any status other than 200 as a network
      // error (see the GraphQL over HTTP specification). So such a client normally gets its refusal with a 200.
      const readsStatuses = headers.tokens("accept").some((offer) => offer.startsWith(RESPONSE_TYPE));
      const status =
        readsStatuses || shape === "unread" || reason === "token_expired" ? statusOf(reason) : 200;
      const answer = jsonAnswer(status, json, readsStatuses ? RESPONSE_TYPE : undefined);
      return withAdvice(answer, problem);
    },
  };
}

/** Returns the body with `members` added to each response's `extensions`, without overwriting any of the API's own. */
function extended({ json }: Answer, members: Record<string, unknown>): Uint8Array | undefined {
  if (json === undefined || ![json.value].flat().every(isRecord)) return undefined;
  const extend = (response: string): string => {
    const extensions = objectOf(response).get("extensions");
    const taken = objectOf(extensions);
    const missing = Object.entries(members).filter(([name]) => !taken.has(name));
    const marks = Object.fromEntries(missing.map(([name, value]) => [name, JSON.stringify(value)]));
    return withMembers(response, { extensions: withMembers(extensions, marks) });
  };
  return Buffer.from(isList(json.text) ? `[${itemsOf(json.text).map(extend).join(",")}]` : extend(json.text));
}
