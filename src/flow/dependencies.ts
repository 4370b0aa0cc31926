import type { FormerRoutes } from "../config/former-routes.ts";
import type { ReceiptsAddress } from "../config/receipts.ts";
import type { Routes } from "../config/routes.ts";
import type { Engine } from "../engine/engine.ts";
import type { Notes } from "../engine/notes.ts";
import type { ReceiptTable } from "../engine/receipts/table.ts";
import type { Queryable, Transaction } from "../engine/transaction.ts";
import type { Journal } from "../journal/journal.ts";
import type { Log } from "../journal/log.ts";

export interface OpenReceipts extends ReceiptTable {
  close(): Promise<void>;
}

/** The services that the proxy, the library and the other ways in all share. */
export interface Services {
  readonly routes: Routes;
  readonly formerRoutes: FormerRoutes;
  readonly engine: Engine;
  readonly notes: Notes;
  readonly journal: Journal;
  readonly log: Log;
  /**
   * Loads the database driver, and returns a function that opens a table of receipts. If the database is unusable, the
   * gateway still runs, and reports that through `warn`.
   */
  loadReceipts(): Promise<(address: ReceiptsAddress, warn: (message: string) => void) => OpenReceipts>;
  transactionOn(client: Queryable): Transaction;
}
