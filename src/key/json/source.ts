import { KeyError } from "../key-error.ts";
import { decoder } from "../utf8.ts";
import { CR, LF, SPACE, TAB } from "./ascii.ts";
import { PADDING, WordBuffer } from "./buffer.ts";

const FOUR_SPACES = 0x20202020;

/** The text being read. Zeros follow it, and a zero is valid nowhere, so no loop checks for the end. */
export class Source extends WordBuffer {
  at = 0;

  load(body: Uint8Array): void {
    const { bytes } = this;
    bytes.set(body);
    bytes.fill(0, body.length, body.length + PADDING);
    this.length = body.length;
    this.at = bytes[0] === 0xef && bytes[1] === 0xbb && bytes[2] === 0xbf ? 3 : 0;
  }

  /** Moves to the next token, and returns its first byte. */
  peek(): number {
    const { bytes } = this;
    let at = this.at;
    let byte = bytes[at];
    while (byte <= SPACE && (byte === SPACE || byte === LF || byte === CR || byte === TAB)) {
      at++;
      while (this.words.getInt32(at, true) === FOUR_SPACES) at += 4;
      byte = bytes[at];
    }
    this.at = at;
    return byte;
  }

  /** The text from `start` to the cursor. */
  textFrom(start: number): string {
    return decoder.decode(this.bytes.subarray(start, this.at));
  }

  expected(what: string, at: number = this.at): KeyError {
    return this.invalid(`expected ${what} but found ${this.describe(at)}`, at);
  }

  invalid(cause: string, at: number): KeyError {
    // What Windows tools save as "Unicode" fails at its first bytes, for a cause that is hard to see.
    const [first, second] = this.bytes;
    const utf16 = this.length >= 2 && (first + second === 0xff + 0xfe || (first === 0) !== (second === 0));
    return new KeyError("invalid_json", utf16 ? "expected UTF-8 but found UTF-16" : cause, at);
  }

  private describe(at: number): string {
    if (at >= this.length) return "the end of the body";
    const byte = this.bytes[at];
    if (byte > SPACE && byte < 0x7f) return `'${String.fromCharCode(byte)}'`;
    return `the byte 0x${byte.toString(16).padStart(2, "0")}`;
  }
}
