export const CREDENTIAL_HEADERS = ["authorization", "x-api-key", "api-key", "x-auth-token"];
export const REQUEST_ID_HEADERS = ["idempotency-key", "x-idempotency-key"];

/**
 * Headers that are dropped from a stored answer: credentials and request ids. An API may echo a write's request id in
 * its answer, and a replay must not reveal that id to a caller that does not already know it.
 */
const NEVER_STORED = new Set([
  "set-cookie",
  "cookie",
  ...CREDENTIAL_HEADERS,
  ...REQUEST_ID_HEADERS,
  "write-request-id",
  "write-receipt",
]);

/**
 * Returns true if an answer's header may be stored. `name` is in lower case, and `callerHeaders` are the headers that
 * the route's `caller` rule names.
 */
export function mayStoreHeader(name: string, callerHeaders: readonly string[]): boolean {
  return !NEVER_STORED.has(name) && !callerHeaders.includes(name);
}
