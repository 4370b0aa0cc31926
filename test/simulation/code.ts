// All that a simulation takes from the product. A test bundles this again with a fault planted in it.
export { PRESETS } from "../../src/config/route-options.ts";
export { Delivery } from "../../src/engine/delivery.ts";
export { Engine } from "../../src/engine/engine.ts";
export { ANY } from "../../src/engine/entry.ts";
export { Notes } from "../../src/engine/notes.ts";
export { newReceipt, Receipts } from "../../src/engine/receipts.ts";
export { discloseDuplicate } from "../../src/engine/rules/disclose.ts";
export { ticketFor } from "../../src/engine/rules/tickets.ts";
export { strictlyRising } from "../../src/engine/store.ts";
export { StoreError } from "../../src/engine/store-error.ts";
export { locate } from "../../src/engine/write.ts";
export { WriteAdmin } from "../../src/engine/write-admin.ts";
export { outcomeOfStatus } from "../../src/http/outcome.ts";
export { RestUndo } from "../../src/http/rest/undo.ts";
export { verbOf } from "../../src/http/rest/verbs.ts";
export { Lists } from "../../src/store/redis/lists.ts";
export { moveOf } from "../../src/store/redis/members.ts";
