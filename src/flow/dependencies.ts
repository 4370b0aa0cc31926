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

/** What every way in shares. */
export interface Services {
  readonly routes: Routes;
  readonly formerRoutes: FormerRoutes;
  readonly engine: Engine;
  readonly notes: Notes;
  readonly journal: Journal;
  readonly log: Log;
  /** Loads the driver, and returns what opens a table. A database that cannot be used stops nothing, and is reported to `warn`. */
  loadReceipts(): Promise<(address: ReceiptsAddress, warn: (message: string) => void) => OpenReceipts>;
  transactionOn(client: Queryable): Transaction;
}
