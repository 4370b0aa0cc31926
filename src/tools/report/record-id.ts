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
   * True if the id may name something that already existed, such as a redirect's page or a parent in the request's
   * path.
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
  // Only an observing gateway notes that an id came from a Location header. Otherwise that is guessed from the status.
  const mayBeLocation =
    segments !== undefined || (json.startsWith('"') && !evidence && (redirects || status === 202));

  let shown = json;
  if (mayBeLocation && !isId(withoutExtension(plainText(json)))) {
    // The Location does not end in anything that looks like an id. An earlier segment may be one, as 7 is in
    // `/exports/7/status`. Failing that, the last segment counts only if it is directly below the request's own, as
    // `tea` is in `/orders/tea` after a POST to `/orders`.
    const inner = segments?.findLast((segment, at) => isId(segment) && segment !== path[at]);
    if (inner !== undefined) shown = JSON.stringify(decodeSegment(inner));
    else if (redirects || segments === undefined || segments.at(-2) !== path.at(-1)) return undefined;
  } else if (
    segments &&
    segments.length > path.length &&
    path.every((segment, at) => segment === segments[at])
  ) {
    // An id may have slashes, so all of `INV/2026/024` is shown if a POST to `/invoices` was answered with a Location
    // below it.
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

/** Returns undefined if the ids do not show whether there is one record or two. */
export function compareIds(first?: RecordId, second?: RecordId): "same" | "different" | undefined {
  if (!first || !second) return undefined;
  const same = first.mayBeOlder && second.mayBeOlder ? undefined : "same";
  if (first.isLocation === second.isLocation) return first.text === second.text ? same : "different";

  const [inPath, inBody] = first.isLocation ? [first, second] : [second, first];
  const segment = withoutExtension(plainText(inPath.json));
  if (`/${inBody.text}`.endsWith(`/${segment}`)) return same;
  // One record may have an id in its body, and another number or a slug in its Location. So unequal ids show two
  // records only if both are numbers and the second answer was a 201.
  return second.isCreated && /^\d+$/.test(inBody.text + segment) ? "different" : undefined;
}
