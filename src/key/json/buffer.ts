import { encoder } from "../utf8.ts";

/** Spare bytes at the end, so that text can be read and written a word at a time. */
export const PADDING = 8;

/** Bytes that can also be addressed as words. */
export class WordBuffer {
  bytes: Uint8Array;
  words: DataView;
  length = 0;

  constructor(capacity: number) {
    this.bytes = new Uint8Array(capacity + PADDING);
    this.words = new DataView(this.bytes.buffer);
  }

  /** Makes room for `size` bytes in all, and keeps those that are there. */
  reserve(size: number): void {
    if (size + PADDING <= this.bytes.length) return;
    const bytes = new Uint8Array(Math.max(size + PADDING, Math.ceil(this.bytes.length * 1.5)));
    bytes.set(this.bytes.subarray(0, this.length));
    this.bytes = bytes;
    this.words = new DataView(bytes.buffer);
  }

  /** Appends text as UTF-8. The room must be there. */
  appendText(text: string): void {
    // A call to the encoder costs more than copying a short text that is all ASCII.
    let copied = 0;
    for (; copied < text.length && text.length <= 64 && text.charCodeAt(copied) < 0x80; copied++) {
      this.bytes[this.length++] = text.charCodeAt(copied);
    }
    if (copied < text.length)
      this.length += encoder.encodeInto(text.slice(copied), this.bytes.subarray(this.length)).written;
  }

  /** Appends a span of another buffer. The room must be there. */
  append(from: WordBuffer, start: number, end: number): void {
    if (end - start > 256) {
      this.bytes.set(from.bytes.subarray(start, end), this.length);
    } else {
      // Below that size, making the subarray costs more than this loop.
      const source = from.words;
      const target = this.words;
      for (let at = start, to = this.length; at < end; at += 8, to += 8) {
        target.setInt32(to, source.getInt32(at, true), true);
        target.setInt32(to + 4, source.getInt32(at + 4, true), true);
      }
    }
    this.length += end - start;
  }
}
