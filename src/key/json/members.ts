import { decoder } from "../utf8.ts";
import { OPEN_BRACE } from "./ascii.ts";
import { type Draft, LAST_PIECE, NAME_END, NAME_PREFIX, START } from "./draft.ts";

const DROPPED = -1;
/** In place of a prefix: this name's bytes do not sort as its UTF-16 code units do. */
const NOT_PLAIN = -1;
/** Up to here, inserting in place beats the built-in sort and its callback. */
const FEW_MEMBERS = 128;

/**
 * The members of the objects that are open, each known by its first piece. A member is drafted as
 * `,"name":value`, and the comma of the one that sorts first becomes the opening brace.
 */
export class Members {
  private readonly draft: Draft;
  private readonly stack: number[] = [];
  private decoded: Map<number, string> | undefined;
  count = 0;

  constructor(draft: Draft) {
    this.draft = draft;
  }

  /** Notes a member whose name was just drafted. A plain name is ASCII without escapes. */
  add(member: number, plain: boolean): void {
    const { rows, words, length } = this.draft;
    const start = rows[member + START] + 2;
    const size = length - 1 - start;
    // The first four bytes, as a number that sorts as they do. It decides most comparisons.
    const prefix = size >= 4 ? words.getInt32(start) : words.getInt32(start) & ~(-1 >>> (8 * size));
    rows[member + NAME_PREFIX] = plain ? prefix : NOT_PLAIN;
    rows[member + NAME_END] = length - 1;
    this.stack[this.count++] = member;
  }

  /** Ends a member at the current piece. A dropped one still counts as a use of its name. */
  end(member: number, kept: boolean): void {
    this.draft.rows[member + LAST_PIECE] = kept ? this.draft.piece : DROPPED;
  }

  name(member: number): string {
    this.decoded ??= new Map();
    let name = this.decoded.get(member);
    if (name === undefined) {
      const { bytes, rows } = this.draft;
      const quoted = bytes.subarray(rows[member + START] + 1, rows[member + NAME_END] + 1);
      name = JSON.parse(decoder.decode(quoted)) as string;
      this.decoded.set(member, name);
    }
    return name;
  }

  /** Chains the members from `base` on, sorted, behind the piece `before`. False if none is kept. */
  chain(base: number, before: number): boolean {
    this.sort(base);
    const { draft, stack } = this;
    const after = draft.cut();
    let last = before;
    for (let at = base; at < this.count; at++) {
      const member = stack[at];
      this.decoded?.delete(member);
      if (draft.rows[member + LAST_PIECE] === DROPPED) continue;
      if (last === before) draft.bytes[draft.rows[member + START]] = OPEN_BRACE;
      draft.link(last, member);
      last = draft.rows[member + LAST_PIECE];
    }
    draft.link(last, after);
    this.count = base;
    return last !== before;
  }

  private sort(base: number): void {
    const { stack, count } = this;
    if (count - base > FEW_MEMBERS) {
      const sorted = stack.slice(base, count).sort((a, b) => this.compare(a, b));
      for (let at = base; at < count; at++) stack[at] = sorted[at - base];
      return;
    }
    for (let next = base + 1; next < count; next++) {
      const member = stack[next];
      let low = base;
      for (let high = next; low < high; ) {
        const middle = (low + high) >> 1;
        if (this.compare(stack[middle], member) < 0) low = middle + 1;
        else high = middle;
      }
      for (let at = next; at > low; at--) stack[at] = stack[at - 1];
      stack[low] = member;
    }
  }

  /** RFC 8785, section 3.2.3. Any sort compares neighbours, so a repeated name shows here. */
  private compare(a: number, b: number): number {
    const { rows } = this.draft;
    const prefixA = rows[a + NAME_PREFIX];
    const prefixB = rows[b + NAME_PREFIX];
    const plain = prefixA !== NOT_PLAIN && prefixB !== NOT_PLAIN;
    const order = plain ? prefixA - prefixB || this.compareBytes(a, b) : this.compareText(a, b);
    if (order === 0) this.draft.unsafe ??= `the name ${JSON.stringify(this.name(a))} is repeated`;
    return order;
  }

  private compareBytes(a: number, b: number): number {
    const { rows, bytes } = this.draft;
    const endA = rows[a + NAME_END];
    const endB = rows[b + NAME_END];
    let atA = rows[a + START] + 2;
    let atB = rows[b + START] + 2;
    for (; atA < endA && atB < endB; atA++, atB++) {
      if (bytes[atA] !== bytes[atB]) return bytes[atA] - bytes[atB];
    }
    return endA - atA - (endB - atB);
  }

  private compareText(a: number, b: number): number {
    const nameA = this.name(a);
    const nameB = this.name(b);
    return nameA < nameB ? -1 : Number(nameA > nameB);
  }
}
