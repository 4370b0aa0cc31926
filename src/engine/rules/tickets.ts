import { digest } from "../../util/digest.ts";
import { ANY, type Change } from "../entry.ts";
import type { Ms, Policy } from "../policy.ts";
import { settledAt, type WriteRecord } from "../record.ts";
import type { CallTraits, Write } from "../write.ts";
import { answerEntry, answerKeyOf, isMarked, markedAt, repeatsAt } from "./answered.ts";
import { alikeCalls } from "./call-lists.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";

// What frees a tool call that an earlier one holds up. Mostly that is a ticket, which a model hands back to say that it
// means to go on.

/**
 * What a ticket allows. `retry`: the next alike call runs. `repeats`: alike calls run for the rest of `window`.
 * `similar`: calls that differ in their free text run, while an alike one is still stopped.
 */
export type Permission = "retry" | "repeats" | "similar";

/** These words go into a ticket's hash, and a ticket that 0.3 gave out must still be accepted. */
const PURPOSES: Record<Permission, string> = { retry: "ticket", repeats: "repeats", similar: "near match" };

export interface Redeemed {
  readonly result: Permission | "used" | "invalid";
  readonly record?: WriteRecord;
}

/** A ticket names the write, and proves that this caller was told of this very attempt, whose claim no caller sees. */
export function ticketFor({ key, record }: StoredWrite, caller: string, permission: Permission): string {
  return key.slice("w:".length) + digest([PURPOSES[permission], record.claimId, caller]).slice(0, 12);
}

/** Undefined unless the ticket was given to this caller, for this attempt. */
export function permissionOf(ticket: string, found: StoredWrite, caller: string): Permission | undefined {
  return (Object.keys(PURPOSES) as Permission[]).find((each) => ticket === ticketFor(found, caller, each));
}

/** Undefined if the text is no ticket. */
export function keyInTicket(ticket: string): string | undefined {
  return /^[\da-f]{44}$/.test(ticket) ? `w:${ticket.slice(0, 32)}` : undefined;
}

/** The changes that put a ticket into effect. The first of them conflicts if the ticket has been used. */
export function planPermission(
  permission: Permission,
  record: WriteRecord,
  policy: Policy,
  now: Ms,
  revision: string,
): Change[] {
  const next = answerEntry(now, policy, revision);
  const key = answerKeyOf(record.claimId, permission === "similar" ? "distinguished" : "released");
  const mark = { key, expected: undefined, next };
  const alike = record.call?.alike;
  const expiresAt = settledAt(record) + policy.window;
  if (permission !== "repeats" || alike === undefined || expiresAt <= now) return [mark];
  return [mark, { key: repeatsKeyOf(alike), expected: ANY, next: { ...next, expiresAt } }];
}

function repeatsKeyOf(alike: string): string {
  return `a:${alike}:repeats`;
}

export function mayRepeatFreely({ facts }: CallTraits, snapshot: Snapshot): boolean {
  return snapshot.entry(repeatsKeyOf(facts.alike)) !== undefined;
}

/** Whether the caller's next alike call may run, whatever became of this one. */
export function isReleased(write: Write, record: WriteRecord, snapshot: Snapshot): boolean {
  return write.call !== undefined && isMarked(record, "released", snapshot);
}

/**
 * The same, for a call that names the earlier one by its request id. A resumed checkpoint does that, and must not use a
 * ticket that was meant for another call: one for a repeat of a success, or one that a retry has already spent.
 */
export function isReleasedById(write: Write, record: WriteRecord, snapshot: Snapshot): boolean {
  if (record.state === "applied" || !isReleased(write, record, snapshot)) return false;
  return !alikeCalls(write, snapshot).some((later) => later.record.sentAt > record.sentAt);
}

/** Those of a caller's earlier calls, the latest first, that nothing has freed. A release covers the older ones too. */
export function stillStanding(
  latestFirst: readonly StoredWrite[],
  write: Write,
  snapshot: Snapshot,
): readonly StoredWrite[] {
  if (write.call === undefined) return latestFirst;
  const released = latestFirst.findIndex(({ record }) => isReleased(write, record, snapshot));
  return (released === -1 ? latestFirst : latestFirst.slice(0, released)).filter(
    ({ record }) => !mayBeFixed(write, record, snapshot),
  );
}

/** Whether the caller has seen the tool fail, and has since changed what it depends on. A probe knows better. */
function mayBeFixed(write: Write, record: WriteRecord, snapshot: Snapshot): boolean {
  if (record.state !== "unknown" || write.probeHash !== undefined) return false;
  const seenAt = markedAt(record, "failed", snapshot);
  return seenAt !== undefined && repeatsAt(write, seenAt) && isMarked(record, "fixed", snapshot);
}
