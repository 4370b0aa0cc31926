import { Source } from "./source.ts";

/**
 * A piece is a range of bytes in the buffer (see `Draft`). To avoid allocating objects, each piece is a row of three
 * numbers in one Int32Array, and these constants are the columns. A piece is identified by its row's offset.
 */
const START = 0;
const END = 1;
const NEXT = 2;
const ROW = 3;

/** A piece of at least this many bytes is copied with `copyWithin`. For a shorter one, a loop is faster. */
const LONG_PIECE = 128;

/**
 * The canonical JSON while it is being built, as a linked list of "pieces": byte ranges in the buffer that holds the
 * input. A new piece starts only where bytes must be left out, replaced or reordered.
 */
export class Draft extends Source {
  #rows: Int32Array = new Int32Array(64 * ROW);
  /**
   * The offset in `#rows` of the piece that is being built. Its `END` column is not set until the next call to `cut`.
   */
  piece = 0;
  /** The offset in `bytes` of the latest string's canonical form. `draftString` sets it. */
  lastString = 0;
  /**
   * Set if the JSON is valid but cannot be canonicalised safely, for example because an object repeats a name. It holds
   * the first such reason. The content key is then a hash of the body's raw bytes.
   */
  unsafe: string | undefined;

  /**
   * Ends the current piece at the offset `end`, and continues the output with a new piece that starts at `start`. For
   * example, `cut(5, 8)` leaves bytes 5 to 7 of the buffer out of the output. Returns the new piece.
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

  /** Makes `next` follow `piece` in the output. No bytes move, so sorting nested objects needs no copying. */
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

  /**
   * Outputs `text` in place of the input's bytes from `start` to `end`.
   * If `from` is given, the replacement is everything in the buffer from that offset on, followed by `text`.
   */
  replace(start: number, end: number, text: string, from: number = this.length): void {
    this.append(text);
    this.cut(start, from);
    this.cut(this.length, end);
  }

  /**
   * Builds the final output by copying first the text `head`, and then each byte range of the canonical JSON in order.
   * The returned `start` is the offset at which the JSON begins.
   */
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
        // Copying eight bytes as a float64 is fast, but JavaScript may alter the bits of a NaN. Valid UTF-8 never forms
        // a NaN, which needs either a 0xff byte, or 0x7f after a byte of 0xf0 or more.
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
