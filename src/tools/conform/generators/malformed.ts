import fc from "fast-check";
import { encoder } from "../../../key/utf8.ts";
import { hazardousTree } from "./hazards.ts";
import { spelled } from "./spell.ts";
import { literal, planted, safeTree } from "./tree.ts";

/** Texts that are not JSON values, although lenient parsers accept them. Each character stands for one byte. */
const NOT_VALUES = [
  ...["NaN", "Infinity", "-Infinity", "01", "-01", "+1", ".5", "1.", "1.e1", "1e", "1e+", "-", "0x1", "1_0"],
  ...[
    "True",
    "nul",
    "undefined",
    "'a'",
    "[1,]",
    "[,1]",
    "[1 2]",
    "[1}",
    '{"a":1,}',
    "{a:1}",
    "{1:1}",
    '{"a"}',
  ],
  ...["/**/1", "\f1", "\v1", "\xc2\xa01", "\xd9\xa1", "1\xd9\xa1", "1\0", " \xef\xbb\xbf1"],
  ...['"\t"', '"\n"', '"\0"', '"\x1f"', '"\\x41"', '"\\\'"', '"\\u12"', '"\\u+123"', '"\\U0041"'],
  // These strings are invalid UTF-8: stray bytes, truncated or overlong sequences, encoded surrogates, and code points
  // beyond U+10FFFF.
  ...['"\xff"', '"\x80"', '"\xe9"', '"\xe2\x82"', '"\xc0\xaf"', '"\xe0\x80\xaf"', '"\xed\xa0\x80"'],
  ...['"\xed\xa0\xbd\xed\xb8\x80"', '"\xf4\x90\x80\x80"'],
];

/** Marks the place in a document where an invalid value is inserted. `spell` never writes this character unescaped. */
const HOLE = "\0";

const withBadValue = fc
  .tuple(spelled(planted(fc.constant(literal(HOLE)))), fc.constantFrom(...NOT_VALUES))
  .map(([text, fault]) => {
    const [before, after] = text.split(HOLE).map((part) => encoder.encode(part));
    return Uint8Array.of(...before, ...Array.from(fault, (byte) => byte.charCodeAt(0)), ...after);
  });

const cutShort = fc.tuple(spelled(safeTree), fc.nat()).map(([text, at]) => {
  const bytes = encoder.encode(text.trim());
  return bytes.slice(0, 1 + (at % (bytes.length - 1)));
});

/** Valid JSON followed by extra characters, which must be reported as a syntax error. */
const withTail = fc
  // `hazardousTree` adds values that cannot be canonicalised, such as `1e999`. They catch a parser that stops at such a
  // value and hashes the raw bytes, without reading on to the syntax error.
  .tuple(spelled(fc.oneof(safeTree, hazardousTree)), fc.constantFrom(",", "]", "}", " 1", "{}", "\0", "//"))
  .map((parts) => encoder.encode(parts.join("")));

/**
 * Bodies that hold no UTF-8 JSON at all: only white space, two BOMs, or UTF-16, which some parsers detect and accept.
 */
const withoutJson = fc
  .constantFrom(" ", "\n", "\u{feff}\u{feff}1", "[\0]\0", "\0[\0]")
  .map((text) => encoder.encode(text));

/** Generates bodies that are almost JSON. A body is never empty, and is never nested past the depth limit. */
export const malformedJson: fc.Arbitrary<Uint8Array> = fc.oneof(
  { arbitrary: withBadValue, weight: 12 },
  { arbitrary: cutShort, weight: 3 },
  { arbitrary: withTail, weight: 4 },
  withoutJson,
);
