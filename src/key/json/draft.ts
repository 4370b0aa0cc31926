import { Source } from "./source.ts";

/** Each piece is a row of these fields, and is known by the index of that row. */
const START = 0;
const END = 1;
const NEXT = 2;
const ROW = 3;

/** Below this length, a call to `copyWithin` costs more than a loop. */
const LONG_PIECE = 128;

/**
 * The canonical form, as a chain of pieces of the source. Most of a JSON text is canonical as it stands,
 * so a piece runs on until something must be left out, replaced or reordered. Sorting an object relinks
 * its members and moves no text, so `gather` copies each byte once, however deep it lies.
 */
export class Draft extends Source {
  #rows: Int32Array = new Int32Array(64 * ROW);
  /** The piece that is still open. */
  piece = 0;
  /** Where the canonical form of the last string that was not plain begins. */
  lastString = 0;
  /** The first reason found why this text has no safe canonical form. */
  unsafe: string | undefined;

  /** Ends the open piece at `end`, and opens one at `start`, which follows it until it is linked otherwise. */
  cut(end: number, start: number): number {
    const piece = this.piece + ROW;
    if (piece === this.#rows.length) this.#rows = doubled(this.#rows);
    const rows = this.#rows;
    rows[piece - ROW + END] = end;
    rows[piece - ROW + NEXT] = piece;
    rows[piece + START] = start;
    this.piece = piece;
    return piece;
  }

  link(piece: number, next: number): void {
    this.#rows[piece + NEXT] = next;
  }

  /** Overwrites the first byte of a piece. */
  beginWith(piece: number, byte: number): void {
    this.bytes[this.#rows[piece + START]] = byte;
  }

  /** Where the next token begins. The space before it is left out. */
  next(at: number): number {
    const token = this.skipSpace(at);
    if (token !== at) this.cut(at, token);
    return token;
  }

  /** Puts what was appended since `from`, and then `text`, in the place of the source from `start` to `end`. */
  replace(start: number, end: number, text: string, from: number = this.length): void {
    this.append(text);
    this.cut(start, from);
    this.cut(this.length, end);
  }

  /** Appends `head` and the chained pieces, which begin at `start` of the result. */
  gather(head: string): { bytes: Uint8Array; start: number } {
    const last = this.cut(this.size, 0);
    this.pad();
    const first = this.length;
    this.append(head);
    this.reserve(first);
    const { bytes, words, length } = this;
    const rows = this.#rows;
    let to = length;
    for (let piece = 0; piece !== last; piece = rows[piece + NEXT]) {
      const start = rows[piece + START];
      const size = rows[piece + END] - start;
      if (size >= LONG_PIECE) {
        bytes.copyWithin(to, start, start + size);
      } else {
        // Only a NaN could lose bits on the way, and that would take 0xff, or 0x7f after 0xf0 and up: not UTF-8.
        for (let at = 0; at < size; at += 8)
          words.setFloat64(to + at, words.getFloat64(start + at, true), true);
      }
      to += size;
    }
    return { bytes: bytes.subarray(first, to), start: length - first };
  }
}

export function doubled(rows: Int32Array): Int32Array {
  const larger = new Int32Array(2 * rows.length);
  larger.set(rows);
  return larger;
}
