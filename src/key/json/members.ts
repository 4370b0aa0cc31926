import { OPEN_BRACE } from "./ascii.ts";
import { type Draft, doubled } from "./draft.ts";
import { compareStrings, stringAt } from "./string.ts";

/**
 * The members are stored in one Int32Array, each as a row of these fields. A member is identified by its row's offset.
 */
const FIRST_PIECE = 0;
const LAST_PIECE = 1;
const NAME = 2;
const NAME_PREFIX = 3;
const ROW = 4;

const DROPPED = -1;
/** The NAME_PREFIX of a name with an escape or a non-ASCII character, whose bytes may sort differently from UTF-16. */
const NOT_PLAIN = 0;

const SLOT_BITS = 10;
/**
 * Caches the sorted order of an object's members by a hash of their names, because objects with the same names recur. A
 * cached order is only a guess, and is verified with one comparison for each member.
 */
const guesses = new Array<number[] | undefined>(2 ** SLOT_BITS);
const MAX_GUESSED_MEMBERS = 256;

/**
 * A stack of the members of all objects that the scanner is inside. A member is drafted as `,"name":value`, and the
 * comma of the one that sorts first is later overwritten with the opening brace.
 */
export class Members {
  readonly #draft: Draft;
  #rows: Int32Array = new Int32Array(16 * ROW);
  /** The offset of the first free row, which is the top of the stack. */
  top = 0;

  constructor(draft: Draft) {
    this.#draft = draft;
  }

  /** Pushes a member that has just been drafted. `name` is the offset of its canonical name. */
  add(firstPiece: number, name: number, prefix: number, kept: boolean): void {
    const member = this.top;
    if (member === this.#rows.length) this.#rows = doubled(this.#rows);
    const rows = this.#rows;
    rows[member + FIRST_PIECE] = firstPiece;
    // A member that is left out of the key still gets a row, so that a second member with the same name is detected.
    rows[member + LAST_PIECE] = kept ? this.#draft.piece : DROPPED;
    rows[member + NAME] = name;
    rows[member + NAME_PREFIX] = prefix;
    this.top = member + ROW;
  }

  /**
   * Pops one object's members, which are the rows from `base` on. Links them into the draft in sorted order, between
   * the piece `before` and the draft's latest piece. Returns false if none of them counts towards the key.
   */
  chain(base: number, before: number, hash: number): boolean {
    const draft = this.#draft;
    const rows = this.#rows;
    const order = this.#orderFrom(base, hash);
    let last = before;
    for (let at = 0; at < order.length; at++) {
      const member = base + order[at];
      if (rows[member + LAST_PIECE] === DROPPED) continue;
      if (last === before) draft.beginWith(rows[member + FIRST_PIECE], OPEN_BRACE);
      draft.link(last, rows[member + FIRST_PIECE]);
      last = rows[member + LAST_PIECE];
    }
    draft.link(last, draft.piece);
    this.top = base;
    return last !== before;
  }

  /** Returns the offsets of one object's members, relative to `base`, sorted by name. */
  #orderFrom(base: number, hash: number): number[] {
    const count = (this.top - base) / ROW;
    const slot = hash >>> (32 - SLOT_BITS);
    const guess = guesses[slot];
    if (guess?.length === count && this.#firstMisplaced(base, guess) === 0) return guess;
    const draft = this.#draft;
    const order: number[] = [];
    if (draft.unsafe !== undefined) return order;
    for (let index = 0; index < count; index++) order.push(index * ROW);
    order.sort((a, b) => this.#compare(base + a, base + b));
    const repeat = this.#firstMisplaced(base, order);
    if (repeat)
      draft.unsafe = `the name ${stringAt(draft, this.#rows[base + order[repeat] + NAME])} is repeated`;
    if (count <= MAX_GUESSED_MEMBERS) guesses[slot] = order;
    return order;
  }

  /** Returns the first index in `order` whose name does not sort after the one before it, or 0 if all are in order. */
  #firstMisplaced(base: number, order: number[]): number {
    for (let at = 1; at < order.length; at++) {
      if (this.#compare(base + order[at - 1], base + order[at]) >= 0) return at;
    }
    return 0;
  }

  #compare(a: number, b: number): number {
    const rows = this.#rows;
    const prefixA = rows[a + NAME_PREFIX];
    const prefixB = rows[b + NAME_PREFIX];
    if (prefixA !== prefixB && prefixA !== NOT_PLAIN && prefixB !== NOT_PLAIN) return prefixA - prefixB;
    return compareStrings(this.#draft, rows[a + NAME], rows[b + NAME]);
  }
}
