import { digest } from "../../util/digest.ts";
import { ANY, type Change } from "../entry.ts";
import type { Ms, Policy } from "../policy.ts";
import { settledAt, type WriteRecord } from "../record.ts";
import type { CallTraits, Write } from "../write.ts";
import { answerEntry, answerKeyOf, isMarked, markedAt, repeatsAt } from "./answered.ts";
import { alikeCalls } from "./call-lists.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";

// These rules let a tool call run although an earlier call would block it. Usually that takes a ticket: a token in the
// refusal, which the model hands back to say that it means to go on.

/**
 * Which calls a ticket lets through:
 * - `retry`: one more call that makes the same action;
 * - `repeats`: every call that makes the same action, for the rest of `window`;
 * - `similar`: calls with other free text, such as a reworded message, but no call that makes the same action.
 */
export type Permission = "retry" | "repeats" | "similar";

/**
 * These words go into a ticket's hash. They must not change, or tickets from version 0.3 would no longer be accepted.
 */
const PURPOSES: Record<Permission, string> = { retry: "ticket", repeats: "repeats", similar: "near match" };

export interface Redeemed {
  readonly result: Permission | "used" | "invalid";
  readonly record?: WriteRecord;
}

/**
 * Returns the ticket for a refusal. It holds the write's key and a hash of the claim id, which callers never see, so it
 * proves that this caller was told about this very attempt.
 */
export function ticketFor({ key, record }: StoredWrite, caller: string, permission: Permission): string {
  return key.slice("w:".length) + digest([PURPOSES[permission], record.claimId, caller]).slice(0, 12);
}

/** Returns what a ticket allows, or undefined unless it was given to this caller for this attempt. */
export function permissionOf(ticket: string, found: StoredWrite, caller: string): Permission | undefined {
  return (Object.keys(PURPOSES) as Permission[]).find((each) => ticket === ticketFor(found, caller, each));
}

/** Returns the key of the write that a ticket names, or undefined if the text is not a ticket. */
export function keyInTicket(ticket: string): string | undefined {
  return /^[\da-f]{44}$/.test(ticket) ? `w:${ticket.slice(0, 32)}` : undefined;
}

/** The changes that put a ticket into effect. If the ticket was already used, the swap fails at the first change. */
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

/**
 * Whether the earlier tool call in `record` has stopped blocking alike calls, usually because the model has used a
 * ticket for it. This holds whatever that call's outcome was.
 */
export function isReleased(write: Write, record: WriteRecord, snapshot: Snapshot): boolean {
  return write.call !== undefined && isMarked(record, "released", snapshot);
}

/**
 * Like `isReleased`, but for a call that has the same request id as the earlier call. That happens when an agent
 * resumes from a checkpoint and makes its old calls again. A ticket that released the earlier call may have been meant
 * for a new call, and must not let the old call run twice. So this returns false if the earlier call was applied, or if
 * a later alike call has already used the ticket.
 */
export function isReleasedById(write: Write, record: WriteRecord, snapshot: Snapshot): boolean {
  if (record.state === "applied" || !isReleased(write, record, snapshot)) return false;
  return !alikeCalls(write, snapshot).some((later) => later.record.sentAt > record.sentAt);
}

/**
 * Returns the earlier calls that still block this call, the latest first. If an earlier call has been released, for
 * example by a ticket, then that call and all older ones are left out. The model thus needs only one ticket, instead of
 * one for each earlier call.
 */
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

/**
 * Whether the reason for a tool call's failure may have been fixed, so that the failed call no longer blocks a retry.
 * That is assumed if the caller has received the tool's error, and a call to another tool has succeeded since. This
 * guess is not used where a probe can find out what happened.
 */
function mayBeFixed(write: Write, record: WriteRecord, snapshot: Snapshot): boolean {
  if (record.state !== "unknown" || write.probeHash !== undefined) return false;
  const seenAt = markedAt(record, "failed", snapshot);
  return seenAt !== undefined && repeatsAt(write, seenAt) && isMarked(record, "fixed", snapshot);
}
