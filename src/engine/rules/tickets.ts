import { digest } from "../../util/digest.ts";
import type { WriteRecord } from "../record.ts";
import type { StoredWrite } from "./snapshot.ts";

// A model that has been stopped hands back a ticket to say that it means to go on.

/** The ticket of a near match frees only the calls that resemble the write. An equal one is still stopped. */
export type Waiver = "lifted" | "distinguished";

const PURPOSES: Record<Waiver, string> = { lifted: "ticket", distinguished: "near match" };

export interface Redeemed {
  readonly result: "allowed" | "used" | "invalid";
  readonly record?: WriteRecord;
}

/** It names the write, and shows that this caller was told of this very attempt, whose claim no caller sees. */
export function ticketFor({ key, record }: StoredWrite, caller: string, waiver: Waiver): string {
  return key.slice("w:".length) + digest([PURPOSES[waiver], record.claim, caller]).slice(0, 12);
}

/** Undefined unless the ticket was given to this caller, for this attempt. */
export function waiverOf(ticket: string, found: StoredWrite, caller: string): Waiver | undefined {
  return (["lifted", "distinguished"] as const).find((each) => ticket === ticketFor(found, caller, each));
}

/** Undefined if the text is no ticket. */
export function keyInTicket(ticket: string): string | undefined {
  return /^[\da-f]{44}$/.test(ticket) ? `w:${ticket.slice(0, 32)}` : undefined;
}
