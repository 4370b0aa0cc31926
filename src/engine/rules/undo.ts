import type { Change } from "../entry.ts";
import { ANY } from "../entry.ts";
import type { Ms, Policy } from "../policy.ts";
import { flightLimit } from "../policy.ts";
import type { Applied, IndexRecord, UndoRecord, WriteFacts } from "../record.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";

// This file records the writes that can undo others. Suppose that Ann creates branch b with a POST, and then deletes
// it. The DELETE is recorded under the topic "Ann deleted branch b". If Ann sends the POST again, the gateway finds the
// DELETE under that topic, and treats the POST as a new write.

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
   * Pass `crowded` if contention kept the write out of its target record. The topic "this target was changed" is then
   * added, so that later requests still learn of the change.
   */
  topics(crowded: boolean): readonly string[];
  /**
   * Returns the topics that depend on the id in the API's answer. For example, `POST /calls/CA1` may return the id
   * `CA1`. That id was already in the path, so the POST updated an existing record, and may have undone an earlier
   * update.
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
   * The write's full record, which may show it as still in flight. Absent if the write was found only through an
   * `UndoRecord`, which holds just its send time and content key.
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
    // The old entry is overwritten whatever its revision, so writes that share a topic never conflict.
    return { key: `s:${topic}`, expected: ANY, next: { revision, value, expiresAt } };
  });
}

/** Returns the changes that record a write under its topics once it has ended as applied or unknown. */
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
      // Each new write overwrites the topic's `s:` entry when it starts, even a repeated DELETE that then gets a 404.
      // This separate `f:` entry keeps the earlier, successful DELETE from being forgotten.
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
