import fc from "fast-check";

/**
 * Pieces from which test paths are built. The content key must normalise some, such as `%41` to `A`. It must keep
 * others unchanged, such as `/../`, which URL libraries often resolve.
 */
const PIECES = [
  ...["a", "B", "/", "//", ".", "/../", "/./", "+", " ", "#", ";", ":", "@", "~", "\\", "|", "[", "]"],
  ...[
    "%41",
    "%7e",
    "%2E",
    "%2d",
    "%5f",
    "%30",
    "%2f",
    "%2F",
    "%20",
    "%3f",
    "%26",
    "%3d",
    "%2541",
    "%00",
    "%ff",
  ],
  ...["%c3%a9", "\u{e9}", "e\u{301}", "\u{ff21}", "\u{1f600}"],
];

/** Names of query parameters. There are few, so that names repeat and the test shows whether the sort is stable. */
const NAMES = [
  "a",
  "b",
  "",
  "B",
  "%61",
  "a-",
  "a.b",
  "a[]",
  "a[1]",
  "a[0]",
  "a%5b%5d",
  "a%5B0%5D",
  "\u{e9}",
  "?",
];

const pieces = fc.array(fc.constantFrom(...PIECES), { maxLength: 3 }).map((each) => each.join(""));

const part = fc
  .tuple(fc.constantFrom(...NAMES), fc.constantFrom("", "=", "=2", "=1", "==", "=[", "=%7e+%2f", "=\u{e9}"))
  .map((each) => each.join(""));

const query = fc
  .oneof(
    { withCrossShrink: true },
    { arbitrary: fc.array(part, { maxLength: 4 }), weight: 7 },
    // Some queries are long, because many unstable sorting algorithms happen to be stable on short lists.
    fc.array(part, { maxLength: 40, size: "max" }),
  )
  .map((parts) => `?${parts.join("&")}`);

const malformedEscape = fc.constantFrom("%", "%4", "%zz", "%+1", "%%41", "%\u{661}\u{661}");

const orNothing = (texts: fc.Arbitrary<string>, weight: number): fc.Arbitrary<string> =>
  fc.oneof({ withCrossShrink: true }, { arbitrary: fc.constant(""), weight }, texts);

/** A path and perhaps a query. */
export const target: fc.Arbitrary<string> = fc
  .tuple(pieces, orNothing(query, 1), orNothing(malformedEscape, 15))
  .map((parts) => `/${parts.join("")}`);

/** An absolute URL, with or without a path. Some are malformed or not HTTP, such as `http:` and `ftp://h`. */
export const wholeUrl: fc.Arbitrary<string> = fc
  .tuple(
    fc.constantFrom(
      "http://h",
      "https://u:p@h:443",
      "HTTP://[::1]",
      "hTTps://%zz",
      "http://",
      "ftp://h",
      "http:",
    ),
    fc.oneof(orNothing(query, 1), target),
  )
  .map((parts) => parts.join(""));
