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

/**
 * A protocol's undo rules for one request. They say how to record the request, so that it can later be seen to undo
 * other writes. They also find out whether an earlier write that the request matches has been undone.
 */
export interface UndoRules {
  /** The key of the record that lists the writes to the same target, if this write changes its target. */
  readonly targetIndex: string | undefined;
  /**
   * Returns the topics under which the write is recorded, such as "Ann deleted branch b". `crowded` is true if the
   * write was not added to `targetIndex`, because too many claims compete for that record. The write then gets an extra
   * topic, so that later requests can still find it.
   */
  topics(crowded: boolean): readonly string[];
  /**
   * Returns the topics that are known only once the API has answered with an id. For example, the id may show that a
   * POST updated an existing record, and so may have undone an earlier update.
   */
  topicsOnceApplied(id: string | undefined): readonly string[];
  /** Whether a write in `targetIndex` removed the target. */
  removes(record: WriteFacts): boolean;
  /**
   * Returns the writes of a kind that undoes `match`, such as a DELETE of the record that it created. The list may
   * include writes that were sent before `match`, and those must be filtered out.
   */
  undoingsOf(match: WriteFacts & Applied, snapshot: Snapshot): Undoing[];
}

/** A write that may undo another, and that the API has not rejected. */
export interface Undoing extends UndoRecord {
  /** The stored write, which may still be in flight. It is absent if the write is known to have ended. */
  readonly write?: StoredWrite;
  /**
   * True if there is no proof that this write undoes the earlier one, and only its path or wording suggests it, as with
   * `POST /unlock` after `POST /lock`.
   */
  readonly guessed?: boolean;
}

/** Returns the changes, stored with a claim, that make its write the most recently started one for each topic. */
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
 * Returns the changes that record a write under its topics once it has ended as applied or unknown. The record from
 * `planStarted` is not enough, because it names only the latest write to start. Suppose that a DELETE succeeds, and a
 * second DELETE then overwrites that record and gets a 404. No trace of the successful DELETE would be left.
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

/** Returns the write that `planStarted` has recorded last under this topic, as a list of at most one. */
export function startedUnder(topic: string, snapshot: Snapshot): StoredWrite[] {
  return snapshot.indexed(`s:${topic}`);
}

export function recordedUnder(topic: string, snapshot: Snapshot): Undoing[] {
  const finished = snapshot.value<UndoRecord>(`f:${topic}`);
  const started = startedUnder(topic, snapshot).map(undoingBy);
  return finished ? [finished, ...started] : started;
}

export function undoingBy(write: StoredWrite): Undoing {
  return { sentAt: write.record.sentAt, contentKey: write.record.contentKey, write };
}
