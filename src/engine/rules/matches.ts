import { matchesContent } from "../policy.ts";
import { idLastsUntil, stateOf, type WriteFacts, type WriteRecord } from "../record.ts";
import { ALL_CALLERS, contentIndexOf, type Owner, type Write, withRekeyed } from "../write.ts";
import { matchEndsAt } from "./answered.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";

export function inFlight(found: StoredWrite, snapshot: Snapshot): boolean {
  return stateOf(found.record, snapshot.now) === "in-flight";
}

/**
 * Whether the keys in `keyed` may be compared with this record. `keyed` is either `write` itself, which always may be
 * compared, or a rekeyed copy, which may be only if it has the record's key scheme.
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

/** A form has the same content if its bytes or its fields are the same. */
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

/**
 * Returns the writes with this content and request id. The first write with a given content has no id record, so it is
 * looked up in the content record.
 */
function writesWithId(
  { idIndex, contentIndex, sharesContent, requestId }: Write,
  snapshot: Snapshot,
): StoredWrite[] {
  const first = snapshot.indexed(sharesContent ? contentIndex : undefined).at(0);
  return [...snapshot.indexed(idIndex), ...(first?.record.requestId === requestId ? [first] : [])];
}

/**
 * Returns another caller's write with this content and request id. The request is then probably a retry of that write
 * whose credentials have changed.
 */
export function sameWriteOfAnother(write: Write, snapshot: Snapshot): StoredWrite | undefined {
  return withRekeyed(write)
    .flatMap((keyed) => (keyed.minted ? [] : writesWithId(keyed, snapshot)))
    .find((found) => isSameWriteOfAnother(found, write, snapshot));
}

/** Whether `found`, which must have the request's id, is the same write under another caller. */
export function isSameWriteOfAnother(found: StoredWrite, write: Write, snapshot: Snapshot): boolean {
  return (
    !(write.localId && found.record.localId) &&
    !sameCaller(found.record, write) &&
    sameContent(found.record, write) &&
    isKnownById(found, write, snapshot)
  );
}

/** Whether the request ids allow this request to be a retry of `record`, its caller's write with the same content. */
export function mayRetry(write: Write, record: WriteRecord): boolean {
  const byContent = write.minted || !write.idMeansNew;
  if (byContent || !record.minted) return byContent;
  // The stored write had no request id, and this request has one. It may still be a retry if the gateway that stored
  // the write had settings under which it would not have seen this id.
  return keyedLike(record, write).some(({ minted }) => minted);
}

export function hasSameVariant(record: WriteFacts, write: Write): boolean {
  return keyedLike(record, write).some(({ variant }) => variant === record.variant);
}

/** The writes with this content in one content record that are in flight or within their window, oldest first. */
export function recentIn(index: string, write: Write, snapshot: Snapshot): StoredWrite[] {
  if (snapshot.entry(index) === undefined) return [];
  return snapshot
    .indexed(index)
    .filter(({ record }) => sameContent(record, write))
    .filter(
      (found) => inFlight(found, snapshot) || snapshot.now < matchEndsAt(write, found.record, snapshot),
    );
}

/** Returns the recent writes with the request's content and variant, from all of its content records, oldest first. */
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

/** A caller's writes with this content, whether or not they still match. */
export function writesOf({ tenant, caller }: Owner, contentKey: string, snapshot: Snapshot): WriteRecord[] {
  return [ALL_CALLERS, caller]
    .flatMap((scope) => snapshot.indexed(contentIndexOf(tenant, scope, contentKey)))
    .map(({ record }) => record)
    .filter((record) => record.caller === caller && record.contentKey === contentKey);
}
