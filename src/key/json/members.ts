import { OPEN_BRACE } from "./ascii.ts";
import { type Draft, doubled } from "./draft.ts";
import { compareStrings, stringAt } from "./string.ts";

// To avoid allocations, each member of a JSON object is a row of `ROW` numbers in one Int32Array. A member is
// identified by its row's offset, and the constants below are the columns.

/**
 * A member's canonical JSON is a linked list of byte ranges, called pieces. These columns hold its first and last
 * piece.
 */
const FIRST_PIECE = 0;
const LAST_PIECE = 1;
/** The offset of the member's name in the buffer. */
const NAME = 2;
/** This column holds the first four bytes of the member's name, which are enough to sort most names. */
const NAME_PREFIX = 3;
const ROW = 4;

const DROPPED = -1;
/**
 * Stored in place of a name's first four bytes if the name has an escape or a non-ASCII character. Such names are
 * compared in full, because their bytes may not sort in the UTF-16 order that RFC 8785 requires.
 */
const NOT_PLAIN = 0;

const SLOT_BITS = 10;
/**
 * Objects with the same member names come again and again, so their sorted order is cached under a hash of the names.
 * Hashes can collide, so a cached order is only a guess. It is checked before use, which is cheaper than sorting.
 */
const guesses = new Array<number[] | undefined>(2 ** SLOT_BITS);
const MAX_GUESSED_MEMBERS = 256;

/**
 * Collects the members of the JSON objects being scanned, and sorts each object's members when it ends. It is a stack,
 * because objects nest.
 */
export class Members {
  readonly #draft: Draft;
  #rows: Int32Array = new Int32Array(16 * ROW);
  /** The offset of the first free row, which is the top of the stack. */
  top = 0;

  constructor(draft: Draft) {
    this.#draft = draft;
  }

  /**
   * Pushes a member that has just been scanned. `name` is the offset of its canonical name, `prefix` is the first four
   * bytes of that name, and `kept` is false if the member is left out of the content key.
   */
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
   * Appends one object's members to the output, sorted by name, and pops them off the stack. They start at offset
   * `base`. Returns false if the object is output as empty. The calling code must then write its `{`.
   */
  chain(base: number, before: number, hash: number): boolean {
    const draft = this.#draft;
    const rows = this.#rows;
    const order = this.#orderFrom(base, hash);
    // `before` is the piece of output that ends where the object begins.
    let last = before;
    for (let at = 0; at < order.length; at++) {
      const member = base + order[at];
      if (rows[member + LAST_PIECE] === DROPPED) continue;
      // Every member is output as `,"name":value`. For the first member, the comma is replaced with the object's `{`.
      if (last === before) draft.beginWith(rows[member + FIRST_PIECE], OPEN_BRACE);
      draft.link(last, rows[member + FIRST_PIECE]);
      last = rows[member + LAST_PIECE];
    }
    // Link the last member to the object's closing `}`, which is where `draft.piece` starts.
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

  /**
   * Checks that `order` lists the members by strictly ascending name. Returns 0 if it does, or else the index of the
   * first member that is out of order or repeats a name.
   */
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
