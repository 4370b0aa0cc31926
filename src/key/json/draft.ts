import { Source } from "./source.ts";

/**
 * The pieces are stored in one Int32Array, each as a row of these fields. A piece is identified by its row's offset.
 */
const START = 0;
const END = 1;
const NEXT = 2;
const ROW = 3;

/** Below this length, a call to `copyWithin` costs more than a loop. */
const LONG_PIECE = 128;

/**
 * The canonical form while it is being built, as a linked list of byte ranges ("pieces") of the source. Most of a JSON
 * text is already canonical, so a piece continues until something must be left out, replaced or reordered. Sorting an
 * object only relinks its members, so `gather` copies each byte once, however deeply it is nested.
 */
export class Draft extends Source {
  #rows: Int32Array = new Int32Array(64 * ROW);
  /** The open piece: the latest one, whose end has not been set yet. */
  piece = 0;
  /** The offset of the canonical form of the string that `draftString` handled last. */
  lastString = 0;
  /** The first reason found why this text has no safe canonical form. If it is set, the body is keyed as raw bytes. */
  unsafe: string | undefined;

  /**
   * Ends the open piece at `end`, and returns a new one that begins at `start`. The new piece is linked after the old.
   */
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

  /** Returns the offset of the next token, and leaves the white space before it out of the canonical form. */
  next(at: number): number {
    const token = this.skipSpace(at);
    if (token !== at) this.cut(at, token);
    return token;
  }

  /** Replaces the source from `start` to `end` with the bytes that were appended since `from`, followed by `text`. */
  replace(start: number, end: number, text: string, from: number = this.length): void {
    this.append(text);
    this.cut(start, from);
    this.cut(this.length, end);
  }

  /** Copies `head` and then all linked pieces into one run of bytes. `start` is where the pieces begin in that run. */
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
        // Copies eight bytes at a time as a float. Only a NaN could lose bits that way, and valid UTF-8 never forms
        // one: that would need the byte 0xff, or 0x7f after a byte of 0xf0 or more.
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
