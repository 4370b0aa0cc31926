export const CREDENTIAL_HEADERS = ["authorization", "x-api-key", "api-key", "x-auth-token"];
export const REQUEST_ID_HEADERS = ["idempotency-key", "x-idempotency-key"];

/** An API may echo a request id, which must not reach a caller who is not to learn it. */
const NEVER_STORED = new Set([
  "set-cookie",
  "cookie",
  ...CREDENTIAL_HEADERS,
  ...REQUEST_ID_HEADERS,
  "write-request-id",
  "write-receipt",
]);

/** `name` is that of an answer's header, in lower case. `callerHeaders` are those that the route's `caller` names. */
export function mayStoreHeader(name: string, callerHeaders: readonly string[]): boolean {
  return !NEVER_STORED.has(name) && !callerHeaders.includes(name);
}
