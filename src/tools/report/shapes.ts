import { EXTENSION } from "../../http/rest/verbs.ts";
import { decodeSegment, segmentsOf } from "../../key/path.ts";
import { detached } from "./entry.ts";

export const ID = ":id";

/**
 * If a collection such as `/users` is followed by more than this many different segments (`/users/ann`, `/users/bob`
 * and so on), the report merges those paths into the one route `/users/:id`.
 */
const MAX_NAMES_AT_A_PLACE = 200;
/**
 * When the report merges `/users/ann`, `/users/bob` and so on into `/users/:id`, a busy path such as `/users/search`
 * should stay separate. It does if it gets at least this fraction of the writes under `/users`.
 */
const STANDS_OUT = 0.01;
/**
 * At most this many different segments are remembered after one path prefix, to bound memory. The limit is generous,
 * because a vulnerability scanner requests many made-up paths. With a low limit, those paths could take all the slots
 * before a real route is seen.
 */
const MAX_COUNTED_AT_A_PLACE = 2000;
const MAX_COUNTED = 20_000;
const MAX_SEGMENTS = 16;
const MAX_NAME_LENGTH = 64;

const LOOKS_LIKE_ID = [
  /^[\d.,:+-]*\d$/, // 41, 2026-01-31
  /\d{3}/, // A1042, ord_2041
  /^(?!.*[_-]v\d+$).*[_-]\d+$/, // re_1, agent-7, but not search-v2
  /^(?=.*\d)[\da-f-]{8,}$/i, // hex, UUIDs
  /\d[a-z]+\d[a-z]+\d|^(?=.*\d)[a-z\d]{20,}$/i, // ULIDs, random tokens
  /^[a-z]{2,8}_(?=.*[A-Z].*[A-Z])[A-Za-z\d_]{12,}$/, // cus_NffrFeUfNVzHib
  /.(@|%40)./, // addresses
];
/** Names such as sha256, 401k and 1099-misc have digits, but are no ids. */
const STANDARD_NAMES = /^((sha|md|x|rs|es|hs|aes|iso|rfc)-?\d+|\d{3,4}([a-z]|-[a-z-]+))$/i;
/** Matches a custom method after an id, as in `/jobs/1:run`. */
const CUSTOM_METHOD = /(?<=.):[a-z][a-z_-]*$/i;
const NON_ASCII_ESCAPES = /(%[89a-f][\da-f])+/gi;

const COLLECTION = /^(.{2,}s|people|u|user|org|repo|profile|account|member|tag|wiki)$/i;
/**
 * Plurals that are not collections of records. The segment after such a plural names an operation, as in
 * `/tools/search`. So the report does not treat it as an id just because it has many different values.
 */
const HOLDS_ROUTES = /^(api|method|service|action|operation|function|command|procedure|tool|hook|webhook)s$/i;

/** A node in the tree of all paths. `next` has the segments that were seen after it. */
class Place {
  writes = 0;
  readonly next = new Map<string, Place>();
  readonly isCollection: boolean;

  constructor(name: string) {
    this.isCollection = COLLECTION.test(name) && !HOLDS_ROUTES.test(name);
  }
}

/**
 * Replaces the ids in paths with `:id`, so that `/orders/41/pay` and `/orders/42/pay` have one shape and are one route.
 */
export class Shapes {
  private readonly root = new Place("");
  private places = 0;

  /**
   * Replaces each path segment that looks like an id with `:id`. Returns undefined if the path is too deep, or too many
   * different paths have been seen.
   * Some ids look like words, as in `/users/alice`. The segments are counted here, so that `foldCrowds` can later
   * recognise such ids by how many different ones occur.
   */
  fold(resource: string): string | undefined {
    const segments = segmentsOf(resource);
    if (segments.length > MAX_SEGMENTS) return undefined;
    let shape = "";
    let place = this.root;
    place.writes++;
    for (const segment of segments) {
      let name = place.next.has(segment) ? segment : foldSegment(segment);
      const isFull = place.next.size >= MAX_COUNTED_AT_A_PLACE && !place.next.has(name);
      if (isFull && place.isCollection) name = ID;
      if (!place.next.has(name)) {
        if (this.places === MAX_COUNTED || (isFull && name !== ID)) return undefined;
        this.places++;
        place.next.set(detached(name), new Place(name));
      }
      place = place.next.get(name) as Place;
      place.writes++;
      shape += `/${name}`;
    }
    return shape || "/";
  }

  /**
   * Replaces segments such as the `alice` in `/users/alice` with `:id`. They do not look like ids, but are recognised
   * because so many different ones follow the same collection. Call this only after `fold` has counted every path.
   */
  foldCrowds(shape: string): string {
    let place: Place | undefined = this.root;
    return shape.replace(/\/([^/]*)/g, (step, name: string) => {
      const parent = place;
      place = parent?.next.get(name);
      if (!parent || !place) return step;
      const isCrowd = parent.isCollection && parent.next.size > MAX_NAMES_AT_A_PLACE;
      return isCrowd && place.writes < parent.writes * STANDS_OUT && !name.startsWith(ID) ? `/${ID}` : step;
    });
  }
}

/**
 * Replaces the ids in a path with `:id`, so that `/orders/7` becomes `/orders/:id`. Returns undefined if the path has
 * too many segments. Unlike `Shapes.fold`, this does not record that the path was seen.
 */
export function shapeOf(resource: string): string | undefined {
  const segments = segmentsOf(resource);
  return segments.length > MAX_SEGMENTS ? undefined : `/${segments.map(foldSegment).join("/")}`;
}

function foldSegment(segment: string): string {
  const name = readable(segment);
  const suffix = (CUSTOM_METHOD.exec(name) ?? EXTENSION.exec(name))?.[0] ?? "";
  if (suffix !== "" && suffix.length < MAX_NAME_LENGTH && isId(name.slice(0, -suffix.length)))
    return ID + suffix;
  return isId(name) ? ID : name;
}

/**
 * True if a path segment looks like an id. The console uses this too, so that it shows the same routes as the report.
 */
export function isId(segment: string): boolean {
  const name = readable(segment);
  if (name.length > MAX_NAME_LENGTH) return true;
  return LOOKS_LIKE_ID.some((form) => form.test(name)) && !STANDARD_NAMES.test(name);
}

export function withoutExtension(name: string): string {
  return name.replace(EXTENSION, "");
}

/**
 * Decodes percent-encoded non-ASCII letters, as in `caf%C3%A9`. Otherwise the digits in the escapes could make an
 * ordinary name look like an id.
 */
function readable(segment: string): string {
  if (!segment.includes("%")) return segment;
  return segment.replace(NON_ASCII_ESCAPES, (escapes) => {
    const text = decodeSegment(escapes);
    return /^[\p{L}\p{M}\p{N}]+$/u.test(text) ? text : escapes;
  });
}
