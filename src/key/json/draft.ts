import { WordBuffer } from "./buffer.ts";
import type { Source } from "./source.ts";

/** Each piece is a row of these fields. The last three are for a piece that begins a member. */
export const START = 0;
const NEXT = 1;
export const LAST_PIECE = 2;
export const NAME_END = 3;
export const NAME_PREFIX = 4;
const ROW = 5;

/**
 * Canonical tokens in the order of the input, cut into pieces that are chained in the order of the
 * output. Sorting an object relinks its members and moves no text, so each byte is copied once more
 * in `gather` however deep it lies. A piece is known by the index of its row.
 */
export class Draft extends WordBuffer {
  rows = new Int32Array(256 * ROW);
  /** The piece being written. */
  piece = 0;
  /** The first reason found why this text has no safe canonical form. */
  unsafe: string | undefined;

  reset(): void {
    this.length = 0;
    this.piece = 0;
    this.unsafe = undefined;
  }

  push(byte: number): void {
    this.bytes[this.length++] = byte;
  }

  /** Writes a token that may be longer than it was, and keeps room to copy the rest of the source. */
  write(token: string, source: Source): void {
    this.reserve(this.length + 3 * token.length + source.length - source.at);
    this.appendText(token);
  }

  /** Begins a new piece, which follows the last one until it is linked otherwise. */
  cut(): number {
    const piece = this.piece + ROW;
    if (piece + ROW > this.rows.length) {
      const rows = new Int32Array(2 * this.rows.length);
      rows.set(this.rows);
      this.rows = rows;
    }
    this.rows[this.piece + NEXT] = piece;
    this.rows[piece + START] = this.length;
    this.piece = piece;
    return piece;
  }

  link(piece: number, next: number): void {
    this.rows[piece + NEXT] = next;
  }

  /** Writes `head` and the chained pieces over `into`. They begin at `start`. */
  gather(head: string, into: WordBuffer): { bytes: Uint8Array; start: number } {
    const end = this.cut();
    const { rows } = this;
    into.length = 0;
    into.reserve(3 * head.length + this.length);
    into.appendText(head);
    const start = into.length;
    for (let piece = 0; piece !== end; piece = rows[piece + NEXT]) {
      into.append(this, rows[piece + START], rows[piece + ROW + START]);
    }
    return { bytes: into.bytes.subarray(0, into.length), start };
  }
}
