import { KeyError } from "../key-error.ts";
import type { Rules } from "../options.ts";
import {
  CLOSE_BRACE,
  CLOSE_BRACKET,
  COLON,
  COMMA,
  LOWER_F,
  LOWER_N,
  LOWER_T,
  OPEN_BRACE,
  OPEN_BRACKET,
  QUOTE,
} from "./ascii.ts";
import { Draft } from "./draft.ts";
import { Members } from "./members.ts";
import { draftNumber } from "./number.ts";
import { enter, REMOVED, type Selection, select } from "./selection.ts";
import { draftString, skipPlain, stringAt } from "./string.ts";

export const MAX_DEPTH = 512;

/**
 * Receives the offsets of each string in a body, quotes included. Code that needs the strings then does not have to
 * parse the body again. All strings are visited, even those that `ignore` or `only` leave out of the content key. A
 * string may be visited twice.
 */
export interface StringVisitor {
  visitName(start: number, end: number, valueStart: number): void;
  visitValue(start: number, end: number): void;
  /** Called once the body has proved to be valid JSON, and all of its strings have been visited. */
  visitEnd(): void;
}

/**
 * Validates a JSON text (RFC 8259) and builds its canonical form in a `Draft`, in one pass. Each private method scans
 * one value: it takes the offset at which the value starts, and returns the offset after it.
 */
export class Scanner {
  readonly #draft = new Draft();
  readonly #members = new Members(this.#draft);
  #rules!: Rules;
  #visitor: StringVisitor | undefined;
  /** Set by `#selected`: true if the value that it just scanned is left out of the key by `ignore` or `only`. */
  #removed = false;
  /**
   * True once a pointer in the `only` option has matched a non-null value in this body. If this is still false at the
   * end of the body, `scan` starts again without `only`.
   */
  #found = false;

