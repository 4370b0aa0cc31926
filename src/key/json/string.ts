import { BACKSLASH, LOWER_U, QUOTE, SPACE } from "./ascii.ts";
import type { Draft } from "./draft.ts";
import { lowZeroBytes, type Source } from "./source.ts";
import { codePointAt, hazardIn, isInert, isSurrogate, putCodePoint, utf8Length } from "./unicode.ts";

const ESCAPE_LETTERS = '"\\/bfnrt';
const ESCAPED = '"\\/\b\f\n\r\t';

/**
 * Returns the offset at which a run of plain bytes ends. A byte is plain if it is ASCII and needs no escape in JSON.
 */
export function skipPlain(words: DataView, at: number): number {
  for (;;) {
    let special = specialBytes(words.getInt32(at, true));
    if (special !== 0) return at + lowZeroBytes(special);
    special = specialBytes(words.getInt32(at + 4, true));
    if (special !== 0) return at + 4 + lowZeroBytes(special);
    at += 8;
  }
}

/**
 * Tests four bytes at once, and sets the top bit of each that is a control character, a quote, a backslash or not
 * ASCII. Only the lowest match is reliable, because a subtraction's borrow can also flag a higher byte.
 */
function specialBytes(word: number): number {
  // The first term finds quotes and control characters: XOR with 0x02 turns a quote (0x22) into 0x20 and keeps control
  // characters below 0x20, so one test for "below 0x21" finds both. The second term finds backslashes (0x5c), and the
  // third finds non-ASCII bytes.
  return (((word ^ 0x02020202) - 0x21212121) | ((word ^ 0x5c5c5c5c) - 0x01010101) | word) & 0x80808080;
}

/**
 * Adds the canonical form of the JSON string at `start` to the output, and returns the offset after the string. The
 * bytes between the opening quote and `at` are not checked again, so they must be ASCII without escapes.
 */
export function draftString(draft: Draft, start: number, at: number, nfc: boolean): number {
  const { bytes, words } = draft;
  let canonical = true;
  // Replacing an escape with its shorter character leaves a gap, so the bytes after it must move left. `pending` is the
  // first byte that has not been moved yet, and `to` is where it will go.
  let pending = start;
  let to = start;

  for (let byte = bytes[at]; byte !== QUOTE; byte = bytes[at]) {
    if (byte >= 0x80) {
      const codePoint = codePointAt(bytes, at);
      if (codePoint < 0) throw draft.expected("UTF-8", at);
      canonical &&= isInert(codePoint);
      at += utf8Length(codePoint);
    } else if (byte === BACKSLASH) {
      const codePoint = escapedAt(draft, at);
      const end = escapeEnd(bytes, at);
      if (codePoint < SPACE || codePoint === QUOTE || codePoint === BACKSLASH || isSurrogate(codePoint)) {
        canonical &&= end === at + 2;
      } else {
        // A needless escape, such as `\u0041` for `A`, is decoded in place in the input buffer. There is always room,
        // because a character is shorter than its escape.
        while (pending < at) bytes[to++] = bytes[pending++];
        to = putCodePoint(bytes, to, codePoint);
        pending = end;
        canonical &&= isInert(codePoint);
      }
      at = end;
    } else if (byte < SPACE) {
      throw draft.expected(at < draft.size ? "an escape for a control character" : "'\"'", at);
    } else {
      at = skipPlain(words, at);
    }
  }

  const end = at + 1;
  if (to === pending) to = end;
  else while (pending < end) bytes[to++] = bytes[pending++];
  draft.lastString = canonical ? start : draft.length;
  if (canonical) {
    if (to < end) draft.cut(to, end);
  } else {
    const text = JSON.parse(draft.textOf(start, to)) as string;
    const hazard = hazardIn(text);
    if (hazard) draft.unsafe ??= `the string at byte ${start} has ${hazard}`;
    // JSON.stringify escapes a string exactly as RFC 8785 demands.
    draft.replace(start, end, JSON.stringify(nfc && !hazard ? text.normalize("NFC") : text));
  }
  return end;
}

/** The UTF-16 code unit that the escape at `at` stands for. */
function escapedAt(source: Source, at: number): number {
  const { bytes } = source;
  if (bytes[at + 1] !== LOWER_U) {
    const index = ESCAPE_LETTERS.indexOf(String.fromCharCode(bytes[at + 1]));
    if (index === -1) throw source.expected("a valid escape", at + 1);
    return ESCAPED.charCodeAt(index);
  }
  let unit = 0;
  for (let digit = at + 2; digit < at + 6; digit++) {
    const byte = bytes[digit];
    const letter = (byte | 0x20) - 0x61;
    if (byte >= 0x30 && byte <= 0x39) unit = 16 * unit + byte - 0x30;
    else if (letter >= 0 && letter < 6) unit = 16 * unit + letter + 10;
    else throw source.expected("a hex digit", digit);
  }
  return unit;
}

function escapeEnd(bytes: Uint8Array, at: number): number {
  return at + (bytes[at + 1] === LOWER_U ? 6 : 2);
}

/** The JSON text of the canonical string at `start`. */
export function stringAt(source: Source, start: number): string {
  const { bytes } = source;
  let at = start + 1;
  while (bytes[at] !== QUOTE) at += bytes[at] === BACKSLASH ? 2 : 1;
  return source.textOf(start, at + 1);
}

/** Orders the canonical strings at `a` and `b` by their UTF-16 code units (RFC 8785, section 3.2.3). */
export function compareStrings(source: Source, a: number, b: number): number {
  const { bytes } = source;
  const distance = b - a;
  for (let at = a + 1; ; ) {
    const byte = bytes[at];
    if (byte === bytes[at + distance] && byte !== BACKSLASH) {
      if (byte === QUOTE) return 0;
      at++;
    } else {
      const order = rankAt(source, at) - rankAt(source, at + distance);
      if (order !== 0) return order;
      at = escapeEnd(bytes, at);
    }
  }
}

function rankAt(source: Source, at: number): number {
  const byte = source.bytes[at];
  if (byte === QUOTE) return -1;
  if (byte === BACKSLASH) return escapedAt(source, at);
  // The UTF-8 lead bytes 0xee and 0xef begin the characters U+E000 to U+FFFF. UTF-16 order puts those characters after
  // all others, even those above U+FFFF, so these two bytes get the highest ranks.
  return byte === 0xee || byte === 0xef ? byte + 0x10 : byte;
}
