import { encoder } from "./utf8.ts";

const ORIGIN = /^https?:\/\/[^/?]*\/?/i;
const MAY_CHANGE = /[%?\x80-\uffff]/;
const MALFORMED_ESCAPE = /%(?![0-9a-f]{2})/i;
const ESCAPE_OR_NON_ASCII = /%[0-9a-fA-F]{2}|[^\0-\x7f]+/g;
const UNRESERVED = /^[A-Za-z0-9._~-]$/;
const END_OF_NAME = /=|\[|%5B/;

/** Returns the path and query of a request target, which may be a whole URL. */
export function withoutOrigin(target: string): string {
  return target.replace(ORIGIN, "/");
}

/**
 * Normalises a target's percent-encoding as RFC 3986 allows, and sorts its query, so that equal targets get one key.
 */
export function normalizeResource(target: string): string {
  const raw = withoutOrigin(target);
  if (!MAY_CHANGE.test(raw) || MALFORMED_ESCAPE.test(raw)) return raw;
  const resource = raw.replace(ESCAPE_OR_NON_ASCII, respell);
  const mark = resource.indexOf("?");
  if (mark === -1) return resource;
  const path = resource.slice(0, mark);
  const query = resource.slice(mark + 1);
  return query === "" ? path : `${path}?${sortQuery(query)}`;
}

function respell(text: string): string {
  if (!text.startsWith("%")) {
    return Array.from(encoder.encode(text), (byte) => `%${byte.toString(16).toUpperCase()}`).join("");
  }
  const character = String.fromCharCode(Number.parseInt(text.slice(1), 16));
  return UNRESERVED.test(character) ? character : text.toUpperCase();
}

/**
 * Sorts a query by parameter name. Parameters with the same name keep their order, because `a=1&a=2` and `a=2&a=1` are
 * different lists. In `a[]=1&a[0]=2`, both parameters belong to the list `a`, so they must keep their order too. Names
 * are therefore compared only up to the first `[`.
 */
function sortQuery(query: string): string {
  return query
    .split("&")
    .map((part) => [part.split(END_OF_NAME, 1)[0], part])
    .sort(([a], [b]) => (a < b ? -1 : Number(a > b)))
    .map(([, part]) => part)
    .join("&");
}