  /** Scans a body. The returned draft is valid only until the next call. */
  scan(body: Uint8Array, rules: Rules, visitor?: StringVisitor, only = rules.only): Draft {
    const draft = this.#draft;
    draft.load(body);
    draft.piece = this.#members.top = 0;
    draft.unsafe = undefined;
    this.#rules = rules;
    this.#visitor = visitor;
    this.#found = false;

    const byteOrderMark = draft.words.getInt32(0) >>> 8 === 0xefbbbf;
    const start = draft.skipSpace(byteOrderMark ? 3 : 0);
    draft.cut(0, start);
    const end = draft.next(this.#value(start, 0, select(only, rules.ignore)));
    if (end < draft.size) throw draft.expected("the end of the body", end);
    visitor?.visitEnd();
    // A body with none of the fields that `only` lists is scanned again without that option. Otherwise all such bodies
    // would get the same content key.
    return only.length > 0 && !this.#found ? this.scan(body, rules, visitor, []) : draft;
  }

  #value(at: number, depth: number, selection: Selection | undefined): number {
    const draft = this.#draft;
    const first = draft.bytes[at];
    if (first === QUOTE) {
      const stop = skipPlain(draft.words, at + 1);
      const end = draft.bytes[stop] === QUOTE ? stop + 1 : draftString(draft, at, stop, this.#rules.nfc);
      this.#visitor?.visitValue(at, end);
      return end;
    }
    if (first === OPEN_BRACE || first === OPEN_BRACKET) {
      if (depth === MAX_DEPTH)
        throw new KeyError("body_too_deep", `more than ${MAX_DEPTH} levels of nesting`, at);
      return first === OPEN_BRACE
        ? this.#object(at, depth + 1, selection)
        : this.#array(at, depth + 1, selection);
    }
    if (first === LOWER_N) return this.#literal(at, "null");
    if (first === LOWER_T) return this.#literal(at, "true");
    if (first === LOWER_F) return this.#literal(at, "false");
    return draftNumber(draft, at, this.#rules.exactNumbers);
  }

  /**
   * Scans a member's value or an array item at a place where the options `ignore` or `only` may exclude it. Sets
   * `#removed` to true if the value must be left out of the content key.
   */
  #selected(at: number, depth: number, outer: Selection, name: string): number {
    const first = this.#draft.bytes[at];
    const inner = enter(outer, name);
    const end = this.#value(at, depth, inner === REMOVED ? undefined : inner);
    if (inner === REMOVED) {
      this.#removed = true;
    } else if (inner?.only.length) {
      this.#removed = first !== OPEN_BRACE && first !== OPEN_BRACKET;
    } else {
      this.#removed = false;
      if (outer.only.length > 0 && first !== LOWER_N) this.#found = true;
    }
    return end;
  }

  #object(open: number, depth: number, selection: Selection | undefined): number {
    const draft = this.#draft;
    const members = this.#members;
    const base = members.top;
    const before = draft.piece;
    let hash = 0;
    // `end` is the offset at which the previous member ends.
    let end = open;
    let at = draft.skipSpace(open + 1);

    for (let more = draft.bytes[at] !== CLOSE_BRACE; more; ) {
      const { bytes, words } = draft;
      if (bytes[at] !== QUOTE) throw draft.expected("a name in double quotes", at);
      // Each member goes into the output as `,"name":value`, so that the members can be joined in any order. The comma
      // is written over the byte before the name. That loses nothing, since the byte is `{`, a comma or white space.
      bytes[at - 1] = COMMA;
      const piece = draft.cut(end, at - 1);
      const nameStart = at;
      let name = at;
      // `prefix` holds the first four bytes of a plain ASCII name as a number, which is enough to sort most names.
      let prefix = 0;
      at = skipPlain(words, name + 1);
      if (bytes[at] === QUOTE) {
        const size = at++ - name - 1;
        prefix = words.getInt32(name + 1) & (size < 4 ? ~(-1 >>> (8 * size)) : -1);
      } else {
        at = draftString(draft, name, at, this.#rules.nfc);
        name = draft.lastString;
      }
      const nameEnd = at;
      hash = Math.imul(hash ^ prefix, 0x9e3779b1) + 1;

      if (bytes[at] !== COLON) {
        at = draft.next(at);
        if (bytes[at] !== COLON) throw draft.expected("':'", at);
      }
      at = draft.next(at + 1);
      this.#visitor?.visitName(nameStart, nameEnd, at);
      let kept = !(bytes[at] === LOWER_N && this.#rules.omitNulls);
      if (selection === undefined) {
        end = this.#value(at, depth, undefined);
      } else {
        end = this.#selected(at, depth, selection, JSON.parse(stringAt(draft, name)));
        kept &&= !this.#removed;
      }
      members.add(piece, name, prefix, kept);

      at = bytes[end] === COMMA ? end : draft.skipSpace(end);
      more = bytes[at] === COMMA;
      if (more) at = draft.skipSpace(at + 1);
      else if (bytes[at] !== CLOSE_BRACE) throw draft.expected("',' or '}'", at);
    }

    draft.cut(end, at);
    if (!members.chain(base, before, hash)) {
      // Normally `chain` writes the `{` along with the first member. This object has no members to output, so the byte
      // before its `}` is overwritten with `{` to give `{}`.
      draft.bytes[at - 1] = OPEN_BRACE;
      draft.cut(at, at - 1);
    }
    return at + 1;
  }

  #array(open: number, depth: number, selection: Selection | undefined): number {
    const draft = this.#draft;
    let at = draft.next(open + 1);
    if (draft.bytes[at] === CLOSE_BRACKET) return at + 1;
    for (let index = 0; ; index++) {
      const { piece } = draft;
      const end = selection
        ? this.#selected(at, depth, selection, String(index))
        : this.#value(at, depth, undefined);
      if (selection && this.#removed) {
        // An array item that `ignore` or `only` leaves out of the key is replaced with null, so that the items after it
        // keep their indexes.
        draft.piece = piece;
        draft.replace(at, end, "null");
      }
      at = draft.next(end);
      if (draft.bytes[at] === CLOSE_BRACKET) return at + 1;
      if (draft.bytes[at] !== COMMA) throw draft.expected("',' or ']'", at);
      at = draft.next(at + 1);
    }
  }

  #literal(at: number, word: string): number {
    const draft = this.#draft;
    for (let index = 1; index < word.length; index++) {
      if (draft.bytes[at + index] !== word.charCodeAt(index))
        throw draft.expected(`the rest of '${word}'`, at + index);
    }
    return at + word.length;
  }
}
