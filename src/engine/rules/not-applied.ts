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

// A write that was not applied may still have had an effect outside the API's database, such as a charge. Its retry
// must use the same effect key, or the payment provider would charge again. So the write's record is kept, and the
// retry takes over its request id and effect key. Rules outside this file ignore the record of a write that was not
// applied.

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
 * Looks for a write by another caller that has this request's id and content, and whose receipt was voided. The request
 * is then probably a retry of that write with refreshed credentials, and has to be refused. Sent as a new write, the
 * request would get a new effect key, and could repeat an effect in another system, such as a charge.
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
 * Whether the gateway remembers a write that the API has rejected, so that a retry gets the same effect key. A write
 * with the caller's own request id is always remembered.
 * Without an id, a retry can be recognised only by its content. That is a risk, because a new write with equal content
 * would get the old effect key too. Routes with a `window` take that risk in two cases:
 * - The route uses receipts. Its handler may charge a card and then roll back, and a retry must not charge again.
 * - The caller has credentials, and the route treats all equal requests within `window` as one write anyway.
 */
export function remembersRejection({ minted, anonymous, receipt, policy }: Write): boolean {
  return !minted || (policy.window > 0 && (receipt !== undefined || (!anonymous && !tracksAnswers(policy))));
}

/**
 * Finds the caller's not-applied write that has this request's id and content. A request with the same id but other
 * content is normally a new write, as when a caller corrects a rejected request and sends it again.
 *
 * A voided write is the exception: it is found by the id alone. Its handler may already have had an effect in another
 * system, such as a charge. If the request counted as a new write, it would get a new effect key and could charge
 * again.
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
