import { BACKSLASH, LOWER_U, QUOTE, SLASH, SPACE } from "./ascii.ts";
import type { Draft } from "./draft.ts";
import type { Source } from "./source.ts";
import { codePointAt, hazardIn, isInert, utf8Length } from "./unicode.ts";

const TOP_BITS = 0x80808080 | 0;
/** What may follow a backslash in canonical text, besides `u` (RFC 8785, section 3.2.2.2). */
const SHORT_ESCAPES = Array.from('"\\bfnrt', (character) => character.charCodeAt(0));

/**
 * Drafts the string at the cursor. Most strings are canonical as they stand, so it is copied while it
 * is checked, and rewritten only if need be. Returns whether it is plain: ASCII without escapes.
 */
export function draftString(source: Source, draft: Draft, nfc: boolean): boolean {
  const start = source.at;
  const from = source.words;
  const into = draft.words;
  let at = start + 1;
  let to = draft.length + 1;
  let plain = true;
  let canonical = true;
  draft.bytes[to - 1] = QUOTE;

  for (;;) {
    const word = from.getInt32(at, true);
    into.setInt32(to, word, true);
    const special = specialBytes(word);
    if (special === 0) {
      at += 4;
      to += 4;
      continue;
    }
    const ordinary = (31 - Math.clz32(special & (-special | 0))) >> 3;
    at += ordinary;
    to += ordinary;
    const byte = source.bytes[at];
    if (byte === QUOTE) break;

    plain = false;
    let size: number;
    if (byte === BACKSLASH) {
      size = escapeLength(source, at);
      canonical &&= size === 2 && source.bytes[at + 1] !== SLASH;
    } else if (byte < SPACE) {
      throw source.expected(at < source.length ? "an escape for a control character" : "'\"'", at);
    } else {
      const codePoint = codePointAt(source.bytes, at);
      if (codePoint < 0) throw source.expected("UTF-8", at);
      size = utf8Length(codePoint);
      canonical &&= isInert(codePoint);
    }
    into.setInt32(to, from.getInt32(at, true), true);
    at += size;
    to += size;
  }

  source.at = at + 1;
  if (canonical) draft.length = to + 1;
  else rewrite(source, start, draft, nfc);
  return plain;
}

/**
 * Sets the top bit of each byte that is a control character, a quote, a backslash or not ASCII.
 * A borrow can flag bytes above a true one as well, so only the lowest flag is to be trusted.
 */
function specialBytes(word: number): number {
  const control = (word - 0x20202020) | 0;
  const quote = ((word ^ 0x22222222) - 0x01010101) | 0;
  const backslash = ((word ^ 0x5c5c5c5c) - 0x01010101) | 0;
  return (control | quote | backslash | word) & TOP_BITS;
}

function escapeLength(source: Source, at: number): number {
  const kind = source.bytes[at + 1];
  if (kind === SLASH || SHORT_ESCAPES.includes(kind)) return 2;
  if (kind !== LOWER_U) throw source.expected("a valid escape", at + 1);
  for (let digit = at + 2; digit < at + 6; digit++) {
    const value = Number.parseInt(String.fromCharCode(source.bytes[digit]), 16);
    if (Number.isNaN(value)) throw source.expected("a hex digit", digit);
  }
  return 6;
}

function rewrite(source: Source, start: number, draft: Draft, nfc: boolean): void {
  const text = JSON.parse(source.textFrom(start)) as string;
  const hazard = hazardIn(text);
  if (hazard) draft.unsafe ??= `the string at byte ${start} has ${hazard}`;
  // RFC 8785 escapes as JSON.stringify does.
  draft.write(JSON.stringify(nfc && !hazard ? text.normalize("NFC") : text), source);
}
