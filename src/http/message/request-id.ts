import { FIRST_KEYING } from "../../config/former-defaults.ts";
import type { KeySettings } from "../../config/route.ts";
import type { Enclosed } from "../../flow/request-id.ts";
import { checkedId, idAtPointer, idIn, invalidId, VALID_ID } from "../../flow/request-id.ts";
import type { HeaderList } from "./header-list.ts";
import { REQUEST_ID_HEADERS } from "./header-names.ts";

/** Where some SDKs put an id that stays the same through their retries. */
const SDK_HEADERS = ["paypal-request-id", "repeatability-request-id", "amz-sdk-invocation-id"];
/** Matches a quoted string of RFC 8941, which is the form that the Idempotency-Key draft asks for. */
const QUOTED = /^"((?:[^"\\]|\\["\\])*)"$/;

/**
 * Returns the request's id. It looks first in the header or body field that the route's `requestIdFrom` names, then in
 * Idempotency-Key and X-Idempotency-Key, and last in the `SDK_HEADERS`.
 */
export function requestIdOf(
  route: KeySettings,
  headers: HeaderList,
  body: Uint8Array,
  enclosed?: Enclosed,
): string | undefined {
  const from = route.requestIdFrom;
  const id =
    (typeof from === "object" ? fromHeaders(headers, [from.header]) : idAtPointer(route, body)) ??
    fromHeaders(headers, REQUEST_ID_HEADERS, enclosed && idIn(enclosed)) ??
    (route.keying === FIRST_KEYING ? undefined : fromSdk(headers));
  return checkedId(
    id,
    route,
    typeof from === "object"
      ? `the ${from.header} header`
      : (enclosed?.place ?? "the Idempotency-Key header"),
  );
}

/**
 * Checks, without reading the body, whether `requestIdOf` is worth calling. Returns true if the headers hold a request
 * id, if the body may hold one, or if the route requires one.
 */
export function mayHaveRequestId(
  { requestIdFrom: from, requireRequestId }: KeySettings,
  headers: HeaderList,
): boolean {
  const named = typeof from === "object" ? [from.header, ...REQUEST_ID_HEADERS] : REQUEST_ID_HEADERS;
  if (named.some((name) => headers.get(name))) return true;
  return typeof from === "string" || requireRequestId === true || fromSdk(headers) !== undefined;
}

/** Returns true if a header from an SDK or a proxy says that this request is a retry. */
export function saysRetry(headers: HeaderList): boolean {
  const attempt = /(?:^|[;\s])attempt\s*=\s*(\d+)/i.exec(headers.get("amz-sdk-request") ?? "")?.[1];
  return (
    Number(headers.get("x-stainless-retry-count")) > 0 ||
    Number(attempt) > 1 ||
    Number(headers.get("x-envoy-attempt-count")) > 1 ||
    (headers.get("x-slack-retry-num") ?? "") !== ""
  );
}

/**
 * Returns the id as a header value. It is put in quotes if `quoted` is set, or if a reader would otherwise change it,
 * by trimming spaces from its ends or by stripping quotes that are part of the id.
 */
export function headerForm(id: string, quoted = false): string {
  return quoted || id !== id.trim() || QUOTED.test(id) ? `"${id.replace(/["\\]/g, "\\$&")}"` : id;
}

function fromHeaders(headers: HeaderList, names: readonly string[], beside?: string): string | undefined {
  let found = beside;
  for (const name of names) {
    for (const value of headers.all(name)) {
      const id = unquote(value) || found;
      if (id !== (found ?? id)) throw invalidId("The request has two different request ids. Send one.");
      found = id;
    }
  }
  return found;
}

/** Returns the id in an SDK's own header. Such a header is not meant for the gateway, so an invalid one is ignored. */
function fromSdk(headers: HeaderList): string | undefined {
  return SDK_HEADERS.map((name) => unquote(headers.get(name) ?? "")).find((id) => VALID_ID.test(id));
}

function unquote(value: string): string {
  return QUOTED.exec(value)?.[1].replace(/\\(.)/g, "$1") ?? value;
}
