import { idLastsUntil, isRejection, isVoided, matchLastsUntil, type WriteRecord } from "../record.ts";
import { type Write, withRekeyed } from "../write.ts";
import { tracksAnswers } from "./answered.ts";
import {
  hasSameVariant,
  isComparable,
  isSameWriteOfAnother,
  mayRetry,
  sameCaller,
  sameContent,
} from "./matches.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";

// A write that was not applied may still have had an effect outside the API's database, such as a charge. To avoid a
// second charge, its retry takes over its request id and effect key. This file finds the write that a request retries.

/** The earlier write that a request retries, and how the two were matched. */
export interface Retried {
  readonly first: StoredWrite;
  readonly by: "request-id" | "content";
}

/** Returns the caller's own write that was not applied, if this request is a retry of it. */
export function retriedWrite(write: Write, snapshot: Snapshot): Retried | undefined {
  const named = namedBy(write, snapshot);
  if (named) return { first: named, by: "request-id" };
  const matched = matchedBy(write, snapshot);
  return matched && { first: matched, by: "content" };
}

/**
 * Finds a voided write that has this request's id and content, but a different caller. The request is then probably a
 * retry of that write, sent with refreshed credentials.
 */
export function voidedWriteOfAnother(write: Write, snapshot: Snapshot): StoredWrite | undefined {
  if (write.minted) return undefined;
  return [write.idIndex, write.sharesContent ? write.contentIndex : undefined]
    .flatMap((index) => snapshot.notAppliedIn(index))
    .find(
      (found) =>
        // Voiding does not undo what the handler did in other systems, such as charging a card. So the retry must not
        // be sent as a new write: it would get a new effect key and could charge again.
        isVoided(found.record) &&
        found.record.requestId === write.requestId &&
        isSameWriteOfAnother(found, write, snapshot),
    );
}

/** Whether the gateway remembers a write that the API has rejected, so that a retry gets the same effect key. */
export function remembersRejection({ minted, anonymous, receipt, policy }: Write): boolean {
  if (!minted) return true;
  // Without a request id, a retry can be recognised only by its content, which requires a `window`.
  if (policy.window <= 0) return false;
  // On a route with receipts, the handler may charge a card and then roll back its transaction. The retry needs the
  // same effect key, or the card would be charged twice.
  if (receipt !== undefined) return true;
  // If the rejection is remembered, a new write with equal content is mistaken for a retry and reuses the effect key.
  // That is acceptable only for a caller with credentials, on a route that treats equal requests within `window` as one
  // write anyway.
  return !anonymous && !tracksAnswers(policy);
}

/** Finds the caller's not-applied write that this request retries under the same request id. */
function namedBy(write: Write, snapshot: Snapshot): StoredWrite | undefined {
  for (const keyed of withRekeyed(write)) {
    const found = keyed.minted ? undefined : snapshot.notApplied(keyed.key);
    if (found === undefined) continue;
    const { record } = found;
    const isOwn = isComparable(keyed, record, write) && sameCaller(record, write);
    const isCurrent = snapshot.now < idLastsUntil(record, write.policy);
    if (!isOwn || !isCurrent) continue;
    // The handler of a voided write may already have charged a card. So a request with the same request id counts as a
    // retry even if its content differs. Otherwise it would get a new effect key and could charge again.
    if (isVoided(record)) return found;
    // The same request id with other content is a new write, as when a caller corrects a rejected request.
    if (sameContent(record, write)) return found;
  }
  return undefined;
}

function matchedBy(write: Write, snapshot: Snapshot): StoredWrite | undefined {
  const isRetry = (record: WriteRecord): boolean =>
    isRejection(record)
      ? write.minted && record.minted && remembersRejection(write)
      : mayRetry(write, record);
  return [write.contentIndex, write.variantIndex]
    .flatMap((index) => snapshot.notAppliedIn(index))
    .findLast(
      ({ record }) =>
        record.caller === write.caller &&
        sameContent(record, write) &&
        hasSameVariant(record, write) &&
        isRetry(record) &&
        snapshot.now < matchLastsUntil(record, write.policy),
    );
}
