import type { Route } from "../config/routes.ts";
import type { JournalEntry } from "../journal/line.ts";

/** Undefined for plain HTTP, as in the journal. */
export function protocolOf({ protocol }: Route & { readonly protocol?: string }): JournalEntry["protocol"] {
  return protocol === "mcp" || protocol === "graphql" ? protocol : undefined;
}
