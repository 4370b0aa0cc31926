const LONE_SURROGATE = /\p{Cs}/u;
/**
 * Unicode normalisation (NFC) takes quadratic time on a run of combining marks. So a body with more than 30 marks in a
 * row is keyed as raw bytes. UAX #15 sets the same limit of 30 for "stream-safe" text.
 */
const LONG_RUN_OF_MARKS = /\p{M}{31}/u;
/** Matches characters that combine with the one before them: marks, and the Hangul vowels and final consonants. */
const COMBINING = /[\p{M}\u1160-\u11ff]/u;

/** Returns the reason why a text is unsafe to normalise, or undefined if it is safe. */
export function hazardIn(text: string): string | undefined {
  if (LONE_SURROGATE.test(text)) return "a lone surrogate";
  if (LONG_RUN_OF_MARKS.test(text)) return "more than 30 combining marks in a row";
  return undefined;
}

const INERT = 1;
const ACTIVE = 2;
const learned = new Uint8Array(0x10000);

/**
 * Returns true only if Unicode normalisation (NFC) is sure to leave this character alone. A string made only of such
 * characters can skip the slow call to `normalize`.
 */
export function isInert(codePoint: number): boolean {
  // Above U+FFFF, the `COMBINING` pattern misses some letters that NFC merges with the previous character. So in that
  // range, return true only for emoji.
  if (codePoint > 0xffff) return codePoint >= 0x1f300 && codePoint <= 0x1faff;
  if (learned[codePoint] === 0) {
    const character = String.fromCharCode(codePoint);
    const inert = !COMBINING.test(character) && character.normalize("NFC") === character;
    learned[codePoint] = inert ? INERT : ACTIVE;
  }
  return learned[codePoint] === INERT;
}

/** Decodes a UTF-8 sequence of two to four bytes. Returns -1 if it is invalid under RFC 3629. */
export function codePointAt(bytes: Uint8Array, at: number): number {
  const lead = bytes[at];
  if (lead < 0xc2 || lead > 0xf4) return -1;
  const size = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  let codePoint = lead & (0x7f >> size);
  for (let index = 1; index < size; index++) {
    const byte = bytes[at + index];
    if ((byte & 0xc0) !== 0x80) return -1;
    codePoint = (codePoint << 6) | (byte & 0x3f);
  }
  return codePoint <= 0x10ffff && !isSurrogate(codePoint) && utf8Length(codePoint) === size ? codePoint : -1;
}

export function isSurrogate(codePoint: number): boolean {
  return codePoint >> 11 === 0xd800 >> 11;
}

export function utf8Length(codePoint: number): number {
  return codePoint < 0x80 ? 1 : codePoint < 0x800 ? 2 : codePoint < 0x10000 ? 3 : 4;
}

/** Writes a code point as UTF-8, and returns where it ends. */
export function putCodePoint(bytes: Uint8Array, at: number, codePoint: number): number {
  const size = utf8Length(codePoint);
  let rest = codePoint;
  for (let index = size - 1; index > 0; index--, rest >>= 6) bytes[at + index] = 0x80 | (rest & 0x3f);
  bytes[at] = size === 1 ? rest : (0xf00 >> size) | rest;
  return at + size;
}
