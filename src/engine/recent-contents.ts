const SLOT_BITS = 16;
/**
 * How many characters from the end of a content key are used to choose its slot in the table below. A content key is
 * itself a hash, so a few characters are enough.
 */
const DIGITS_READ = 8;

/**
 * Remembers which content keys this gateway has seen lately, to guess whether a request is a retry. The guess only
 * chooses the cheaper way to ask the store. A wrong guess costs up to two more round trips, and never changes a verdict.
 */
export class RecentContents {
  /** A hash table without collision handling: a later key overwrites an earlier one that has the same slot. */
  private readonly slots = new Int32Array(2 ** SLOT_BITS);

  /** Remembers the key, and returns true if it was probably remembered already. */
  add(contentKey: string): boolean {
    let hash = 0;
    for (let at = Math.max(contentKey.length - DIGITS_READ, 0); at < contentKey.length; at++)
      hash = Math.imul(hash ^ contentKey.charCodeAt(at), 0x9e3779b1);
    const slot = hash >>> (32 - SLOT_BITS);
    const wasThere = this.slots[slot] === hash;
    this.slots[slot] = hash;
    return wasThere;
  }
}
