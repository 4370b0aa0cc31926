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
import type { Draft } from "./draft.ts";
import { Members } from "./members.ts";
import { draftNumber } from "./number.ts";
import { enter, REMOVED, type Selection, select } from "./selection.ts";
import type { Source } from "./source.ts";
import { draftString } from "./string.ts";

export const MAX_DEPTH = 512;

/** One pass over a JSON text (RFC 8259) that checks it and drafts its canonical form. */
export class Scanner {
  private readonly source: Source;
  private readonly draft: Draft;
  private readonly rules: Rules;
  private readonly members: Members;
  /** Whether an `only` pointer has reached a value other than null. */
  found = false;

  constructor(source: Source, draft: Draft, rules: Rules) {
    this.source = source;
    this.draft = draft;
    this.rules = rules;
    this.members = new Members(draft);
  }

  document(): void {
    const { source, rules } = this;
    this.value(0, select(rules.only, rules.ignore));
    source.peek();
    if (source.at < source.length) throw source.expected("the end of the body");
  }

  /** Drafts the next value. Returns its first byte, which tells its type. */
  private value(depth: number, selection: Selection | undefined): number {
    const first = this.source.peek();
    if (first === QUOTE) draftString(this.source, this.draft, this.rules.nfc);
    else if (first === OPEN_BRACE) this.object(depth + 1, selection);
    else if (first === OPEN_BRACKET) this.array(depth + 1, selection);
    else if (first === LOWER_N) this.literal("null");
    else if (first === LOWER_T) this.literal("true");
    else if (first === LOWER_F) this.literal("false");
    else draftNumber(this.source, this.draft, this.rules.exactNumbers);
    return first;
  }

  /** Like `value`, but returns REMOVED if the pointers leave this member or item out. */
  private selected(depth: number, outer: Selection, name: string): number | typeof REMOVED {
    const inner = enter(outer, name);
    const first = this.value(depth, inner === REMOVED ? undefined : inner);
    if (inner === REMOVED) return REMOVED;
    if (inner !== undefined && inner.only.length > 0) {
      return first === OPEN_BRACE || first === OPEN_BRACKET ? first : REMOVED;
    }
    if (outer.only.length > 0 && first !== LOWER_N) this.found = true;
    return first;
  }

  private object(depth: number, selection: Selection | undefined): void {
    const { source, draft, members, rules } = this;
    let anyKept = false;
    if (this.open(depth, CLOSE_BRACE)) {
      const base = members.count;
      const before = draft.piece;
      do {
        if (source.peek() !== QUOTE) throw source.expected("a name in double quotes");
        const member = draft.cut();
        draft.push(COMMA);
        members.add(member, draftString(source, draft, rules.nfc));
        if (source.peek() !== COLON) throw source.expected("':'");
        source.at++;
        draft.push(COLON);
        const first = selection
          ? this.selected(depth, selection, members.name(member))
          : this.value(depth, undefined);
        members.end(member, first !== REMOVED && !(first === LOWER_N && rules.omitNulls));
      } while (this.more(CLOSE_BRACE));
      anyKept = members.chain(base, before);
    }
    if (anyKept) draft.push(CLOSE_BRACE);
    else draft.write("{}", source);
  }

  private array(depth: number, selection: Selection | undefined): void {
    const { source, draft } = this;
    draft.push(OPEN_BRACKET);
    for (let index = 0, more = this.open(depth, CLOSE_BRACKET); more; index++) {
      const { length, piece } = draft;
      if (selection === undefined) {
        this.value(depth, undefined);
      } else if (this.selected(depth, selection, String(index)) === REMOVED) {
        // A null keeps the place, so that the other items keep their meaning.
        draft.length = length;
        draft.piece = piece;
        draft.write("null", source);
      }
      more = this.more(CLOSE_BRACKET);
      if (more) draft.push(COMMA);
    }
    draft.push(CLOSE_BRACKET);
  }

  /** Steps into an object or array, and out again if it is empty. True if it has content. */
  private open(depth: number, close: number): boolean {
    const { source } = this;
    if (depth > MAX_DEPTH) {
      throw new KeyError("body_too_deep", `more than ${MAX_DEPTH} levels of nesting`, source.at);
    }
    source.at++;
    if (source.peek() !== close) return true;
    source.at++;
    return false;
  }

  /** Steps over a comma (true) or the closing bracket (false). */
  private more(close: number): boolean {
    const { source } = this;
    const byte = source.peek();
    if (byte !== COMMA && byte !== close) throw source.expected(`',' or '${String.fromCharCode(close)}'`);
    source.at++;
    return byte === COMMA;
  }

  private literal(word: string): void {
    const { source, draft } = this;
    for (let index = 0; index < word.length; index++) {
      const byte = source.bytes[source.at];
      if (byte !== word.charCodeAt(index)) throw source.expected(`the rest of '${word}'`);
      source.at++;
      draft.push(byte);
    }
  }
}
