import type { Change } from "../entry.ts";
import { ANY } from "../entry.ts";
import type { Ms, Policy } from "../policy.ts";
import { flightLimit } from "../policy.ts";
import type { Applied, IndexRecord, UndoRecord, WriteFacts } from "../record.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";

// A write can be undone by a later write, as a POST is by a DELETE. After that, sending the same POST again is a new
// write rather than a duplicate. Each protocol says what undoes what, and this file keeps the records.
// For example, Ann creates branch b and then deletes it. The DELETE is recorded under the topic "Ann deleted branch b".
// When Ann sends the POST again, the gateway looks that topic up and finds the DELETE.
// A topic's records are replaced without being read first, so any number of writes can share a topic without conflicts.

/**
 * A protocol's undo rules, applied to one request. The rules answer two questions:
 * - Which writes may this request undo? A DELETE, for example, is recorded so that a later request can find it.
 * - If this request matches an earlier write, has that write been undone since?
 */
export interface UndoRules {
  /**
   * The key of the index record that lists the writes to this write's target. It is set only if the write modifies the
   * resource at that target, as a PUT or a DELETE does.
   */
  readonly targetIndex: string | undefined;
  /**
   * Returns the topics under which the write is recorded, such as "Ann deleted branch b".
   *
   * `crowded` is true if the write was left out of its target record, because too many claims were competing to update
   * that record. The write then also gets the topic "this target was changed". Later requests look up that topic as
   * well as the target record, so they still notice the write.
   */
  topics(crowded: boolean): readonly string[];
  /**
   * Returns the topics that are known only once the API has answered with an id. For example, if `POST /calls/CA1` is
   * answered with the id `CA1`, the POST did not create a record but updated one. It may therefore have undone an
   * earlier update of that record.
   */
  topicsOnceApplied(id: string | undefined): readonly string[];
  /** Whether an earlier write to the same target deleted that target, as an HTTP DELETE does. */
  removes(record: WriteFacts): boolean;
  /**
   * Returns the writes that may have undone the earlier write `match`. For example, if `match` created a record, a
   * DELETE of that record is returned. Timing is not checked here, so the calling code must drop any write that was
   * sent before `match`.
   */
  undoingsOf(match: WriteFacts & Applied, snapshot: Snapshot): Undoing[];
}

/** A write that may undo another, and that the API has not rejected. */
export interface Undoing extends UndoRecord {
  /**
   * The full stored record of this write, which may still be in flight. It is absent if the write was found in the
   * entry that a topic keeps for its latest finished write. That entry holds only `sentAt` and `contentKey`.
   */
  readonly write?: StoredWrite;
  /**
   * True if there is no proof that this write undoes the earlier one, and only its path or wording suggests it, as with
   * `POST /unlock` after `POST /lock`.
   */
  readonly guessed?: boolean;
}

/**
 * Returns the store changes that record this write as the latest to start under each of its topics. The changes are
 * stored together with the write's claim.
 */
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
 * Returns the changes that record a write under its topics once it has ended as applied or unknown.
 *
 * The write was already recorded when it started, but the next write to start under the same topic overwrites that
 * record. Suppose that a DELETE succeeds, and a second, equal DELETE gets a 404. Without a separate record of finished
 * writes, no trace of the successful DELETE would be left.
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

/** Returns an array with at most one item: the write that started last under this topic. */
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
