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

// A write that was not applied may still have had an effect outside the API's database, such as a charge. So its record
// stays, and its retry takes that record over, with the same request id and effect key. All other rules treat such a
// record as absent.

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
 * Returns another caller's voided write with this request id and content. The request is probably a retry of that write
 * with refreshed credentials. If it were sent as a new write, it would get a new effect key, and could repeat an effect
 * in another system, such as a charge.
 */
export function voidedWriteOfAnother(write: Write, snapshot: Snapshot): StoredWrite | undefined {
  if (write.minted) return undefined;
  return [write.idIndex, write.sharesContent ? write.contentIndex : undefined]
    .flatMap((index) => snapshot.notAppliedIn(index))
    .find(
      (found) =>
        isVoided(found.record) &&
        found.record.requestId === write.requestId &&
        isSameWriteOfAnother(found, write, snapshot),
    );
}

/**
 * Whether a record is kept when the API rejects this write, so that a retry gets the same effect key. The record is
 * always kept if the caller sent a request id. Without an id, a retry is recognised only by its content, so a new write
 * with equal content might get the old effect key. That risk is accepted in two cases:
 * - The route uses receipts. Its handler may charge a card and then roll back, and a retry must not charge again.
 * - The caller has credentials, and the route treats equal content within `window` as the same write anyway.
 */
export function remembersRejection({ minted, anonymous, receipt, policy }: Write): boolean {
  return !minted || (policy.window > 0 && (receipt !== undefined || (!anonymous && !tracksAnswers(policy))));
}

/**
 * Finds the caller's not-applied write by request id. Usually the content must be equal too. A caller that corrects a
 * rejected request and sends it under the same id therefore starts a new write. A voided write is found whatever the
 * content, because its handler may already have had an effect in another system.
 */
function namedBy(write: Write, snapshot: Snapshot): StoredWrite | undefined {
  for (const keyed of withRekeyed(write)) {
    const found = keyed.minted ? undefined : snapshot.notApplied(keyed.key);
    if (found === undefined) continue;
    const { record } = found;
    const isOwn = isComparable(keyed, record, write) && sameCaller(record, write);
    const isCurrent = snapshot.now < idLastsUntil(record, write.policy);
    if (isOwn && isCurrent && (isVoided(record) || sameContent(record, write))) return found;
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
