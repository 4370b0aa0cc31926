import { decodeSegment, pathOf, segmentsOf } from "../../key/path.ts";
import { wordsOf } from "../../util/words.ts";

// Works out which record a target names, so that a DELETE can be matched with the write that made that record.

/**
 * Matches query parameters, such as `force` or `api_key`, that do not change which records a request acts on. Any other
 * parameter is assumed to narrow the request down, as `status=draft` does.
 */
const SELECTS_NOTHING =
  /^(force|hard|permanent(ly)?|purge|cascade|recursive|confirm|format|pretty|locale|api version|api ?key|access token|)$/;

export function plainSegments(resource: string): string[] {
  return segmentsOf(resource).filter(Boolean).map(decodeSegment);
}

/** Returns the query parameters that may narrow a request down to some of the records under its path. */
export function selectorsOf(resource: string): [name: string, value: string][] {
  const query = new URLSearchParams(resource.slice(pathOf(resource).length));
  return [...query].filter(([name]) => !SELECTS_NOTHING.test(wordsOf(name).join(" ")));
}

/**
 * Returns a record's address: path segments that are equal for all URLs that name the record. `/orders?id=5` and
 * `/orders?order_id=5` have the same address as `/orders/5`. Any other query that narrows the request down stays in the
 * address, so that `/orders?status=draft` is never taken for all orders.
 */
export function addressOf(resource: string): string[] {
  const path = plainSegments(resource);
  const selectors = selectorsOf(resource);
  if (selectors.length === 0) return path;
  const id = selectors.length === 1 ? idInQuery(resource) : undefined;
  return [...path, id ?? `?${JSON.stringify(selectors.sort())}`];
}

export function idInQuery(resource: string): string | undefined {
  const collection = plainSegments(resource).at(-1) ?? "";
  return selectorsOf(resource).find(([name]) => namesMemberOf(collection, name))?.[1];
}

/**
 * Returns true if a field with this name identifies one record of the collection. For the collection `orders`, the
 * fields `id` and `order_id` do, but `customer_id` does not.
 */
export function namesMemberOf(collection: string, name: string): boolean {
  const words = wordsOf(name);
  if (!/^(ids?|number|name|key)$/.test(words.at(-1) ?? "")) return false;
  return words.length === 1 || wordsOf(collection).join("").startsWith(words.slice(0, -1).join(""));
}
