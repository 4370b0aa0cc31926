import type { BodyOutcome } from "../flow/result.ts";
import type { Answer } from "../http/message/answer.ts";
import { messageIn } from "../http/message/events.ts";
import type { AnswerReading } from "../http/protocol.ts";
import { isRecord, type JsonDocument } from "../json/document.ts";
import { mediaType } from "../key/media-type.ts";

/** The error codes, without their punctuation, with which servers reject a request before they execute it. */
const REQUEST_CODES =
  /^((graphql)?(parse|validation)(failed|error)|invalidsyntax|badrequest|baduserinput|operationresolutionfailure|persistedquery\w+|unauthenticated|invalid(jwt|headers|json)|jwtinvalidclaims|throttled|ratelimited|maxcostexceeded)$/i;
/** The messages with which graphql-js and its ports reject a request before they execute it. */
const REQUEST_MESSAGES =
  /^(Syntax Error|Cannot query field|Unknown (argument|type|fragment|directive|operation)|Variable ["']\$|Must provide (an )?(operation|query)|PersistedQueryNot)/i;

/** Reads the outcome and the id from the answer to a mutation or a batch. In a stream, only the first payload is read. */
export function readingOf(answer: Answer): AnswerReading {
  const json = messageIn(answer, (message) => typeof message === "object");
  return { inBody: outcomeIn(answer, json), json, id: idIn(json), keep: answer };
}

function outcomeIn(answer: Answer, body: JsonDocument | undefined): BodyOutcome {
  // A server sends its answer in parts (incremental delivery) only once it has data, so the mutation has run.
  const incremental =
    mediaType(answer.headers.get("content-type") ?? "") === "multipart/mixed" && answer.body.whole;
  if (incremental) return { says: "done" };

  const verdicts = [body?.value].flat().map(verdictOf);
  // A 400 does not prove that nothing was applied: some servers send one whenever `data` is missing, even after a
  // resolver has committed. So the body decides the outcome, unless the status is higher, such as 403.
  const failed = verdicts.includes("failed") && answer.status <= 400;
  if (failed || (verdicts.includes("done") && verdicts.includes("unclear")))
    return { says: "failed", cause: "errors" };
  if (verdicts.includes("done")) return { says: "done" };
  const refused = verdicts.length > 0 && verdicts.every((verdict) => verdict === "never ran");
  return refused ? { says: "never ran" } : { says: "unclear", cause: "no data" };
}

function verdictOf(response: unknown): BodyOutcome["says"] {
  if (!isRecord(response)) return "unclear";
  const { data } = response;
  const errors = Array.isArray(response.errors) ? response.errors : [];
  if (errors.length === 0) return isRecord(data) ? "done" : "unclear";
  if (rootFieldWithValue(data) !== undefined) return "done";
  // An error with a path comes from a resolver, which can commit and then throw. So the write may have been applied.
  const executed = errors.some(
    (error) => isRecord(error) && Array.isArray(error.path) && error.path.length > 0,
  );
  if (executed) return "failed";
  return data === undefined && errors.every(provesNothingRan) ? "never ran" : "unclear";
}

/**
 * Returns true if the error shows that the request was rejected before any resolver ran. A missing `path` is not
 * enough, because Hasura also omits it when it fails after doing the work.
 */
function provesNothingRan(error: unknown): boolean {
  if (!isRecord(error)) return false;
  const { code, classification } = isRecord(error.extensions) ? error.extensions : {};
  const codes = [code, classification, error.type].filter((each) => typeof each === "string");
  if (codes.some((each) => REQUEST_CODES.test(each.replace(/[^a-z]/gi, "")))) return true;
  if (typeof error.message === "string" && REQUEST_MESSAGES.test(error.message)) return true;
  // An error that has a location in the document, but no path and no code, comes from parsing or validation.
  return codes.length === 0 && Array.isArray(error.locations) && error.locations.length > 0;
}

function rootFieldWithValue(data: unknown): string | undefined {
  return isRecord(data)
    ? Object.keys(data).find((name) => data[name] !== null && name !== "__typename")
    : undefined;
}

function idIn(body: JsonDocument | undefined): string | undefined {
  const field = isRecord(body?.value) ? rootFieldWithValue(body.value.data) : undefined;
  return field === undefined ? undefined : body?.textAt(["data", field, "id"]);
}
