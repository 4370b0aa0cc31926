import { RIGHT } from "./port.mjs";

const nfc = RIGHT.normalize;

/** Mistakes that a port can make with a JSON body and default options. */
export const CORE_MISTAKES = {
  "rounds integers beyond 2^53": { isExact: ({ digits }) => digits.length > 17 },
  "rounds long decimals": { isExact: ({ digits, point }) => digits.length <= point && point <= 21 },
  "never rounds": { isExact: () => true },
  "counts 17 digits as long": { isExact: (number) => number.digits.length === 17 || RIGHT.isExact(number) },
  "turns to an exponent before 10^21": { plainUpTo: 20 },
  "turns to an exponent after 10^21": { plainUpTo: 22 },
  "keeps the sign of zero": { zero: (sign) => `${sign}0` },
  "lets numbers underflow": { isInRange: (double) => Math.abs(double) !== Number.POSITIVE_INFINITY },
  "sorts by code point": { compareNames: (a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b)) },
  "sorts escaped names": { compareNames: (a, b) => RIGHT.compareNames(JSON.stringify(a), JSON.stringify(b)) },
  "escapes the slash": { writeString: (text) => JSON.stringify(text).replaceAll("/", "\\/") },
  "escapes U+2028": { writeString: (text) => JSON.stringify(text).replaceAll("\u{2028}", "\\u2028") },
  "escapes in upper case": { writeString: (text) => JSON.stringify(text).replaceAll("\\u001f", "\\u001F") },
  "does not normalise": { normalize: (text) => text },
  "uses NFD": { normalize: (text) => text.normalize("NFD") },
  "uses NFKC": { normalize: (text) => text.normalize("NFKC") },
  "does not compose Hangul": { normalize: (text) => text.replace(/[^\u{1100}-\u{11ff}]+/gu, nfc) },
  "does not normalise beyond the basic plane": { normalize: (text) => text.replace(/[\0-\uffff]+/gu, nfc) },
  "adds a joiner to long runs of marks": {
    normalize: (text) => nfc(text.normalize("NFD").replace(/\p{M}{30}(?=\p{M})/gu, "$&\u{34f}")),
  },
  "allows 31 marks": { tooManyMarks: /\p{M}{32}/u },
  "drops nulls at the top only": { dropsMember: (text, path) => text === "null" && path.length === 0 },
  "drops objects that become empty": { dropsMember: (text) => text === "null" || text === "{}" },
  "drops nulls from arrays": { writeItems: (items) => items.filter((item) => item !== "null") },
  "drops nulls from a PATCH": { usualNulls: () => "omit" },
  "allows repeated names": { hasRepeats: () => false },
  "replaces lone surrogates": { readString: (token) => JSON.parse(token).toWellFormed() },
  "replaces bytes that are not UTF-8": { decode: (bytes) => new TextDecoder().decode(bytes) },
  "refuses a BOM": {
    decode: (bytes) => new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes),
  },
  "allows 511 levels": { maxDepth: 511 },
  "allows 513 levels": { maxDepth: 513 },
  "decodes an escaped slash": { unreserved: /[\w.~/-]/ },
  "sorts the query by its values too": { queryName: (part) => part },
  "sorts the query by its brackets too": { queryName: (part) => part.split("=")[0] },
  "overlooks an escape that is cut short": { malformedEscape: /%(?![\da-f]|$)/i },
};

/** Mistakes that need options or another content type to show. */
export const FULL_MISTAKES = {
  "has no * in pointers": { matches: (step, name) => step === name },
  "reads an index as a number": {
    matches: (step, name) => RIGHT.matches(step.replace(/^0(?=\d)/, ""), name),
  },
  "closes the gap of a removed item": { writeItems: (items) => items.filter(Boolean) },
  "obeys an only that reaches nothing": { onlyMustReach: false },
  "drops empty pieces of a multipart body": {
    pieces: (body, delimiter) => body.split(delimiter).filter(Boolean),
  },
};
