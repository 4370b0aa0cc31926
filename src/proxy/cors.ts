import type { Config } from "../config/schema.ts";
import type { Response } from "../http/channel.ts";
import { HeaderList } from "../http/message/header-list.ts";
import { WRITE_HEADER_NAMES } from "../http/message/write-headers.ts";

type Cors = NonNullable<Config["cors"]>;

const EXPOSED = [
  ...WRITE_HEADER_NAMES,
  "Location",
  "Retry-After",
  "X-Should-Retry",
  "Stripe-Should-Retry",
].join(", ");

function allowedOrigin(cors: Cors, request: HeaderList): string | undefined {
  const origin = request.get("origin");
  if (origin === undefined) return undefined;
  return cors.origins.includes(origin) ? origin : cors.origins.find((allowed) => allowed === "*");
}

/**
 * Answers a CORS preflight from an origin that the `cors` setting lists. The gateway does this itself, because the
 * API's own answer might not allow the Idempotency-Key header.
 */
export function preflightAnswer(cors: Cors, method: string, request: HeaderList): Response | undefined {
  const wanted = request.get("access-control-request-method");
  if (method !== "OPTIONS" || wanted === undefined || !allowedOrigin(cors, request)) return undefined;
  const headers = new HeaderList()
    .add("Access-Control-Allow-Methods", wanted)
    .set("Access-Control-Allow-Headers", request.get("access-control-request-headers"))
    .add("Access-Control-Max-Age", "600")
    .add("Vary", "Access-Control-Request-Method, Access-Control-Request-Headers");
  return { status: 204, headers, body: new Uint8Array() };
}

/**
 * Adds the CORS headers if the `cors` setting lists the request's origin. Any other origin gets only what the API
 * itself allows.
 */
export function addCorsHeaders(cors: Cors, request: HeaderList, answer: HeaderList): void {
  if (!answer.tokens("vary").includes("origin")) answer.add("Vary", "Origin");
  const origin = allowedOrigin(cors, request);
  if (origin === undefined) return;
  const exposedByApi = answer.all("access-control-expose-headers");
  answer
    .set("Access-Control-Allow-Origin", origin)
    .set("Access-Control-Expose-Headers", [...exposedByApi, EXPOSED].join(", "));
  if (cors.credentials) answer.set("Access-Control-Allow-Credentials", "true");
}
