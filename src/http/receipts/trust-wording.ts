import type { Mistake } from "../../engine/receipts/table.ts";
import { type Trust, trustStateOf } from "../../engine/receipts/trust.ts";
import type { TrustSubject } from "../../engine/receipts/trust-note.ts";
import { shellWord } from "../../util/shell.ts";

const MISTAKES: Record<Mistake, string> = {
  missing:
    "A success had no receipt. Call writegate_receipt on every path that succeeds, in the database that the route names, and commit its transaction",
  alone:
    "A receipt was alone in its transaction, as it is under autocommit, through a pool, or after the handler's commit. " +
    "Call writegate_receipt on the connection that makes the effect, before its commit. " +
    "On a path that writes nothing, add FROM pg_current_xact_id() to the call",
};

/** Tells an operator whether a route's receipts are trusted to prove that a write failed, and if not, what to do. */
export function describeTrust(trust: Trust, database?: string): string {
  if (trust.miss) return `Its failed writes stay unknown. ${MISTAKES[trust.miss.mistake]}.`;
  return trustStateOf(trust, database) === "trusted"
    ? "A failed write is voided, and its retry is sent."
    : "Its failed writes stay unknown until it has had one success with its receipt.";
}

export function trustCommand({ api, route }: TrustSubject): string {
  return `writegate receipts trust ${shellWord(route)}${api === undefined ? "" : ` --api ${shellWord(api)}`}`;
}
