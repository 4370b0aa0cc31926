import { encoder } from "./utf8.ts";

/**
 * Removes the boundary from a multipart body, because a client picks a new one for each request. Each piece between two
 * delimiters is written as its length in decimal, an LF, and its bytes.
 */
export function withoutBoundary(body: Uint8Array, boundary: string): Uint8Array {
  // Twice the body's size, plus 2, is always enough. A piece of n bytes becomes at most 2n + 2 bytes. Every piece but
  // the first gets its extra 2 bytes from the delimiter that was removed before it.
  const payload = new Uint8Array(2 * body.length + 2);
  let length = 0;
  for (const piece of split(body, encoder.encode(`--${boundary}`))) {
    for (const character of `${piece.length}\n`) payload[length++] = character.charCodeAt(0);
    payload.set(piece, length);
    length += piece.length;
  }
  return payload.subarray(0, length);
}

/**
 * Splits a body at a delimiter by Knuth-Morris-Pratt. The sender chooses both the body and the delimiter, and could
 * make a naive search take quadratic time.
 */
function* split(body: Uint8Array, delimiter: Uint8Array): Generator<Uint8Array> {
  const fallback = new Int32Array(delimiter.length);
  const extend = (matched: number, byte: number): number => {
    let length = matched;
    while (length > 0 && byte !== delimiter[length]) length = fallback[length - 1];
    return byte === delimiter[length] ? length + 1 : 0;
  };
  for (let at = 1; at < delimiter.length; at++) fallback[at] = extend(fallback[at - 1], delimiter[at]);

  let start = 0;
  for (let at = 0, matched = 0; at < body.length; at++) {
    matched = extend(matched, body[at]);
    if (matched < delimiter.length) continue;
    yield body.subarray(start, at + 1 - matched);
    start = at + 1;
    matched = 0;
  }
  yield body.subarray(start);
}
