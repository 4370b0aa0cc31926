import type { Ms } from "../policy.ts";

/** The answer that a handler has committed together with its effect. The engine passes it on without reading it. */
export interface Receipt {
  readonly status: number;
  /** A JSON object as text, or null if the handler gave no headers. */
  readonly headers: string | null;
  /** The answer's body. It is null if the handler gave none, or if it is too large to be read. */
  readonly answer: Uint8Array | null;
  readonly isTooLarge: boolean;
}

/**
 * The two ways in which an API's handler can fail to commit a receipt together with its effect. `missing` means that it
 * wrote no receipt. `alone` means that the receipt's transaction wrote nothing else, so the effect was not in it.
 */
export type Mistake = "missing" | "alone";

/** The result of looking up an attempt in the table of receipts. */
export type TableRow =
  /** The write was committed, by this attempt or by an earlier one. */
  | Receipt
  | Mistake
  | "voided"
  /** A transaction has written the receipt, but has not yet committed or rolled back. */
  | "held";

/** The table into which an API commits a receipt with each effect. Its methods reject with a StoreError. */
export interface ReceiptTable {
  /** Makes sure that this attempt can never commit, unless it has done so already. */
  void(id: string): Promise<TableRow>;
  find(id: string): Promise<TableRow>;
  /**
   * Checks the receipts of the attempts in `ids`. Returns only the ids whose receipt is missing or was committed
   * without its effect, and says which is the case for each.
   */
  mistakesAmong(ids: readonly string[]): Promise<Map<string, Mistake>>;
}

/** Returns the first part of a receipt id. The write's effect key is appended when the write is claimed. */
export function receiptPrefix(now: Ms, secret: string): string {
  // A void blocks an attempt from committing, but voids are eventually deleted. So the id starts with the time, which
  // lets the database refuse an attempt so old that its void may be gone.
  return `${Math.floor(now)}.${secret}`;
}

export function issuedAt(id: string): Ms {
  return Number.parseInt(id, 10);
}
