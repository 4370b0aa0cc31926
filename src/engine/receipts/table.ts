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

/**
 * What the table holds for an attempt. `held` means that a transaction has written the receipt, but has not yet
 * committed or rolled back. If a receipt is found, it may come from an earlier attempt of the same write.
 */
export type TableRow = Receipt | Mistake | "voided" | "held";

/** The table into which an API commits a receipt with each effect. Its methods reject with a StoreError. */
export interface ReceiptTable {
  /** Makes sure that this attempt can never commit, unless it has done so already. */
  void(id: string): Promise<TableRow>;
  find(id: string): Promise<TableRow>;
  /** Checks the receipts of the attempts in `ids`. Returns the id and the `Mistake` of each attempt that has one. */
  mistakesAmong(ids: readonly string[]): Promise<Map<string, Mistake>>;
}

/**
 * Returns the first part of a receipt id. The write's effect key is appended when the write is claimed.
 *
 * The id starts with the time, so that the database can refuse a very old receipt. This is needed because voids are
 * eventually deleted. Once its void is gone, a long-delayed attempt could otherwise commit after all.
 */
export function receiptPrefix(now: Ms, secret: string): string {
  return `${Math.floor(now)}.${secret}`;
}

export function issuedAt(id: string): Ms {
  return Number.parseInt(id, 10);
}
