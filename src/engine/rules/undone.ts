import type { Write } from "../write.ts";
import { isAnswerLost, isMarked, tracksAnswers } from "./answered.ts";
import type { Snapshot, StoredWrite } from "./snapshot.ts";
import type { Undoing } from "./undo.ts";

// Decides whether a write that a request matches has been undone. `undo.ts` keeps the records that this reads.

/**
 * Returns the later writes that undo `match`, so that `write` is no duplicate of it. A caller that has not received its
 * answer is probably retrying, so in that case a write does not count if only its path or wording suggests that it
 * undoes the match.
 */
export function undoingsOf(match: StoredWrite, write: Write, snapshot: Snapshot): Undoing[] {
  const { record } = match;
  if (record.state !== "applied") return [];
  const isUnanswered = (): boolean =>
    isAnswerLost(record, snapshot) ||
    (tracksAnswers(write.policy) && !isMarked(record, "answered", snapshot));
  return laterUndoings(match, write, snapshot).filter(({ guessed }) => !(guessed && isUnanswered()));
}

/** Whether any later write may have undone the match, guesses included. A replay could then report a stale success. */
export function mayBeUndone(match: StoredWrite, write: Write, snapshot: Snapshot): boolean {
  return laterUndoings(match, write, snapshot).length > 0;
}

function laterUndoings({ record }: StoredWrite, { undo }: Write, snapshot: Snapshot): Undoing[] {
  if (record.state !== "applied" || undo === undefined) return [];
  return undo.undoingsOf(record, snapshot).filter(({ sentAt }) => sentAt > record.sentAt);
}
