import fc from "fast-check";

/**
 * The ranges that random characters come from. All these characters exist in Unicode 14, so Python 3.11 and every later
 * runtime normalise them in the same way.
 */
const RANGES = [
  [0x0, 0x7f],
  [0x80, 0x377], // Latin, and its combining marks
  [0x3a3, 0x52f], // Greek and Cyrillic
  [0x591, 0x5c7], // Hebrew points, of many combining classes
  [0x620, 0x6ff], // Arabic
  [0x900, 0x97f], // Devanagari, with letters that NFC takes apart
  [0xf71, 0xf97], // Tibetan vowels
  [0x1100, 0x11ff], // Hangul jamo
  [0x1e00, 0x1f15], // letters with several marks
  [0x2000, 0x2064], // spaces, separators and format characters
  [0x2100, 0x218b], // signs that NFC or NFKC replace
  [0x3041, 0x3096], // hiragana
  [0xac00, 0xd7a3], // Hangul syllables
  [0xf900, 0xfa6d], // compatibility ideographs
  [0xff01, 0xffbe], // wide and narrow forms
  [0x11080, 0x110c2], // Kaithi, which composes beyond the basic plane
  [0x1d15e, 0x1d1c0], // musical symbols, which decompose there
  [0x1f300, 0x1f64f], // emoji
  [0x20000, 0x200ff], // ideographs whose low 16 bits are Latin letters
  [0x2f800, 0x2fa1d], // compatibility ideographs, some of which NFC moves to the basic plane
];

/** The characters that JSON must escape, and those that some encoders escape without need. */
const ESCAPED = [..."\"\\/\b\f\n\r\t\0\x1f\x7f<>&'\x85\u{2028}\u{2029}\u{feff}\u{fffd}"];

/**
 * Characters that test the order of member names. UTF-16 sorts the last three before U+E000 and U+FF21, whereas an
 * order by code point or by UTF-8 bytes puts them after.
 */
const ORDERED = [..."aB1 \u{e9}\u{d7fb}\u{e000}\u{ff21}\u{10000}\u{1f600}\u{20041}"];

const MARKS = [..."\u{301}\u{323}\u{308}\u{327}\u{338}\u{344}\u{5b0}\u{93c}\u{f73}\u{3099}\u{1d165}"];

const NORMALISED = [
  ...["e\u{301}", "A\u{30a}", "\u{1e69}", "s\u{307}\u{323}", "\u{304b}\u{3099}", "\u{11099}\u{110ba}"],
  // NFC composes these two vowel signs, although both have the combining class 0.
  "\u{b47}\u{b3e}",
  // NFC replaces each of these characters with another, or decomposes it and does not compose it again.
  ..."\u{212b}\u{2126}\u{37e}\u{958}\u{fb1d}\u{2adc}",
  // NFC leaves these characters alone and NFKC changes them, so they catch an implementation that uses NFKC.
  ..."\u{fb01}\u{b2}\u{a0}\u{2460}\u{ff76}\u{ff9e}",
];

/**
 * Samples for the composition of Hangul syllables. U+11A7 and U+11C3 are just outside the range of final consonants
 * that compose, and U+1113 and U+1176 are just outside those of initial consonants and vowels.
 */
const HANGUL = [
  ...["\u{1112}\u{1161}", "\u{1112}\u{1161}\u{11ab}", "\u{d558}\u{11ab}", "\u{d558}\u{11a7}"],
  ..."\u{d55c}\u{ac00}\u{1100}\u{1113}\u{1161}\u{1176}\u{11a8}\u{11c2}\u{11c3}\u{3131}",
];

/** Names that mean something to JavaScript or to a JSON pointer, or that look like numbers. */
const SPECIAL = ["__proto__", "toJSON", "constructor", "10", "9", "0", "01", "-", "*", "a/b", "~1", "null"];

const character = fc.oneof(
  ...RANGES.map(([min, max]) => fc.integer({ min, max }).map((point) => String.fromCodePoint(point))),
);

const joined = (piece: fc.Arbitrary<string>, maxLength: number): fc.Arbitrary<string> =>
  fc.array(piece, { maxLength }).map((pieces) => pieces.join(""));

const piece = fc.oneof(
  { withCrossShrink: true },
  ...[ORDERED, ESCAPED, MARKS, NORMALISED, HANGUL].map((pool) => fc.constantFrom(...pool)),
  { arbitrary: character, weight: 2 },
);

/** A short string with no lone surrogate. It is the value itself, without JSON's quotes and escapes. */
export const text: fc.Arbitrary<string> = fc.oneof(
  { withCrossShrink: true },
  { arbitrary: joined(fc.constantFrom(...ORDERED), 2), weight: 3 },
  { arbitrary: joined(piece, 6), weight: 5 },
  joined(fc.constantFrom(..."ab !"), 7),
  fc.constantFrom(...SPECIAL),
);

/**
 * A run of about 30 combining marks. A body with more than 30 in a row must be hashed as raw bytes, because Unicode
 * normalisers disagree on such a run: some insert a joiner character into it. The lengths here fall on both sides of
 * that limit.
 */
export const runOfMarks: fc.Arbitrary<string> = fc
  .tuple(
    fc.constantFrom("a", "", "\u{1e69}", "\u{d55c}"),
    // The four extra characters test what counts as a combining mark. U+0903 (a spacing mark) and U+20DD (an enclosing
    // mark) count. U+1161 and U+FF9E do not, because Unicode classes them as letters.
    fc.array(fc.constantFrom(...MARKS, ..."\u{903}\u{20dd}\u{1161}\u{ff9e}"), { minLength: 1, maxLength: 3 }),
    fc.integer({ min: 28, max: 33 }),
  )
  .map(
    ([base, marks, length]) => base + Array.from({ length }, (_, at) => marks[at % marks.length]).join(""),
  );

export const brokenText: fc.Arbitrary<string> = fc
  .tuple(text, fc.constantFrom("\ud800", "\udbff", "\udc00", "\udfff", "\ude00\ud83d", "\ud83d\ud83d"), text)
  .map((parts) => parts.join(""));
