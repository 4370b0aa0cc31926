import { digest } from "../../util/digest.ts";
import { ANY, type Change } from "../entry.ts";
import type { Ms, Policy } from "../policy.ts";
import { settledAt, type WriteRecord } from "../record.ts";
import type { CallTraits, Write } from "../write.ts";
import { answerEntry, answerKeyOf, isMarked, markedAt, repeatsAt } from "./answered.ts";
import { alikeCalls } from "./call-lists.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";

// These rules decide when a tool call may run even though an earlier call would block it. Usually the model must
// confirm the call by handing back the ticket that came with the refusal.

/**
 * What a ticket lets through, after an earlier tool call has caused a refusal:
 * - `retry`: one more call that is alike to the earlier call;
 * - `repeats`: every alike call, for the rest of `window`;
 * - `similar`: similar calls, such as one with a reworded message. Alike calls are still stopped.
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

/** Returns the ticket for a refusal: the earlier write's key, followed by a hash. */
export function ticketFor({ key, record }: StoredWrite, caller: string, permission: Permission): string {
  // Callers never see a claim id, so they cannot forge the hash. A valid ticket therefore proves that this caller was
  // told about this very attempt.
  return key.slice("w:".length) + digest([PURPOSES[permission], record.claimId, caller]).slice(0, 12);
}

/**
 * Returns what a ticket allows. The ticket must have been issued to `caller` for the attempt in `found`. For any other
 * ticket, the result is undefined.
 */
export function permissionOf(ticket: string, found: StoredWrite, caller: string): Permission | undefined {
  return (Object.keys(PURPOSES) as Permission[]).find((each) => ticket === ticketFor(found, caller, each));
}

/** Returns the key of the write that a ticket names, or undefined if the text is not a ticket. */
export function keyInTicket(ticket: string): string | undefined {
  return /^[\da-f]{44}$/.test(ticket) ? `w:${ticket.slice(0, 32)}` : undefined;
}

/**
 * Returns the store changes that put a ticket into effect. The first change adds a mark that must not exist yet, so the
 * swap fails if the ticket has already been used.
 */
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
 * Whether the earlier tool call in `record` has been released, which means that it no longer blocks alike calls. A call
 * is usually released because the model has used a ticket for it. The earlier call's outcome makes no difference here.
 */
export function isReleased(write: Write, record: WriteRecord, snapshot: Snapshot): boolean {
  return write.call !== undefined && isMarked(record, "released", snapshot);
}

/**
 * An agent that resumes from a checkpoint repeats its old calls with their original request ids. Returns whether a
 * ticket lets this repeated call run. `record` is the earlier call with the same id.
 */
export function isReleasedById(write: Write, record: WriteRecord, snapshot: Snapshot): boolean {
  // An applied call must not run again under its old id. The ticket that released it may have been meant for a new
  // call.
  if (record.state === "applied" || !isReleased(write, record, snapshot)) return false;
  // If a newer alike call has been sent, that call has already used the ticket.
  return !alikeCalls(write, snapshot).some((later) => later.record.sentAt > record.sentAt);
}

/** Returns the earlier calls that still block this call, the latest first. */
export function stillStanding(
  latestFirst: readonly StoredWrite[],
  write: Write,
  snapshot: Snapshot,
): readonly StoredWrite[] {
  if (write.call === undefined) return latestFirst;
  // Only calls newer than the latest released call can still block. A call is usually released with a ticket. If older
  // calls went on blocking, the model would need a ticket for each of them.
  const released = latestFirst.findIndex(({ record }) => isReleased(write, record, snapshot));
  return (released === -1 ? latestFirst : latestFirst.slice(0, released)).filter(
    ({ record }) => !mayBeFixed(write, record, snapshot),
  );
}

/**
 * Whether the caller may have fixed what made a tool call fail. For example, `push` fails, the model calls `pull`, and
 * then retries `push`. The failed call should not block that retry.
 */
function mayBeFixed(write: Write, record: WriteRecord, snapshot: Snapshot): boolean {
  // If a probe can ask what became of the failed call (`probeHash` is set), the gateway relies on the probe instead of
  // guessing that the failure was fixed.
  if (record.state !== "unknown" || write.probeHash !== undefined) return false;
  const seenAt = markedAt(record, "failed", snapshot);
  // The cause of the failure counts as fixed if the caller received the error and then called another tool
  // successfully.
  return seenAt !== undefined && repeatsAt(write, seenAt) && isMarked(record, "fixed", snapshot);
}
