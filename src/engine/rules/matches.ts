import { matchesContent } from "../policy.ts";
import { idLastsUntil, stateOf, type WriteFacts, type WriteRecord } from "../record.ts";
import { ALL_CALLERS, contentIndexOf, type Owner, type Write, withRekeyed } from "../write.ts";
import { matchEndsAt } from "./answered.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";

export function inFlight(found: StoredWrite, snapshot: Snapshot): boolean {
  return stateOf(found.record, snapshot.now) === "in-flight";
}

/**
 * Whether the hashes in `keyed` can be compared with those in `record`. The original request, `write`, can be compared
 * with any record. A rekeyed copy can be compared only with records of the same key scheme.
 */
export function isComparable(keyed: Write, record: WriteFacts, write: Write): boolean {
  return keyed === write || record.keyScheme === keyed.keyScheme;
}

export function keyedLike(record: WriteFacts, write: Write): Write[] {
  return withRekeyed(write).filter((keyed) => isComparable(keyed, record, write));
}

export function sameCaller(record: WriteFacts, write: Write): boolean {
  return (
    record.caller === write.caller || keyedLike(record, write).some(({ caller }) => caller === record.caller)
  );
}

/**
 * Whether the request has the stored write's content. Two form bodies also count as equal if their bytes differ but
 * their parsed fields are the same.
 */
export function sameContent(record: WriteFacts, write: Write): boolean {
  const equals = ({ contentKey, form }: Write): boolean =>
    record.contentKey === contentKey || (record.form !== undefined && record.form === form?.key);
  return equals(write) || keyedLike(record, write).some(equals);
}

export function isKnownById(found: StoredWrite, write: Write, snapshot: Snapshot): boolean {
  return inFlight(found, snapshot) || snapshot.now < idLastsUntil(found.record, write.policy);
}

/** The caller's own write with this request id. */
export function namedWrite(write: Write, snapshot: Snapshot): StoredWrite | undefined {
  for (const keyed of withRekeyed(write)) {
    const found = keyed.minted ? undefined : snapshot.write(keyed.key);
    const isOwn = found && isComparable(keyed, found.record, write) && sameCaller(found.record, write);
    if (isOwn && isKnownById(found, write, snapshot)) return found;
  }
  return undefined;
}

/** Returns the writes of any caller that have this content and request id. */
function writesWithId(
  { idIndex, contentIndex, sharesContent, requestId }: Write,
  snapshot: Snapshot,
): StoredWrite[] {
  // The id record may not list every match. To save space, the first write in a content record that all callers share
  // may have no id record. So that write's request id is checked directly.
  const first = snapshot.indexed(sharesContent ? contentIndex : undefined).at(0);
  return [...snapshot.indexed(idIndex), ...(first?.record.requestId === requestId ? [first] : [])];
}

/**
 * Returns another caller's write with this content and request id. If there is one, the request is probably a retry of
 * that write, sent with changed credentials.
 */
export function sameWriteOfAnother(write: Write, snapshot: Snapshot): StoredWrite | undefined {
  return withRekeyed(write)
    .flatMap((keyed) => (keyed.minted ? [] : writesWithId(keyed, snapshot)))
    .find((found) => isSameWriteOfAnother(found, write, snapshot));
}

/**
 * `found` is a stored write with the same request id as this request. Returns whether the request looks like a retry of
 * `found` whose credentials have changed.
 */
export function isSameWriteOfAnother(found: StoredWrite, write: Write, snapshot: Snapshot): boolean {
  return (
    // Two different callers can easily pick the same short request id, such as "1". `localId` flags a short id from a
    // caller whose identity survives a change of credentials. If both writes have the flag, changed credentials cannot
    // explain why their callers differ.
    !(write.localId && found.record.localId) &&
    !sameCaller(found.record, write) &&
    sameContent(found.record, write) &&
    isKnownById(found, write, snapshot)
  );
}

/**
 * `record` is an earlier write with the same caller and content as this request. Returns whether the request can be a
 * retry of that write, judging by their request ids.
 */
export function mayRetry(write: Write, record: WriteRecord): boolean {
  const byContent = write.minted || !write.idMeansNew;
  if (byContent || !record.minted) return byContent;
  // The earlier write was stored without a request id. It may have had one, in a header that its gateway did not read.
  // So this request can be a retry if that gateway's settings would miss this request's id too.
  return keyedLike(record, write).some(({ minted }) => minted);
}

export function hasSameVariant(record: WriteFacts, write: Write): boolean {
  return keyedLike(record, write).some(({ variant }) => variant === record.variant);
}

/**
 * Returns the writes in the index record `index` that have the same content as `write`, oldest first. Only writes that
 * are in flight or within their window are included.
 */
export function recentIn(index: string, write: Write, snapshot: Snapshot): StoredWrite[] {
  if (snapshot.entry(index) === undefined) return [];
  return snapshot
    .indexed(index)
    .filter(({ record }) => sameContent(record, write))
    .filter(
      (found) => inFlight(found, snapshot) || snapshot.now < matchEndsAt(write, found.record, snapshot),
    );
}

/**
 * Returns the writes that have the request's content and are in flight or within their window, oldest first. A write
 * must also have the request's `variant`. For example, two requests with equal bodies but different If-Match headers do
 * not match.
 */
export function recentMatches(write: Write, snapshot: Snapshot): StoredWrite[] {
  if (!matchesContent(write.policy)) return [];
  const byKey = new Map<string, StoredWrite>();
  for (const keyed of withRekeyed(write)) {
    const { contentIndex, variantIndex } = keyed;
    for (const index of variantIndex === undefined ? [contentIndex] : [contentIndex, variantIndex])
      for (const found of recentIn(index, write, snapshot))
        if (isComparable(keyed, found.record, write)) byKey.set(found.key, found);
  }
  return [...byKey.values()]
    .filter(({ record }) => hasSameVariant(record, write))
    .sort((a, b) => a.record.sentAt - b.record.sentAt);
}

/** Returns a caller's indexed writes with this content key, including those whose window has ended. */
export function writesOf({ tenant, caller }: Owner, contentKey: string, snapshot: Snapshot): WriteRecord[] {
  return [ALL_CALLERS, caller]
    .flatMap((scope) => snapshot.indexed(contentIndexOf(tenant, scope, contentKey)))
    .map(({ record }) => record)
    .filter((record) => record.caller === caller && record.contentKey === contentKey);
}
