import { plainText } from "../../json/text.ts";
import { decodeSegment, segmentsOf } from "../../key/path.ts";
import type { LoggedLine } from "./entry.ts";
import { isId, withoutExtension } from "./shapes.ts";

/** What an answer says of the record that its request made. */
export interface RecordId {
  /** As it is shown. */
  readonly json: string;
  /** The same for `41`, `"41"`, `"orders/41"` and `41.json`. */
  readonly name: string;
  readonly source: "number" | "text" | "location";
  /** It may name something that is there anyway: the page of a redirect, or what the path already names. */
  readonly weak: boolean;
  readonly created: boolean;
}

const HEX = /^[\da-f-]{8,}$/i;

/** Undefined also where the gateway took a word such as `thanks` from a Location. */
export function recordIdOf(entry: LoggedLine, json = entry.id): RecordId | undefined {
  if (json === undefined) return undefined;
  const { status = 0, operation, evidence } = entry;
  const isText = json.startsWith('"');
  const redirects = status >= 300 && status < 400;
  const path = segmentsOf(entry.resource).map(decodeSegment);
  const location = isText && evidence?.location !== undefined ? segmentsOf(evidence.location) : undefined;
  const mayBeLocation = location !== undefined || (isText && !evidence && (redirects || status === 202));

  let shown = json;
  if (mayBeLocation && !isId(nameOf(json))) {
    // In `/exports/7/status` the record is 7.
    const inner = location?.findLast((segment, at) => isId(segment) && segment !== path[at]);
    const isMember = !redirects && location !== undefined && location.at(-2) === path.at(-1);
    if (inner !== undefined && json === entry.id) shown = JSON.stringify(decodeSegment(inner));
    else if (!isMember) return undefined;
  }
  const name = nameOf(shown);
  return {
    json: shown,
    name,
    source: location ? "location" : isText ? "text" : "number",
    weak: redirects || (operation === "POST" && path.slice(0, -1).includes(name)),
    created: status === 201,
  };
}

/** Undefined where the two ids do not show whether there is one record or two. */
export function compareIds(first: RecordId, second: RecordId): "same" | "different" | undefined {
  if (first.name === second.name) return first.weak && second.weak ? undefined : "same";
  // One record may have an id in the body, and a number or a slug in its address.
  const alike = first.source === second.source || (second.created && /^\d+$/.test(first.name + second.name));
  return alike ? "different" : undefined;
}

export function nameOf(json: string): string {
  const text = plainText(json);
  const name = withoutExtension(json.startsWith('"') ? text.slice(text.lastIndexOf("/") + 1) || text : text);
  return HEX.test(name) ? name.toLowerCase() : name;
}
