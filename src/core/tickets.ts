import type { WriteRecord } from "./records.ts";
import type { StoredWrite } from "./snapshot.ts";
import { digest, type Identity } from "./write.ts";

// A model that has been stopped hands back a ticket to say that it means to go on.

/** The ticket of a near match frees only the calls that resemble the write. An equal one is still stopped. */
export type Waiver = "lifted" | "distinguished";

const PURPOSES: Record<Waiver, string> = { lifted: "ticket", distinguished: "near match" };

export interface Redeemed {
  readonly result: "allowed" | "used" | "invalid";
  readonly record?: WriteRecord;
}

/** It names the write, and shows that its holder was told of this very attempt, whose claim no caller sees. */
export function ticketFor({ key, record }: StoredWrite, waiver: Waiver): string {
  return key.slice("w:".length) + digest([PURPOSES[waiver], record.claim]).slice(0, 12);
}

/** Undefined unless the ticket is this caller's, and for this attempt. */
export function waiverOf(
  ticket: string,
  found: StoredWrite,
  { caller, legacy }: Identity,
): Waiver | undefined {
  const { record } = found;
  const isOwn = record.caller === caller || (record.rules === undefined && record.caller === legacy?.caller);
  return (["lifted", "distinguished"] as const).find((each) => isOwn && ticket === ticketFor(found, each));
}

/** Undefined if the text is no ticket. */
export function keyInTicket(ticket: string): string | undefined {
  return /^[\da-f]{44}$/.test(ticket) ? `w:${ticket.slice(0, 32)}` : undefined;
}
