import type { Write } from "../write.ts";
import { isMarked, isOwedAnswer, tracksAnswers } from "./answered.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";
import type { Undoing } from "./undo.ts";

// Decides whether a write that a request matches has been undone. `undo.ts` keeps the records that this reads.

/**
 * The later writes after which `match` no longer stands in the way of `write`. A caller that has not had its answer is
 * likely to be retrying, so for its write only a proven undoing counts.
 */
export function undoingsOf(match: StoredWrite, write: Write, snapshot: Snapshot): Undoing[] {
  const { record } = match;
  if (record.state !== "applied") return [];
  const isUnanswered = (): boolean =>
    isOwedAnswer(record, snapshot) ||
    (tracksAnswers(write.policy) && !isMarked(record, "answered", snapshot));
  return laterUndoings(match, write, snapshot).filter(({ guessed }) => !(guessed && isUnanswered()));
}

/** Whether even a guess says that the match was undone. Its answer may then be a success that no longer holds. */
export function mayBeUndone(match: StoredWrite, write: Write, snapshot: Snapshot): boolean {
  return laterUndoings(match, write, snapshot).length > 0;
}

function laterUndoings({ record }: StoredWrite, { undo }: Write, snapshot: Snapshot): Undoing[] {
  if (record.state !== "applied" || undo === undefined) return [];
  return undo.undoingsOf(record, snapshot).filter(({ sentAt }) => sentAt > record.sentAt);
}
