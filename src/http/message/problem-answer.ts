import type { Problem, Reason } from "../../flow/problem.ts";
import { retryAfterOf } from "../../flow/problem.ts";
import { withNewMembers } from "../../json/text.ts";
import type { Response } from "../channel.ts";
import { HeaderList } from "./header-list.ts";

const PROBLEMS: Record<Reason, readonly [status: number, title: string]> = {
  invalid_request: [400, "Invalid request"],
  invalid_json: [400, "Invalid JSON"],
  body_too_deep: [400, "Body too deep"],
  invalid_encoding: [400, "Invalid content encoding"],
  invalid_request_id: [400, "Invalid request id"],
  request_id_required: [400, "Request id required"],
  token_expired: [401, "Token expired"],
  write_not_found: [404, "No such write"],
  body_timeout: [408, "Body too slow"],
  self_duplicate: [409, "Duplicate write"],
  third_party_collision: [409, "Collision with another caller"],
  in_progress: [409, "Write in progress"],
  outcome_unknown: [409, "Outcome unknown"],
  body_too_large: [413, "Body too large"],
  request_id_reused: [422, "Request id reused"],
  upstream_unreachable: [502, "API unreachable"],
  upstream_lost: [502, "Answer lost"],
  store_unavailable: [503, "Store unavailable"],
  identity_unavailable: [503, "Cannot verify the caller"],
  upstream_unavailable: [503, "API unavailable"],
  overloaded: [503, "Overloaded"],
  upstream_timeout: [504, "API too slow"],
};

export function statusOf(reason: Reason): number {
  return PROBLEMS[reason][0];
}

/** Adds the headers that tell a client to wait before it retries, or to fetch a new token. */
export function withAdvice(answer: Response, problem: Problem): Response {
  answer.headers
    .set("WWW-Authenticate", problem.reason === "token_expired" ? 'Bearer error="invalid_token"' : undefined)
    .set("Retry-After", retryAfterOf(problem)?.toString());
  return answer;
}

export function jsonAnswer(status: number, json: string, type = "application/json"): Response {
  return ownAnswer(status, json, type);
}

/** An answer that the gateway gives in the API's place. */
export function ownAnswer(status: number, text: string, type: string): Response {
  const body = Buffer.from(text);
  const headers = new HeaderList()
    .add("Content-Type", type)
    .add("Content-Length", String(body.length))
    .add("Cache-Control", "no-store");
  return { status, headers, body };
}

/** Returns the problem as an `application/problem+json` answer (RFC 9457). */
export function problemAnswer(problem: Problem, requestId?: string, contentKey?: string): Response {
  const { reason, detail, retryable = false, offset, id } = problem;
  const [usualStatus, title] = PROBLEMS[reason];
  const status = problem.status ?? usualStatus;
  const members = {
    type: `urn:writegate:${reason}`,
    title,
    status,
    detail,
    reason,
    retryable,
    offset,
    replayed: reason === "self_duplicate" || undefined,
    request_id: requestId,
    content_key: contentKey,
    // Stripe's Node SDK treats an answer as a success unless its body has an `error` member.
    error: { type: "writegate_error", code: reason, message: detail },
  };
  const answer = jsonAnswer(
    status,
    withNewMembers(JSON.stringify(members), { id }),
    "application/problem+json",
  );
  answer.headers
    // Without these two headers, the Stripe, OpenAI and Anthropic SDKs retry every 409.
    .add("X-Should-Retry", String(retryable))
    .add("Stripe-Should-Retry", String(retryable));
  return withAdvice(answer, problem);
}
