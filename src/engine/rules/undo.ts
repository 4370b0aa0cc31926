import type { Change } from "../entry.ts";
import { ANY } from "../entry.ts";
import type { Ms, Policy } from "../policy.ts";
import { flightLimit } from "../policy.ts";
import type { Applied, IndexRecord, UndoRecord, WriteFacts } from "../record.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";

// Once a write has been undone, as a POST is by a DELETE, a request with the same content is a new write and no
// duplicate. Each protocol says what undoes what, and this file keeps the records.
//
// A write that may undo others is recorded under topics, such as "Ann deleted branch b". A later request that matches
// an applied write looks up the topics that would undo it. A topic's records are replaced without being read first, so
// any number of writes can share a topic without conflicts.

/** Says which writes a request can undo, and which writes undo an earlier write with the request's content. */
export interface UndoRules {
  /** The key of the record that lists the writes to the same target, if this write changes its target. */
  readonly targetIndex: string | undefined;
  /**
   * Returns the write's topics. If `crowded` is true, the write was left out of `targetIndex` to avoid contention, and
   * gets an extra topic by which it can be found instead.
   */
  topics(crowded: boolean): readonly string[];
  /** Returns further topics, which depend on the id in the API's answer. */
  topicsOnceApplied(id: string | undefined): readonly string[];
  /** Whether a write in `targetIndex` removed the target. */
  removes(record: WriteFacts): boolean;
  /** Returns the writes that would undo `match`. Only those that were sent after it really do. */
  undoingsOf(match: WriteFacts & Applied, snapshot: Snapshot): Undoing[];
}

/** A write that may undo another, and that the API has not rejected. */
export interface Undoing extends UndoRecord {
  /** The stored write, which may still be in flight. It is absent if the write is known to have ended. */
  readonly write?: StoredWrite;
  /** True if only the write's path or wording suggests that it undoes the match. */
  readonly guessed?: boolean;
}

/** Returns the records that are stored with a claim, so that each topic points at the write that began last. */
export function planStarted(
  topics: readonly string[],
  key: string,
  policy: Policy,
  now: Ms,
  revision: string,
): Change[] {
  return topics.map((topic) => {
    const value = JSON.stringify({ writes: [key] } satisfies IndexRecord);
    const expiresAt = now + flightLimit(policy) + policy.undoWindow;
    return { key: `s:${topic}`, expected: ANY, next: { revision, value, expiresAt } };
  });
}

/**
 * Returns the records that are stored when a write ends as applied or unknown. The records of `planStarted` are not
 * enough: a later write under the same topic replaces them, and if it were then rejected, nothing would show this
 * write.
 */
export function planFinished(
  topics: readonly string[],
  { sentAt, contentKey }: WriteFacts,
  policy: Policy,
  now: Ms,
  revision: string,
): Change[] {
  return topics.map((topic) => {
    const value = JSON.stringify({ sentAt, contentKey } satisfies UndoRecord);
    return {
      key: `f:${topic}`,
      expected: ANY,
      next: { revision, value, expiresAt: now + policy.undoWindow },
    };
  });
}

export function recordedUnder(topic: string, snapshot: Snapshot): Undoing[] {
  const finished = snapshot.value<UndoRecord>(`f:${topic}`);
  const started = snapshot.indexed(`s:${topic}`).map(undoingBy);
  return finished ? [finished, ...started] : started;
}

export function undoingBy(write: StoredWrite): Undoing {
  return { sentAt: write.record.sentAt, contentKey: write.record.contentKey, write };
}
