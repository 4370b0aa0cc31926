import { KeyError } from "../key-error.ts";
import { decoder, encoder } from "../utf8.ts";
import { CR, LF, SPACE, TAB } from "./ascii.ts";

/** Spare bytes, so that text can be read and written eight bytes at a time. */
const PADDING = 8;
/** ASCII text up to this length is converted in a loop, which is faster than calling TextEncoder or TextDecoder. */
const SHORT_TEXT = 40;

/** A buffer with three parts, in this order: a copy of the JSON text, some zero bytes, and room for output. */
export class Source {
  /** Appending may move the data to a larger buffer. After any call that appends, read `bytes` and `words` again. */
  bytes = new Uint8Array();
  words = new DataView(this.bytes.buffer);
  /** The length of the JSON text, in bytes. */
  size = 0;
  /** The number of bytes in use: the text, its padding, and the output so far. */
  length = 0;

  load(body: Uint8Array): void {
    this.length = 0;
    this.reserve(2 * body.length + 1024);
    this.bytes.set(body);
    this.size = this.length = body.length;
    // A zero byte is invalid anywhere in JSON, so this padding stops every scanning loop without a bounds check.
    this.pad();
  }

  pad(): void {
    this.words.setFloat64(this.length, 0);
    this.length += PADDING;
  }

  /**
   * Makes sure that the buffer has room for `count` more bytes. It leaves spare bytes after those, because text is read
   * and written eight bytes at a time.
   */
  reserve(count: number): void {
    const needed = this.length + count + 2 * PADDING;
    if (needed <= this.bytes.length) return;
    const bytes = new Uint8Array(Math.max(needed, 2 * this.length));
    bytes.set(this.bytes.subarray(0, this.length));
    this.bytes = bytes;
    this.words = new DataView(bytes.buffer);
  }

  /** Appends text as UTF-8. */
  append(text: string): void {
    this.reserve(3 * text.length);
    const { bytes, length } = this;
    let copied = 0;
    for (; copied < text.length && text.length <= SHORT_TEXT && text.charCodeAt(copied) < 0x80; copied++) {
      bytes[length + copied] = text.charCodeAt(copied);
    }
    this.length += copied < text.length ? encoder.encodeInto(text, bytes.subarray(length)).written : copied;
  }

  textOf(start: number, end: number): string {
    const { bytes } = this;
    let text = "";
    for (let at = start; at < end; at++) {
      if (end - start > SHORT_TEXT || bytes[at] >= 0x80) return decoder.decode(bytes.subarray(start, end));
      text += String.fromCharCode(bytes[at]);
    }
    return text;
  }

  /** Returns the offset of the first byte from `at` on that is not white space. */
  skipSpace(at: number): number {
    for (;;) {
      const byte = this.bytes[at];
      if (byte > SPACE || (byte !== SPACE && byte !== LF && byte !== CR && byte !== TAB)) return at;
      at += 1 + lowZeroBytes(this.words.getInt32(at + 1, true) ^ 0x20202020);
    }
  }

  expected(what: string, at: number): KeyError {
    // If the body looks like UTF-16, the error message says so. Windows tools write UTF-16 when a file is saved as
    // "Unicode", and the wrong encoding is hard to see in an editor.
    const [first, second] = this.bytes;
    const utf16 = this.size >= 2 && (first + second === 0xff + 0xfe || (first === 0) !== (second === 0));
    const cause = utf16 ? "UTF-8 but found UTF-16" : `${what} but found ${this.#describe(at)}`;
    return new KeyError("invalid_json", `expected ${cause}`, at);
  }

  #describe(at: number): string {
    if (at >= this.size) return "the end of the body";
    const byte = this.bytes[at];
    if (byte > SPACE && byte < 0x7f) return `'${String.fromCharCode(byte)}'`;
    return `the byte 0x${byte.toString(16).padStart(2, "0")}`;
  }
}

/** Counts the zero bytes at the low end of a 32-bit word. */
export function lowZeroBytes(word: number): number {
  return (32 - Math.clz32(~word & (word - 1))) >> 3;
}
