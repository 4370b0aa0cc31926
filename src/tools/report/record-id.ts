import { plainText } from "../../json/text.ts";
import { decodeSegment, segmentsOf } from "../../key/path.ts";
import type { LoggedLine } from "./entry.ts";
import { isId, withoutExtension } from "./shapes.ts";

/** The id that an answer gave for the record which its request made. */
export interface RecordId {
  /** The id as the report shows it, in JSON. */
  readonly json: string;
  /**
   * The text by which two ids are compared. If the id came from a Location header, this is the header's whole path,
   * without any file extension. Otherwise it is the whole id.
   */
  readonly text: string;
  readonly isLocation: boolean;
  /**
   * True if the id may name something that existed before the request, such as the page that a redirect leads to, or
   * the cart in `POST /carts/7/items`. Two attempts can then return the same id even though each made its own record.
   */
  readonly mayBeOlder: boolean;
  readonly isCreated: boolean;
}

/**
 * Returns the id of the record that a request made. Returns undefined if the answer had no id, or if the logged id is
 * only a word from a Location header, such as the `thanks` of `/thanks`.
 */
export function recordIdOf(line: LoggedLine, json = line.id): RecordId | undefined {
  if (json === undefined) return undefined;
  const { status = 0, operation, evidence } = line;
  const redirects = status >= 300 && status < 400;
  const path = segmentsOf(line.resource).map(decodeSegment);
  const location = json === line.id ? evidence?.location : undefined;
  const segments = location === undefined ? undefined : segmentsOf(location);
  // Only under `mode: observe` does the journal say whether the id came from a Location header. In other modes this has
  // to be guessed: a string id may have come from that header if the status is a redirect or a 202.
  const mayBeLocation =
    segments !== undefined || (json.startsWith('"') && !evidence && (redirects || status === 202));

  let shown = json;
  if (mayBeLocation && !isId(withoutExtension(plainText(json)))) {
    // The Location's last segment does not look like an id, but an earlier one may, like the 7 in `/exports/7/status`.
    const inner = segments?.findLast((segment, at) => isId(segment) && segment !== path[at]);
    if (inner !== undefined) shown = JSON.stringify(decodeSegment(inner));
    // After a POST to `/orders`, the `tea` in the Location `/orders/tea` counts as an id, because it directly follows
    // `orders`. Any other ordinary word does not count, and neither does a word in a redirect.
    else if (redirects || segments === undefined || segments.at(-2) !== path.at(-1)) return undefined;
  } else if (
    segments &&
    segments.length > path.length &&
    path.every((segment, at) => segment === segments[at])
  ) {
    // An id may contain slashes. If a POST to `/invoices` was answered with the Location `/invoices/INV/2026/024`, the
    // id shown is all of `INV/2026/024`.
    shown = JSON.stringify(segments.slice(path.length).map(decodeSegment).join("/"));
  }
  return {
    json: shown,
    text: location === undefined ? plainText(json) : withoutExtension(location),
    isLocation: location !== undefined,
    mayBeOlder: redirects || (operation === "POST" && path.slice(0, -1).includes(plainText(shown))),
    isCreated: status === 201,
  };
}

/**
 * Says whether the ids from two answers name the same record or different records. Returns undefined if there is no way
 * to tell, for example because an id is missing.
 */
export function compareIds(first?: RecordId, second?: RecordId): "same" | "different" | undefined {
  if (!first || !second) return undefined;
  const same = first.mayBeOlder && second.mayBeOlder ? undefined : "same";
  if (first.isLocation === second.isLocation) return first.text === second.text ? same : "different";

  const [inPath, inBody] = first.isLocation ? [first, second] : [second, first];
  const segment = withoutExtension(plainText(inPath.json));
  if (`/${inBody.text}`.endsWith(`/${segment}`)) return same;
  // The id in one answer's body differs from the id in the other's Location. Both may still name one record, such as
  // `7` and `my-post`. Two records are assumed only if both ids are numbers and the second answer says 201 Created.
  return second.isCreated && /^\d+$/.test(inBody.text + segment) ? "different" : undefined;
}
