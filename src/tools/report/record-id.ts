import { plainText } from "../../json/text.ts";
import { decodeSegment, segmentsOf } from "../../key/path.ts";
import type { LoggedLine } from "./entry.ts";
import { isId, withoutExtension } from "./shapes.ts";

/** The id that an answer gave for the record which its request made. */
export interface RecordId {
  /** The id as the report shows it, in JSON. */
  readonly json: string;
  /** The text by which two ids are compared: the whole id, or the whole path of the Location that it came from. */
  readonly text: string;
  readonly isLocation: boolean;
  /**
   * True if the id may name something that existed before the request, such as the page that a redirect leads to, or
   * the cart in `POST /carts/7/items`. Getting such an id twice does not show that only one record was made.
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
  // Under `mode: observe`, the journal says whether the id came from a Location header. In other modes it does not say.
  // There, a string id may have come from that header if the status is a redirect or a 202.
  const mayBeLocation =
    segments !== undefined || (json.startsWith('"') && !evidence && (redirects || status === 202));

  let shown = json;
  if (mayBeLocation && !isId(withoutExtension(plainText(json)))) {
    // The Location does not end in anything that looks like an id, so an earlier segment is tried, such as the 7 in
    // `/exports/7/status`. If there is none, the last segment is the id only if it directly follows the collection that
    // was posted to, as in `/orders/tea` after a POST to `/orders`, and the answer is not a redirect.
    const inner = segments?.findLast((segment, at) => isId(segment) && segment !== path[at]);
    if (inner !== undefined) shown = JSON.stringify(decodeSegment(inner));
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
 * Says whether the ids from two answers name the same record or different ones. Returns undefined if they do not show
 * that, for example because one is missing.
 */
export function compareIds(first?: RecordId, second?: RecordId): "same" | "different" | undefined {
  if (!first || !second) return undefined;
  const same = first.mayBeOlder && second.mayBeOlder ? undefined : "same";
  if (first.isLocation === second.isLocation) return first.text === second.text ? same : "different";

  const [inPath, inBody] = first.isLocation ? [first, second] : [second, first];
  const segment = withoutExtension(plainText(inPath.json));
  if (`/${inBody.text}`.endsWith(`/${segment}`)) return same;
  // One id came from a body and the other from a Location, and they differ. That may still be one record, with an id in
  // its body and a slug or another number in its URL. So they count as two records only if both ids are numbers and the
  // second answer was 201 Created.
  return second.isCreated && /^\d+$/.test(inBody.text + segment) ? "different" : undefined;
}
